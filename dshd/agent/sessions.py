"""All of a daemon's sessions: finding, opening, making and forking them, and letting them go."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from dshd.agent.history.report import Accounts
from dshd.agent.outcome.receipts import read_receipts, restore
from dshd.agent.recovery import recover
from dshd.agent.services import Services
from dshd.agent.session import Session
from dshd.log.database import LATEST, Database, LogFailure
from dshd.log.session import SessionLog
from dshd.wire.errors import Conflict, NotFound, UsageError
from dshd.wire.events.session import SessionForked, SessionStart
from dshd.wire.sessions import SessionInfo
from dshd.workspace import locate

_IDLE_SECONDS = 300


class Sessions:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.stopping = False
        # A session stays the only one with its id for as long as anybody holds it.
        self.alive: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._recent: dict[str, Session] = {}
        services.store.on_commit = self._committed
        services.projects.find_log = self._find_log

    @property
    def busy(self) -> list[Session]:
        return [session for session in self.alive.values() if session.busy]

    async def find(self, name: str, cwd: Path) -> SessionInfo:
        """By id or unique prefix; or by a name in `LATEST`, in the project that `cwd` is in."""
        store = self.services.store
        if name in LATEST:
            root = str((await locate(cwd)).root)
            if latest := await store.read(lambda database: database.latest(root, name)):
                return latest
            raise NotFound(f"There is no session in {root} yet.", "Start one with `dshd run TASK`.")
        found = await store.read(lambda database: database.matching(name.lower(), 5))
        if not found:
            raise NotFound(f"There is no session {name!r}.", "`dshd ls -a` lists them all.")
        if len(found) > 1:
            ids = ", ".join(info.id for info in found)
            raise UsageError(f"{name!r} fits several sessions ({ids}).", "Give more of the id.")
        return found[0]

    async def open(self, session_id: str) -> Session:
        self._refuse_if_stopping()
        if not (session := self.alive.get(session_id)):
            log = await SessionLog.open(self.services.store, session_id)
            self.services.store.refuse_if_removed(session_id)
            session = self.alive.get(session_id) or self._adopt(log)
        session.last_used = anyio.current_time()
        self._recent[session_id] = session
        return session

    def create(self, start: SessionStart) -> Session:
        log = self._new_log()
        log.append(start)
        return self._adopt(log)

    async def fork(self, origin: Session, turn: int | None) -> Session:
        """A new session with the history and files that `origin` had at the end of a turn."""
        if origin.start.parent:
            raise Conflict(
                "A subtask cannot be forked.", f"Fork its parent, {origin.start.parent}."
            )
        last = origin.log.view(Accounts).ended(turn)
        await origin.log.sync()
        store, source = self.services.store, origin.log.id
        lines = [line async for page in store.pages(source) for line in page]
        events = await anyio.to_thread.run_sync(store.parse, source, lines[: last.end_seq + 1])
        log = self._new_log()
        for event in events:
            log.adopt(event)
        recover(log)
        log.append(SessionForked(origin=source, turn=last.turn))
        session = self._adopt(log)
        await session.workspace.fork(events)
        await log.sync()
        return session

    @contextmanager
    def withdrawing(self, ids: Collection[str]) -> Iterator[None]:
        """These take no more work. They are forgotten at the end, unless the block fails."""
        self.services.store.removed.update(ids)
        try:
            yield
        except BaseException:
            self.services.store.removed.difference_update(ids)
            raise
        for session_id in ids:
            self._recent.pop(session_id, None)
            if session := self.alive.pop(session_id, None):
                session.feed.wake()

    async def recover(self) -> None:
        """At start: close what the last daemon left open."""
        if self.services.store.set_aside:
            for session_id, receipt in read_receipts(self.services.home):
                log = await SessionLog.open(self.services.store, session_id)
                restore(log, receipt)
            await self.services.store.sync()
        await self.services.projects.recover()
        for info in await self.services.store.read(Database.unfinished):
            with suppress(LogFailure):  # whoever opens that session is told
                recover((await self.open(info.id)).log)
        await self.services.store.sync()

    async def retire_idle(self) -> None:
        """Stop the containers of sessions that nobody uses, and forget those sessions."""
        while True:
            await anyio.sleep(_IDLE_SECONDS / 10)
            await self._retire()  # apart, or a variable here would keep the last one in memory

    async def _retire(self) -> None:
        for session in list(self._recent.values()):
            if not session.busy and anyio.current_time() - session.last_used > _IDLE_SECONDS:
                self._recent.pop(session.log.id, None)
                await session.rest()

    async def drain(self) -> None:
        """Cancel every turn, and wait until its work is saved."""
        self.stopping = True
        while busy := self.busy:
            for session in busy:
                session.cancel()
            await anyio.sleep(0.02)
        async with anyio.create_task_group() as tasks:
            for session in list(self.alive.values()):
                session.feed.wake()
                tasks.start_soon(session.rest)

    async def _find_log(self, session_id: str) -> SessionLog | None:
        with suppress(LogFailure, NotFound):
            return (self.alive.get(session_id) or await self.open(session_id)).log
        return None

    def _new_log(self) -> SessionLog:
        self._refuse_if_stopping()
        return SessionLog(self.services.store, secrets.token_hex(6))

    def _adopt(self, log: SessionLog) -> Session:
        session = Session(self.services, log, self.create)
        self.alive[log.id] = self._recent[log.id] = session
        return session

    def _committed(self, session_id: str) -> None:
        if session := self.alive.get(session_id):
            session.feed.fault = None
            session.feed.wake()
            session.receipt.update()

    def _refuse_if_stopping(self) -> None:
        if self.stopping:
            raise Conflict("The daemon is stopping.", "Try again in a moment.")
