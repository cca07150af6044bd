"""Runs one turn: an agent works, its work is evaluated, and then it lands or is held."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import anyio

from dshd.agent.agents import Agent, StartAgent
from dshd.agent.cancellation import Cancellation
from dshd.agent.context import TurnBasis, TurnContext, open_context
from dshd.agent.endings import ABORTED, reason_for, recover
from dshd.agent.outcome.evaluate import Evaluation, Hold, evaluate
from dshd.agent.outcome.land import VerdictState, land_or_hold
from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.wire.errors import DshdError, ungrouped
from dshd.wire.events.loop import EndReason, TurnEnd, TurnStart
from dshd.wire.events.verify import HandedBack
from dshd.wire.options import Options
from dshd.workspace import Pending
from dshd.workspace.trees import EMPTY


@dataclass
class QueuedTurn:
    """A turn that waits, runs or has run."""

    options: Options
    work: Callable[[Cancellation], Awaitable[EndReason]]
    reads_inbox: bool
    awaited: bool = False  # by another session's turn, so it must run even if it is cancelled
    inherits_model: bool = False  # whichever the session has by then, as attempts may change it
    cancellation: Cancellation = field(default_factory=Cancellation)
    span: range = range(0)  # the seqs of its events, as far as they are known
    started: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)


async def run_turn(log: SessionLog, turn: QueuedTurn) -> None:
    """Everything from `turn/start` to `turn/end`. Whatever fails in between is contained here."""
    recover(log)
    number, direct = log.view(Progress).turn + 1, not turn.reads_inbox
    start = log.append(TurnStart(turn=number, options=turn.options, direct=direct or None))
    turn.span = range(start.seq, 2**63)
    turn.started.set()
    try:
        reason = await turn.work(turn.cancellation)
    except Exception as error:
        reason = reason_for(error)
    end = log.append(TurnEnd(turn=number, reason=reason, verdict=log.view(VerdictState).verdict))
    turn.span = range(start.seq, end.seq + 1)
    await log.sync()


async def drive(start_agent: StartAgent, basis: TurnBasis) -> EndReason:
    """The work of a turn that has an agent."""
    async with AsyncExitStack() as stack:
        with basis.cancellation.interruptible():
            context = await open_context(basis, stack)
            agent = await start_agent(context)
            if not agent.starts_before_copy:
                await context.workspace.wait_for_files()
        if basis.cancellation.requested:
            return ABORTED
        with ungrouped():
            async with anyio.create_task_group() as ahead:
                if agent.tested == "always":
                    ahead.start_soon(_test_ahead, context)
                reason, evaluation = await _attempt_and_repair(context, agent)
                ahead.cancel_scope.cancel()
        cut_short = evaluation.landable.deltas or (
            context.tests.gives_verdict and not evaluation.judgement
        )
        if basis.cancellation.requested and reason.kind == "completed" and cut_short:
            reason, evaluation = (
                ABORTED,
                evaluation.holding("unfinished", "The turn was cancelled."),
            )
        if lead := basis.lead:
            evaluation = evaluation.holding(
                "choice", f"It is an attempt for session {lead.log.id}."
            )
        await land_or_hold(context.changes, evaluation, basis.config.options.apply)
        if not (basis.cancellation.requested or lead or context.workspace.is_arriving):
            context.environment.keep_ready()
        return reason


async def _test_ahead(context: TurnContext) -> None:
    with suppress(DshdError):  # whatever needs the files or the result will meet the same
        await context.workspace.wait_for_files()
        await context.tests.run_ahead()


async def _attempt_and_repair(context: TurnContext, agent: Agent) -> tuple[EndReason, Evaluation]:
    """Let the agent work, and hand failures back to it for as long as it does something new."""
    most, feedback, failed = context.config.options.repair, None, list[str]()
    while True:
        reason, work = await _attempt(context, agent, feedback)
        if not work.judgement:
            return reason, work
        judged = work.judgement.event
        again = judged.verdict == "failed" and judged.tree not in failed and len(failed) < most
        again = again and work.changed and bool(work.landable.deltas) and agent.can_repair()
        marks = {"unchanged": not work.changed or None, "handed_back": again or None}
        context.log.append(judged.model_copy(update=marks))
        if not again:
            return reason, work
        from dshd.verify.brief import ask_for_repair

        failed.append(judged.tree)
        context.log.append(HandedBack(attempt=len(failed), most=most))
        feedback = ask_for_repair(judged, work.judgement.final)


async def _attempt(
    context: TurnContext, agent: Agent, feedback: str | None
) -> tuple[EndReason, Evaluation]:
    try:
        reason = await agent.run(feedback)
    except Exception as error:  # its work must still be saved
        reason = reason_for(error)
    if reason.kind == "completed":
        with context.cancellation.interruptible():
            await context.workspace.wait_for_files()
    if context.workspace.is_arriving:  # so no tool has had the files, and there is no work
        return ABORTED if reason.kind == "completed" else reason, Evaluation(Pending(EMPTY, EMPTY))
    hold: Hold | None = None
    if agent.hold:
        hold = "choice", agent.hold
    elif reason.kind != "completed":
        hold = "unfinished", "The turn did not complete."
    return reason, await evaluate(context, agent.tested, hold)
