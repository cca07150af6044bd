"""What came of a turn, or of a whole session, as the log tells it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import TypeVar

from dshd.wire.api import Stats, TurnReport
from dshd.wire.errors import NotFound
from dshd.wire.events import Event, Payload, loop
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from dshd.wire.events.verify import Judged
from dshd.wire.events.workspace import Held, Landed
from dshd.wire.messages import Usage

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


def turn_span(history: History, turn: int | None) -> slice:
    """Where a turn that has ended lies in the history. With no number, the last such turn."""
    stop = None
    for index in reversed(range(len(history))):
        data = history[index].data
        if stop and isinstance(data, loop.TurnStart):
            return slice(index, stop)
        if isinstance(data, loop.TurnEnd) and turn in (None, data.turn):
            stop = index + 1
    which = "No turn of this session has" if turn is None else f"There is no turn {turn} that has"
    raise NotFound(f"{which} ended.", "`dshd log` shows the session's turns.")


def turn_report(session: str, history: History, turn: int | None) -> TurnReport:
    span = turn_span(history, turn)
    events = history[span]
    (end,) = each(loop.TurnEnd, events)
    replied = any(each(loop.AssistantMessage, events))  # if so, an earlier turn may have the price
    usage, cost = _spent(history[: span.stop] if replied else events, since=events[0].seq)
    held = list(each(Held, events))
    needed = {ask.id for ask in each(ApprovalAsked, events) if ask.kind != "question"}
    closings = (
        decided.closing for decided in each(ApprovalDecided, events) if decided.id in needed
    )
    unanswered = any(closing in ("unattended", "timeout") for closing in closings)
    obstructed = unanswered or any(kept.cause in ("policy", "conflict") for kept in held)
    # A later `dshd apply` can still make the verdict stale.
    later = takewhile(lambda e: not isinstance(e.data, loop.TurnStart), history[span.stop :])
    judged = [None, *each(Judged, chain(events, later))][-1]
    verdict = judged.verdict if judged else "untested"
    (start,) = each(loop.TurnStart, events)
    wanted = not start.direct or start.options.apply == "verified"
    doubted = wanted and verdict not in ("verified", "exit-ok", "untested")
    obstructed |= not doubted and any(kept.cause == "verdict" for kept in held)
    return TurnReport(
        session=session,
        turn=end.turn,
        reason=end.reason.kind,
        message=end.reason.message,
        verdict=verdict,
        tests=judged,
        landed=tuple(change.path for landed in each(Landed, events) for change in landed.changes),
        held=tuple(path for kept in held for path in kept.paths),
        steps=_steps(events),
        usage=usage,
        cost=cost,
        text=final_text(events),
        exit_code=_EXIT_CODES[end.reason.kind] or (4 if obstructed else 3 if doubted else 0),
    )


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


def _spent(history: History, since: int = 0) -> tuple[Usage, float | None]:
    """The cost is unknown if any reply came from a model with no price."""
    total, price = Usage(), None
    cost: float | None = 0.0
    for event in history:
        match event.data:
            case loop.RequestHeader(route=route):
                price = route.price
            case loop.AssistantMessage(usage=Usage() as usage) if event.seq >= since:
                total += usage
                cost = None if cost is None or price is None else cost + usage.cost(price)
            case loop.TaskEnded() as task if event.seq >= since and task.usage != Usage():
                total += task.usage
                cost = None if cost is None or task.cost is None else cost + task.cost
    return total, cost or None
