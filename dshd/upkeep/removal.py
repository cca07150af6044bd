"""Removing a session from the log, unless that would lose something."""

import time
from collections.abc import Sequence
from pathlib import Path

import anyio

from dshd.agent.outcome.receipts import receipt_path
from dshd.agent.sessions import Sessions
from dshd.upkeep.containers import DAY
from dshd.upkeep.records import Records
from dshd.wire.errors import Conflict
from dshd.wire.sessions import SessionInfo
from dshd.wire.upkeep import KEPT_DAYS, Remove
from dshd.workspace.portable.git import GitFailure
from dshd.workspace.state import State
from dshd.workspace.store import Store


async def remove_session(
    sessions: Sessions,
    records: Records,
    info: SessionInfo,
    subtasks: Sequence[str],
    request: Remove,
) -> str | None:
    """Give the id of the container that it leaves behind, or raise `Conflict`."""
    state = await _examine(sessions, records, info, request.force)
    if not request.dry_run:
        family = [info.id, *subtasks]
        with sessions.withdrawing(family):
            if live := sessions.alive.get(info.id):
                await live.rest()
            state = await _examine(sessions, records, info, request.force)  # now it cannot change
            await records.delete(family)
        receipt_path(sessions.services.home, info.id).unlink(missing_ok=True)
    return state.container.container if state and state.container else None


async def _examine(
    sessions: Sessions, records: Records, info: SessionInfo, force: bool
) -> State | None:
    state = await records.state(info.id)
    store = sessions.services.projects[Path(info.project)].store
    stake = None if force else await anyio.to_thread.run_sync(_at_stake, store, state)
    if (live := sessions.alive.get(info.id)) and live.busy:
        raise Conflict(f"Session {info.id} is running.", f"Stop it with `dshd cancel {info.id}`.")
    if state and state.landing is not None:
        raise Conflict(
            f"Session {info.id} has a landing that is half done.",
            f"Run `dshd exec -- true` in {info.project}, which reverts it.",
        )
    if stake:
        flag = "--held " if state and state.base != state.work else ""
        raise Conflict(
            f"Session {info.id} {stake}.",
            f"Look with `dshd diff {flag}{info.id}`, or add --force to lose that.",
        )
    return state


def _at_stake(store: Store, state: State | None) -> str | None:
    if state is None:
        return "has a log that cannot be read, and may hold work"
    if state.opened:
        return "may have work in its container that no snapshot has"
    if state.base != state.work:
        try:
            held = len(store.compare(state.base, state.work))
        except GitFailure:
            return "holds work, whose snapshot cannot be read"
        return f"holds changes to {held:,} file{'s' * (held != 1)} that have not landed"
    if state.landings and time.time() - state.landings[-1].time / 1000 < KEPT_DAYS * DAY:
        return f"landed changes in the last {KEPT_DAYS} days, which `dshd undo` can take back"
    return None
