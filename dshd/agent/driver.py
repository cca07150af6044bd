"""Runs one turn from `turn/start` to `turn/end`. Whatever fails is contained here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import anyio

from dshd.agent.cancellation import Cancellation
from dshd.agent.direct import compact_all
from dshd.agent.endings import ABORTED, reason_for
from dshd.agent.extensions.plugins import Loop
from dshd.agent.loops import default_loop, find_loop
from dshd.agent.outcome.settle import settle
from dshd.agent.outcome.standing import Standing
from dshd.agent.outcome.testing import RunTests, Tests
from dshd.agent.prepare import following_policy, prepare
from dshd.agent.questions import AskUser
from dshd.agent.recovery import recover
from dshd.agent.subtask import Task
from dshd.agent.terms import Terms, tools_of
from dshd.agent.turn import Turn
from dshd.log.database import LogFailure
from dshd.log.progress import Progress
from dshd.tools.base import Tool
from dshd.tools.todo import SetTodos
from dshd.wire.events.loop import EndReason, TurnEnd, TurnStart
from dshd.wire.options import Options

if TYPE_CHECKING:
    from dshd.agent.session import Session

SESSION_TOOLS: tuple[type[Tool[Any]], ...] = (SetTodos, AskUser, Task)  # a subtask gets none


@dataclass
class Job:
    """A turn to run. It takes its input from the inbox, unless it has a `direct` loop."""

    options: Options
    env: Mapping[str, str] = field(repr=False)
    direct: Loop | None = None
    parent: Turn | None = None
    cancellation: Cancellation = field(default_factory=Cancellation)
    turn: Turn | None = None
    span: range = range(0)  # the seqs of its events, as far as they are known
    started: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)


async def run_turn(session: "Session", job: Job) -> None:
    log = session.log
    recover(log)
    number = log.view(Progress).turn + 1
    start = log.append(TurnStart(turn=number, options=job.options, direct=bool(job.direct) or None))
    job.span = range(start.seq, 2**63)
    job.started.set()
    try:
        reason = await (
            _run_subtask(session, job, job.parent) if job.parent else _run(session, job)
        )
    except Exception as error:
        reason = reason_for(error)
    if job.turn and not job.parent:
        await job.turn.door.aclose()
    end = log.append(TurnEnd(turn=number, reason=reason, verdict=log.view(Standing).verdict))
    job.span = range(start.seq, end.seq + 1)
    try:
        await log.sync()
    except LogFailure as error:
        session.feed.fault = error


async def _run(session: "Session", job: Job) -> EndReason:
    terms = await Terms.read(session.services.home, session.root, job.options, job.env)
    with job.cancellation.interruptible():
        await session.services.room.enter(session, terms.config.max_sandboxes)
    if job.cancellation.requested:
        return ABORTED
    turn = job.turn = Turn(
        session.services, session.log, session.feed, session.workspace, terms, job.cancellation
    )
    session.observe_with(turn.seams)
    if job.direct is compact_all:  # it needs no sandbox, and held work must stay held
        return await compact_all(turn)
    loop = job.direct or find_loop(terms.options.loop, terms.plugins)
    tests = Tests(turn)
    turn.tools = [
        *tools_of(terms.plugins),
        SetTodos(),
        AskUser(turn),
        Task(turn, session.run_subtask),
    ]
    if tests.command or job.direct:  # a client that calls it is told how to set a command
        turn.tools.append(RunTests(tests))
    with following_policy(turn):
        with turn.cancellation.interruptible():
            await prepare(turn, for_model=not job.direct)
            if not job.direct:
                turn.tools += await session.mcp.tools(turn)
        if turn.cancellation.requested:
            return ABORTED
        reason = await _work_until_settled(turn, loop, tests)
        if not turn.cancellation.requested:
            turn.environment.keep_ready()
        return reason


async def _work_until_settled(turn: Turn, loop: Loop, tests: Tests) -> EndReason:
    """It goes round again when failing tests are handed back."""
    while True:
        try:
            reason = await loop(turn)
        except Exception as error:
            reason = reason_for(error)
        if settled := await settle(turn, reason, tests):
            return settled


async def _run_subtask(session: "Session", job: Job, parent: Turn) -> EndReason:
    """It works on its parent's files, which land or are held with the parent's turn."""
    turn = job.turn = Turn(
        parent.services,
        session.log,
        session.feed,
        parent.workspace,
        parent.terms,
        job.cancellation,
        parent,
    )
    turn.tools = [tool for tool in parent.tools if not isinstance(tool, SESSION_TOOLS)]
    turn.system = parent.system
    session.observe_with(turn.seams)
    return await default_loop(turn)
