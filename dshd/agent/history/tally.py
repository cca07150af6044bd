"""What a turn or a session has done and spent, its subtasks included."""

from collections import Counter

from dshd.log.view import View
from dshd.wire.api import Stats
from dshd.wire.events import Event, Payload, loop
from dshd.wire.messages import Price, Usage


class Tally(View):
    def __init__(self, price: Price | None = None) -> None:
        self.price = price  # of the model in use
        self.steps = self.attempts = self.failed_attempts = self.turns = 0
        self.usage = Usage()
        self._cost: float | None = 0.0
        self._reasons: Counter[str] = Counter()
        self._outcomes: Counter[str] = Counter()

    @property
    def cost(self) -> float | None:
        """Unknown if any reply came from a model with no price."""
        return self._cost or None

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case loop.StepStart():
                self.steps += 1
            case loop.RequestStart():
                self.attempts += 1
            case loop.AssistantMessage(usage=Usage() as usage):
                self._spend(usage, usage.cost(self.price) if self.price else None)
            case loop.ToolResult(outcome=outcome):
                self._outcomes[outcome] += 1
            case loop.RequestHeader(route=route):
                self.price = route.price
            case loop.RequestError():
                self.failed_attempts += 1
            case loop.TaskEnded() as task:
                self._add_subtask(task)
            case loop.TurnStart():
                self.turns += 1
            case loop.TurnEnd(reason=reason):
                self._reasons[reason.kind] += 1

    def stats(self) -> Stats:
        return Stats(
            turns=self.turns,
            steps=self.steps,
            attempts=self.attempts,
            failed_attempts=self.failed_attempts,
            usage=self.usage,
            cost=self.cost,
            reasons=self._reasons,
            outcomes=self._outcomes,
        )

    def as_subtask(self, turn: int, child: str) -> loop.TaskEnded:
        """For the parent's log."""
        spent = self.stats().model_dump(exclude={"turns", "reasons", "outcomes"})
        return loop.TaskEnded(turn=turn, child=child, **spent)

    def _add_subtask(self, task: loop.TaskEnded) -> None:
        self.steps += task.steps
        self.attempts += task.attempts
        self.failed_attempts += task.failed_attempts
        if task.usage != Usage():
            self._spend(task.usage, task.cost)

    def _spend(self, usage: Usage, cost: float | None) -> None:
        self.usage += usage
        self._cost = None if self._cost is None or cost is None else self._cost + cost
