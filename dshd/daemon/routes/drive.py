"""Routes that make sessions, give them work and stop them."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dshd.agent.agents import start_call
from dshd.agent.commands import check_branch
from dshd.agent.driver import drive
from dshd.agent.model.compaction import compact_all
from dshd.agent.model.loops import find_loop
from dshd.agent.session import Session, TurnWork
from dshd.agent.sessions import Sessions
from dshd.agent.turn_config import TurnConfig
from dshd.daemon.http import AllSessions, Cwd, EventStream, Frames, Opened, new_router
from dshd.log.summary import Summary
from dshd.wire import api
from dshd.wire.api import Notice, SessionInfo
from dshd.wire.errors import Conflict, UsageError
from dshd.wire.events.session import InboxDropped, InboxQueued, SessionStart
from dshd.wire.messages import Route
from dshd.wire.options import Options, Settings
from dshd.wire.views import Inbox
from dshd.workspace.branch import check_new_branch

router = new_router()

_LONGEST_INPUT = 4_000_000  # characters; about the largest context window there is


@router.post("/sessions")
async def create(sessions: AllSessions, cwd: Cwd) -> SessionInfo:
    """Make a session with no input yet, in the project that the client's folder is in."""
    return await _announced(sessions.create(await start_in(sessions, cwd)))


@router.post("/sessions/new/inbox")
async def start(body: api.Input, sessions: AllSessions, cwd: Cwd) -> api.Accepted:
    """Make a session for this input, unless its settings cannot work or its `key` has made one."""
    item = _queued(body)
    start = await start_in(sessions, cwd)
    if settings := body.settings:
        options = settings.options or Options()
        config = await TurnConfig.read(sessions.services.home, start, options, settings.env)
        _check_images(body, config.model().route)
        find_loop(options.loop, config.plugins)
        if options.branch is not None and not await _begun_with(sessions, start, item):
            await check_new_branch(sessions.services.projects[Path(start.project)], options.branch)
    session = await _begun_with(sessions, start, item) or sessions.create(start)
    return await _submit_once(session, item, settings)


@router.post("/sessions/{session}/inbox")
async def send(body: api.Input, opened: Opened) -> api.Accepted:
    """Queue input. It is on disk before this replies. A repeat with its `key` adds nothing."""
    if body.lane == "followup":
        await check_branch(opened, body.settings)
    if body.images and body.settings:
        _check_images(body, (await opened.read_config(body.settings)).model().route)
    return await _submit_once(opened, _queued(body), body.settings)


@router.delete("/sessions/{session}/inbox/{seq}")
async def withdraw(seq: int, opened: Opened) -> api.Accepted:
    """Remove queued input, known by the seq of its `inbox/queued`, before the model has it."""
    log = opened.log
    inbox = log.view(Inbox)
    if not (item := inbox.for_next_turn().get(seq)) or item.origin != "user":
        raise Conflict(
            "That input is not queued: the model has it, or it was removed.",
            f"`dshd log {log.id}` shows which.",
        )
    if inbox.began_the_turn(seq):
        raise Conflict(
            "A turn has begun for that input.", f"Stop the turn with `dshd cancel {log.id}`."
        )
    dropped = log.append(InboxDropped(why="You removed it before the model had it."), [seq])
    await log.sync()
    return api.Accepted(session=log.id, seq=dropped.seq)


@router.post("/sessions/{session}/resume")
async def resume(settings: Settings, opened: Opened) -> api.Accepted:
    """Start a turn for input that is still queued."""
    async with opened.at_rest():
        if not opened.log.view(Inbox).calls_for_a_turn():
            raise Conflict(
                "No input is queued.", f"Give some with `dshd run -s {opened.log.id} continue`."
            )
        accepted = api.Accepted(session=opened.log.id, seq=opened.log.length)
        opened.wake(settings)
    return accepted


@router.post("/sessions/{session}/calls")
async def call(body: api.DirectCall, opened: Opened) -> EventStream:
    """Make one tool call as a turn of its own, and stream that turn. Hanging up cancels it."""

    async def produce(frames: Frames) -> None:
        relay = frames.output if body.relay else None
        arguments = json.dumps(body.arguments)
        agent = partial(
            start_call, body.name, arguments, relay, shared=body.shared, tested=body.tested
        )
        await stream_turn(opened, partial(drive, agent), body.settings, frames)

    return EventStream(produce)


@router.post("/sessions/{session}/compact")
async def compact(settings: Settings, opened: Opened) -> EventStream:
    """Replace the conversation with a summary, as a turn of its own, and stream that turn."""
    return EventStream(partial(stream_turn, opened, compact_all, settings))


@router.post("/sessions/{session}/cancel")
async def cancel(body: api.Cancel, opened: Opened) -> api.Cancelled:
    """Stop the turn, or one call of it."""
    was_running = opened.busy
    if body.call_id is not None:
        opened.cancel_call(body.call_id, wait=body.wait)
    elif (turn := opened.cancel(wait=body.wait)) and body.drain:
        await turn.ended.wait()
    return api.Cancelled(session=opened.log.id, was_running=was_running)


@router.post("/sessions/{session}/fork")
async def fork(body: api.Fork, opened: Opened, sessions: AllSessions) -> SessionInfo:
    """Copy a session's history and files, as of the end of a turn."""
    return await _announced(await sessions.fork(opened, body.turn))


async def start_in(sessions: Sessions, cwd: Path) -> SessionStart:
    location = await sessions.locate(cwd)
    return SessionStart(project=str(location.root), subfolder=location.subfolder)


async def _begun_with(sessions: Sessions, start: SessionStart, item: InboxQueued) -> Session | None:
    """The session that this same input has already begun, if it has a key."""
    if not (key := item.key):
        return None
    for stored in await sessions.services.store.read(lambda database: database.begun_with(key)):
        await sessions.open(stored)
    # Nothing is awaited from here until the input is logged, so two at once make one session.
    alike = (session for session in sessions.alive.values() if session.start == start)
    return next((each for each in alike if each.log.view(Inbox).repeated_by(item)), None)


async def _submit_once(
    session: Session, item: InboxQueued, settings: Settings | None
) -> api.Accepted:
    log = session.log
    if (seq := log.view(Inbox).repeated_by(item)) is None:
        seq = await session.submit(item, settings)
    else:
        await log.sync()
        is_waiting = seq in log.view(Inbox).for_next_turn() and item.lane != "inject"
        if is_waiting and not session.busy:  # as after a crash, which is how replies get lost
            session.wake(settings)
    return api.Accepted(session=log.id, seq=seq)


async def _announced(session: Session) -> SessionInfo:
    await session.log.sync()
    return session.log.view(Summary).describe(session.log.id)


def _check_images(body: api.Input, route: Route) -> None:
    if body.images and route.takes_images is False:
        raise UsageError(
            f"The model {route.model} takes no images.",
            "Leave the image out, choose another --model, or set takes_images in its profile.",
        )


def _queued(body: api.Input) -> InboxQueued:
    if not body.text.strip():
        raise UsageError("The input is empty.", "Say what the model should do.")
    if len(body.text) > _LONGEST_INPUT:
        raise UsageError(
            f"The input is over {_LONGEST_INPUT:,} characters.",
            "Put it in a file in the project, and name that file.",
        )
    return InboxQueued(lane=body.lane, text=body.text, images=body.images, key=body.key)


async def stream_turn(session: Session, work: TurnWork, settings: Settings, frames: Frames) -> None:
    async def deliver(lines: Sequence[str], notices: Sequence[Notice]) -> None:
        await frames.deliver(lines[: turn.span.stop - frames.next_seq], notices)

    turn = session.run_directly(work, settings)
    try:
        await turn.started.wait()
        frames.next_seq, frames.reporting_on = turn.span.start, session.log
        await session.feed.follow(turn.span.start, turn.ended.is_set, deliver)
    finally:
        turn.cancellation.request()
