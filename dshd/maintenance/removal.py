"""Removing a session from the log, unless that would lose something."""

import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio

from dshd.agent.held_backup import backup_path
from dshd.agent.sessions import Sessions
from dshd.maintenance.containers import DAY
from dshd.maintenance.records import Records
from dshd.wire.api import Remove, SessionInfo
from dshd.wire.errors import Conflict
from dshd.wire.events.workspace import Loaded
from dshd.wire.limits import KEPT_DAYS
from dshd.workspace.losses import only_copies
from dshd.workspace.pending import pending
from dshd.workspace.portable.git import GitFailure
from dshd.workspace.portable.shelf import build_output
from dshd.workspace.projects import Project
from dshd.workspace.shelf import all_shelves
from dshd.workspace.state import State
from dshd.workspace.values import Scope


class Removal:
    """Sessions that are about to leave the log together, since each commit waits for the disk."""

    def __init__(self, sessions: Sessions, records: Records, withdrawn: ExitStack) -> None:
        self.ids: list[str] = []
        self._sessions, self._records, self._withdrawn = sessions, records, withdrawn
        self._seen: dict[str, tuple[State | None, str | None]] = {}

    async def look_ahead(self, infos: Sequence[SessionInfo], force: bool) -> None:
        """Read those that are not open in one go. Handing each to a thread costs far more."""
        closed = [info for info in infos if info.id not in self._sessions.alive]
        roots = {info.project for info in closed}
        projects = {root: self._sessions.services.projects[Path(root)] for root in roots}

        def look() -> None:
            for info in closed:
                state = self._records.stored_state(info.id)
                self._seen[info.id] = state, _at_stake(projects[info.project], state, info, force)

        await anyio.to_thread.run_sync(look)

    async def add(
        self, info: SessionInfo, subtasks: Sequence[str], request: Remove
    ) -> Loaded | None:
        """Take the session, or raise `Conflict`. Gives its container, if it has one."""
        sessions, family = self._sessions, [info.id, *subtasks]
        state = await self._examine(info, request.force)
        if not request.dry_run:
            with ExitStack() as withdrawal:
                withdrawal.enter_context(sessions.withdrawing(family))
                if live := sessions.alive.get(info.id):
                    await live.rest()
                    state = await self._examine(info, request.force)  # now it cannot change
                self._withdrawn.push(withdrawal.pop_all())
            self.ids += family
        return state.container if state else None

    async def _examine(self, info: SessionInfo, force: bool) -> State | None:
        if info.id in self._seen and info.id not in self._sessions.alive:
            state, stake = self._seen[info.id]
        else:
            state = await self._records.state(info.id)
            project = self._sessions.services.projects[Path(info.project)]
            stake = await anyio.to_thread.run_sync(_at_stake, project, state, info, force)
        _refuse_loss(self._sessions, info, state, stake)
        return state


@asynccontextmanager
async def removing(sessions: Sessions, records: Records) -> AsyncIterator[Removal]:
    """Deletes what was added in the block, unless that fails."""
    with ExitStack() as withdrawn:
        yield (removal := Removal(sessions, records, withdrawn))
        if removal.ids:
            await records.delete(removal.ids)
    for session in removal.ids:
        backup_path(sessions.services.home, session).unlink(missing_ok=True)


def _refuse_loss(
    sessions: Sessions, info: SessionInfo, state: State | None, stake: str | None
) -> None:
    if (live := sessions.alive.get(info.id)) and (live.busy or live.reserved_for):
        running = live.reserved_for or info.id
        raise Conflict(f"Session {running} is running.", f"Stop it with `dshd cancel {running}`.")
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


def _at_stake(project: Project, state: State | None, info: SessionInfo, force: bool) -> str | None:
    try:
        return None if force else _what_is_lost(project, state, info)
    except (GitFailure, OSError):
        return "has snapshots that cannot be read, and may hold work"


def _what_is_lost(project: Project, state: State | None, info: SessionInfo) -> str | None:
    if state is None:
        return "has a log that cannot be read, and may hold work"
    if state.opened:
        return "may have work in its container that no snapshot has"
    held = pending(project, Scope(hidden=lambda path: False), state.base, state.work)
    if held.deltas:
        return f"holds changes to {_files(held.deltas)} that have not landed"
    landings = [landing.event for landing in reversed(state.landings)]
    if landings and _is_recent(landings[0].time):
        return f"landed changes in the last {KEPT_DAYS} days, which can still be undone"
    if deleted := only_copies(project, [landing.data for landing in landings]):
        return f"has the only copy of {_files(deleted)} that it deleted, such as {min(deleted)}"
    if _is_recent(info.updated):
        kept = [path for path, why in held.barred.items() if why == "ignored"]
        for _, deltas in all_shelves(project.store, state):
            kept += (
                path for path, (_, new) in deltas.items() if not project.host.disk.has(path, new)
            )
        if kept := [path for path in kept if not build_output(path)]:
            return f"made {_files(kept)} that did not land, such as {min(kept)}"
    return None


def _is_recent(milliseconds: int) -> bool:
    return time.time() - milliseconds / 1000 < KEPT_DAYS * DAY


def _files(paths: Collection[str]) -> str:
    return f"{len(paths):,} file{'s' * (len(paths) != 1)}"
