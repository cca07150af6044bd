"""What came of a turn, or of a whole session, as the log tells it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import TypeVar

from dshd.log.session import SessionLog
from dshd.wire.api import Stats, TurnReport
from dshd.wire.errors import NotFound
from dshd.wire.events import Event, Payload, loop
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from dshd.wire.events.verify import Judged, Verdict
from dshd.wire.events.workspace import Held, Landed
from dshd.wire.messages import Price, Usage

P = TypeVar("P", bound=Payload)
History = Sequence[Event[Payload]]

_EXIT_CODES: dict[loop.EndKind, int] = {
    "completed": 0,
    "error": 1,
    "interrupted": 1,
    "blocked": 4,
    "budget": 5,
    "max-tokens": 5,
    "aborted": 130,
}


def each(kind: type[P], events: Iterable[Event[Payload]]) -> Iterator[P]:
    return (event.data for event in events if isinstance(event.data, kind))


class Turns:
    """Where each turn that has ended lies in the history, and the price in force as it began."""

    def __init__(self) -> None:
        self.spans: dict[int, slice] = {}
        self.prices: dict[int, Price | None] = {}
        self._price: Price | None = None
        self._seen = self._start = 0

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case loop.RequestHeader(route=route):
                self._price = route.price
            case loop.TurnStart(turn=turn):
                self._start, self.prices[turn] = self._seen, self._price
            case loop.TurnEnd(turn=turn):
                self.spans[turn] = slice(self._start, self._seen + 1)
        self._seen += 1

    def span(self, turn: int | None) -> slice:
        """With no number, that of the last turn to end."""
        if turn is None and self.spans:
            return next(reversed(self.spans.values()))
        if turn in self.spans:
            return self.spans[turn]
        which = (
            "No turn of this session has" if turn is None else f"There is no turn {turn} that has"
        )
        raise NotFound(f"{which} ended.", "`dshd log` shows the session's turns.")


def turn_report(log: SessionLog, turn: int | None = None) -> TurnReport:
    history, turns = log.history, log.view(Turns)
    span = turns.span(turn)
    events = history[span]
    (start,), (end,) = each(loop.TurnStart, events), each(loop.TurnEnd, events)
    usage, cost = _spent(events, turns.prices[end.turn])
    # A later `dshd apply` can still make the verdict stale.
    after = (history[index] for index in range(span.stop, len(history)))
    later = takewhile(lambda event: not isinstance(event.data, loop.TurnStart), after)
    judged = [None, *each(Judged, chain(events, later))][-1]
    verdict = judged.verdict if judged else "untested"
    return TurnReport(
        session=log.id,
        turn=end.turn,
        reason=end.reason.kind,
        message=end.reason.message,
        verdict=verdict,
        tests=judged,
        landed=tuple(change.path for landed in each(Landed, events) for change in landed.changes),
        held=tuple(path for kept in each(Held, events) for path in kept.paths),
        steps=_steps(events),
        usage=usage,
        cost=cost,
        text=final_text(events),
        exit_code=_EXIT_CODES[end.reason.kind] or _exit_code_of_work(start, verdict, events),
    )


def _exit_code_of_work(start: loop.TurnStart, verdict: Verdict, events: History) -> int:
    """For a turn that completed: 4 if something stood in its way, 3 if the tests doubt it."""
    causes = {kept.cause for kept in each(Held, events)}
    needed = {ask.id for ask in each(ApprovalAsked, events) if ask.kind != "question"}
    closings = {answer.closing for answer in each(ApprovalDecided, events) if answer.id in needed}
    if closings & {"unattended", "timeout"} or causes & {"policy", "conflict"}:
        return 4
    wants_verdict = not start.direct or start.options.apply == "verified"
    if wants_verdict and verdict not in ("verified", "exit-ok", "untested"):
        return 3
    return 4 if "verdict" in causes else 0


def final_text(history: History) -> str:
    """The last thing that the model said to the user in the latest turn."""
    said = ""
    for event in reversed(history):
        match event.data:
            case loop.ToolResult(concluded=True, content=text) | loop.AssistantMessage(text=text):
                said = said or text.strip()
            case loop.StepStart(aside=True):
                said = ""
            case loop.StepStart() if said:
                break
            case loop.TurnStart():
                break
    return said


def session_stats(history: History) -> Stats:
    types = Counter(event.type for event in history)
    tasks = list(each(loop.TaskEnded, history))
    usage, cost = _spent(history)
    return Stats(
        turns=types[loop.TurnStart.type],
        steps=_steps(history),
        attempts=types[loop.RequestStart.type] + sum(task.attempts for task in tasks),
        failed_attempts=types[loop.RequestError.type] + sum(task.failed_attempts for task in tasks),
        usage=usage,
        cost=cost,
        reasons=Counter(end.reason.kind for end in each(loop.TurnEnd, history)),
        outcomes=Counter(result.outcome for result in each(loop.ToolResult, history)),
    )


def task_ended(turn: int, child: str, history: History) -> loop.TaskEnded:
    stats = session_stats(history)
    return loop.TaskEnded(
        turn=turn,
        child=child,
        steps=stats.steps,
        attempts=stats.attempts,
        failed_attempts=stats.failed_attempts,
        usage=stats.usage,
        cost=stats.cost,
    )


def _steps(events: History) -> int:
    own = sum(1 for _ in each(loop.StepStart, events))
    return own + sum(task.steps for task in each(loop.TaskEnded, events))


def _spent(history: History, price: Price | None = None) -> tuple[Usage, float | None]:
    """The cost is unknown if any reply came from a model with no price."""
    total = Usage()
    cost: float | None = 0.0
    for event in history:
        match event.data:
            case loop.RequestHeader(route=route):
                price = route.price
            case loop.AssistantMessage(usage=Usage() as usage):
                total += usage
                cost = None if cost is None or price is None else cost + usage.cost(price)
            case loop.TaskEnded() as task if task.usage != Usage():
                total += task.usage
                cost = None if cost is None or task.cost is None else cost + task.cost
    return total, cost or None
