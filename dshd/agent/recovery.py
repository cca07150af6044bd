"""Closes what a crash, or a failure of the scheduler, left open. It never runs a call."""

from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.wire.events.loop import EndReason, StepEnd, ToolCall, ToolResult, TurnEnd
from dshd.wire.events.policy import ApprovalDecided

_NOT_STARTED = "This call never started: dshd stopped first. Make it again if you still need it."
_UNKNOWN = (
    "dshd stopped while this call may have been running, so its effects are unknown. "
    "Check the state of things before you repeat it."
)
_CRASHED = EndReason(kind="interrupted", message="The daemon stopped in the middle of this turn.")


def recover(log: SessionLog) -> None:
    """Call only while no turn of this session runs."""
    progress = log.view(Progress)
    turn, step = progress.turn, progress.step
    for ask, seq in list(progress.open_asks.items()):
        log.append(ApprovalDecided(id=ask, closing="restart"), [seq])
    for call in list(progress.unlogged_calls):
        log.append(
            ToolCall(
                turn=turn, step=step, call_id=call.id, name=call.name, arguments=call.arguments
            )
        )
    for seq, left in list(log.view(Progress).open_calls.items()):
        result = ToolResult(
            turn=turn,
            step=step,
            call_id=left.call.call_id,
            outcome="unknown" if left.cleared else "not-started",
            content=_UNKNOWN if left.cleared else _NOT_STARTED,
        )
        log.append(result, [seq])
    if progress.step_open:
        log.append(StepEnd(turn=turn, step=step))
    if progress.turn_open:
        log.append(TurnEnd(turn=turn, reason=_CRASHED))
