"""What the log says of sessions, read without opening them."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import anyio

from dshd.agent.sessions import Sessions
from dshd.log.database import LogFailure
from dshd.log.eraser import Eraser
from dshd.wire.api import SessionInfo
from dshd.wire.events import parse_event
from dshd.wire.events.attempts import AttemptsRanked
from dshd.wire.events.sandbox import Endpoint
from dshd.wire.events.workspace import Loaded
from dshd.workspace.state import State


class Records:
    def __init__(self, sessions: Sessions, eraser: Eraser) -> None:
        self._sessions = sessions
        self._store = sessions.services.store
        self._eraser = eraser

    async def sessions(self) -> list[SessionInfo]:
        """All sessions and subtasks, newest first."""
        await self._flush()
        return await anyio.to_thread.run_sync(self._eraser.everything)

    async def state(self, session: str) -> State | None:
        """The state of a session's files, or None if its events cannot be read."""
        if live := self._sessions.alive.get(session):
            return live.log.view(State)
        return await anyio.to_thread.run_sync(self.stored_state, session)

    def stored_state(self, session: str) -> State | None:
        """The same for a session that is not open. It blocks."""
        state = State()
        try:
            for line in self._eraser.events(session, *State.READS):
                state.apply(parse_event(line))
        except (ValueError, LookupError):
            return None
        return state

    async def ranked_attempts(self, session: str) -> set[str]:
        """The attempts that a session has had to choose from. A crash can leave others."""
        lines = await anyio.to_thread.run_sync(self._eraser.events, session, AttemptsRanked.type)
        rankings = (event.data for event in self._store.parse(session, lines))
        return {p.session for r in rankings if isinstance(r, AttemptsRanked) for p in r.places}

    async def owners(self, containers: Collection[str]) -> dict[str, str]:
        """The session that each container belongs to, if any does."""
        await self._flush()
        owners = {}
        for session in await anyio.to_thread.run_sync(self._eraser.users_of, containers):
            if (state := await self.state(session)) is None:
                raise LogFailure(
                    f"The log of session {session} cannot be read.",
                    f"Remove it with `dshd rm --force {session}`.",
                )
            if state.container:
                owners[state.container.container] = session
        return owners

    async def endpoints(self) -> list[Endpoint | None]:
        """Where sessions have had containers. None stands for logs that do not say."""
        found: list[Endpoint | None] = []
        for _, loaded in await self._loads():
            if loaded.endpoint not in found:
                found.append(loaded.endpoint)
        return found

    async def images(self) -> dict[str, str]:
        """The image of each session's latest container, newest session first."""
        return {session: loaded.image for session, loaded in await self._loads()}

    async def _loads(self) -> list[tuple[str, Loaded]]:
        def scan() -> list[tuple[str, Loaded]]:
            found = []
            for info in self._eraser.everything():
                for line in self._eraser.events(info.id, Loaded.type):
                    with suppress(ValueError):
                        if isinstance(loaded := parse_event(line).data, Loaded):
                            found.append((info.id, loaded))
            return found

        await self._flush()
        return await anyio.to_thread.run_sync(scan)

    async def delete(self, sessions: Collection[str]) -> None:
        await self._write(partial(self._eraser.delete, sessions))

    async def shrink(self) -> None:
        while await self._write(self._eraser.shrink):
            pass

    async def _flush(self) -> None:
        with suppress(LogFailure):  # a full disk is when housekeeping is needed most
            await self._store.sync()

    async def _write(self, work: Callable[[], bool | None]) -> bool | None:
        async with self._store.pausing():
            return await anyio.to_thread.run_sync(work)


@asynccontextmanager
async def open_records(sessions: Sessions) -> AsyncIterator[Records]:
    """Open the records for one housekeeping job. Other jobs wait until it ends."""
    async with sessions.services.tidying:
        eraser = await anyio.to_thread.run_sync(Eraser, sessions.services.home.database)
        with closing(eraser):
            yield Records(sessions, eraser)
