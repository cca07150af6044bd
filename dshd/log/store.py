"""The log's one writer. It groups whatever is pending, from any session, into one commit."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TypeVar

import anyio

from dshd.log.database import Database, LogDamaged, LogFailure, Row
from dshd.log.repair import repair, seal
from dshd.wire.api import SessionInfo
from dshd.wire.errors import NotFound
from dshd.wire.events import Event, Payload, parse_event

T = TypeVar("T")

_FLUSH_SECONDS = 0.03  # how long an event that no effect waits for may stay in memory
_RETRY_SECONDS = 1.0


class Store:
    PAGE_CHARACTERS = 1 << 20  # a page of events with fewer is the last

    def __init__(self, path: Path) -> None:
        self.on_commit: Callable[[str], None] = lambda session: None
        self.set_aside = repair(path)  # where a damaged database was just moved to
        self.damaged = anyio.Event()  # set if damage is found in use; a restart repairs it
        self.removed: set[str] = set()  # deleted sessions, which a request may still hold
        self._path = path
        self._writer = Database(path)
        self._reader = Database(path)
        self._writing = anyio.Lock(fast_acquire=True)
        # Threads of its own, so that slow engine calls in the shared pool never delay a commit.
        self._write_thread = anyio.CapacityLimiter(1)
        self._read_thread = anyio.CapacityLimiter(1)
        self._rows: list[Row] = []
        self._added = 0  # how many rows were ever added
        self._sessions: dict[str, SessionInfo] = {}
        self._dirty = anyio.Event()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        if not self.damaged.is_set():
            seal(self._path)

    def add(self, session: str, event: Event[Payload]) -> None:
        self._rows.append((session, event.seq, event.type, event.to_json()))
        self._added += 1
        self._dirty.set()

    def index(self, info: SessionInfo) -> None:
        self._sessions.pop(info.id, None)  # the order of writing says which is the latest
        self._sessions[info.id] = info

    async def sync(self) -> None:
        """Commit all that is pending. What fails stays pending, so `seq` never has a gap."""
        goal = self._added
        with anyio.CancelScope(shield=True):
            async with self._writing:
                if self._added - len(self._rows) < goal:  # or an earlier commit included them
                    await self._commit_pending()

    async def _commit_pending(self) -> None:
        rows, self._rows = self._rows, []
        sessions, self._sessions = self._sessions, {}
        try:
            await self._run(
                lambda: self._writer.commit(rows, sessions.values()), self._write_thread
            )
        except BaseException:
            self._rows[:0] = rows
            self._sessions = sessions | self._sessions
            raise
        for session in {row[0] for row in rows}:
            self.on_commit(session)

    @asynccontextmanager
    async def pausing(self) -> AsyncIterator[None]:
        """Commit nothing meanwhile, so that an `Eraser` may write."""
        async with self._writing:
            yield

    def refuse_if_removed(self, session: str) -> None:
        if session in self.removed:
            raise NotFound(f"Session {session} has been removed.", "`dshd ls` lists the others.")

    async def keep_flushed(self) -> None:
        """Commit events that nothing waits for, such as chunks, soon after they arrive."""
        while True:
            await self._dirty.wait()
            await anyio.sleep(_FLUSH_SECONDS)
            self._dirty = anyio.Event()
            try:
                await self.sync()
            except LogFailure:  # the next `sync` raises it to its caller
                self._dirty.set()
                await anyio.sleep(_RETRY_SECONDS)

    async def read(self, query: Callable[[Database], T]) -> T:
        """Run a query over what is committed."""
        return await self._run(lambda: query(self._reader), self._read_thread)

    async def scan(self, query: Callable[[Database], T]) -> T:
        """Run a long query, on a connection of its own so that it holds nobody up."""

        def run() -> T:
            with closing(Database(self._path)) as database:
                return query(database)

        return await self._run(run, None)

    async def _run(self, work: Callable[[], T], thread: anyio.CapacityLimiter | None) -> T:
        try:
            return await anyio.to_thread.run_sync(work, limiter=thread)
        except LogDamaged:
            self.damaged.set()
            raise

    async def pages(self, session: str, start: int = 0) -> AsyncIterator[list[str]]:
        """A session's committed events as JSON lines, a bounded page at a time."""
        while page := await self.page(session, start):
            yield page
            start += len(page)

    async def page(self, session: str, start: int) -> list[str]:
        return await self.read(lambda base: base.lines(session, start, self.PAGE_CHARACTERS))

    async def between(self, session: str, start: int, stop: int) -> list[Event[Payload]]:
        """The committed events from seq `start` until `stop`, chunks and all."""
        lines: list[str] = []
        while start + len(lines) < stop and (page := await self.page(session, start + len(lines))):
            lines += page
        return await anyio.to_thread.run_sync(self.parse, session, lines[: stop - start])

    async def history(self, session: str) -> tuple[list[Event[Payload]], int]:
        if any(row[0] == session for row in self._rows):  # or their seqs would be given out again
            await self.sync()
        lines, length = await self.read(lambda database: database.history(session))
        return await anyio.to_thread.run_sync(self.parse, session, lines), length

    def first_events(self, session: str, count: int) -> list[Event[Payload]]:
        """A session's first committed events, without chunks. Unlike other reads, this blocks."""
        self.refuse_if_removed(session)
        with closing(Database(self._path)) as database:
            lines, _ = database.history(session)
        return self.parse(session, lines[:count])

    def parse(self, session: str, lines: Iterable[str]) -> list[Event[Payload]]:
        try:
            return list(map(parse_event, lines))
        except (ValueError, LookupError) as error:
            raise LogFailure(
                f"An event of session {session} in {self._path} cannot be read.",
                f"`dshd log --json {session}` prints what is stored. Other sessions are unharmed.",
            ) from error
