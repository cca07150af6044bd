"""The SQLite file: its schema and every statement. All of it blocks, and runs in threads."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dshd.log.listing import Rank, arranged, as_of_now, folded, pressing_since, rank, search_text
from dshd.log.summary import Summary
from dshd.wire.api import SessionInfo
from dshd.wire.base import to_json
from dshd.wire.errors import DshdError
from dshd.wire.events import parse_event

FORMAT = 2

# `events` is the truth. `sessions` is an index of it, written in the same transactions.
_EVENTS = """CREATE TABLE events (
    session TEXT NOT NULL,
    seq     INTEGER NOT NULL,
    type    TEXT NOT NULL,
    json    TEXT NOT NULL,
    UNIQUE (session, seq)
)"""
_SESSIONS = """CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    project    TEXT NOT NULL,
    parent     TEXT,
    attempt_of TEXT,
    updated    INTEGER NOT NULL,
    status     TEXT NOT NULL,
    rank       INTEGER NOT NULL,
    words      TEXT NOT NULL,
    json       TEXT NOT NULL
)"""

_PROMPTED = "json_extract(json, '$.prompted')"
_CHANGED = "json_extract(json, '$.changed')"
_OWNER = "coalesce(helper.parent, helper.attempt_of)"
_RECENT_SESSIONS = 500
_TAIL_CHARACTERS = 1 << 21
_USED = f"{_PROMPTED} OR json_extract(json, '$.turns')"
# Names that stand for a project's newest session, each with what it looks for first. They keep a
# session that only ran a command, as with `dshd exec`, from hiding the one that a person means.
LATEST = {
    "latest": (),
    "latest-conversation": (_PROMPTED,),
    "latest-changes": (f"{_PROMPTED} OR {_CHANGED}",),
    "latest-running": ("status != 'idle'", _PROMPTED),
}

Row = tuple[str, int, str, str]  # session, seq, type, json


class LogFailure(DshdError):
    """The log could not be read or written, so nothing that depends on it may happen."""


class LogDamaged(LogFailure):
    """The file is not a sound database."""


class Database:
    """One connection, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with suppress(OSError):  # SQLite says it better
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        with self._explained():
            self._sql = sqlite3.connect(path, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._sql.close()
                raise

    def _prepare(self) -> None:
        (version,) = self._sql.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise LogFailure(
                f"{self._path} has format {version}, and this dshd knows only up to {FORMAT}.",
                "Upgrade dshd.",
            )
        if version == 0:
            self._sql.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._sql.execute("PRAGMA journal_mode = WAL")
        self._sql.execute("PRAGMA synchronous = FULL")
        self._sql.execute("PRAGMA fullfsync = ON")  # or macOS leaves it in the drive's cache
        # A short journal is soon written over in place, which syncs in half the time of growing.
        self._sql.execute("PRAGMA wal_autocheckpoint = 100")
        if version < FORMAT:
            with self._sql:
                self._sql.execute("BEGIN")
                self._make_tables(is_new=version == 0)

    def _make_tables(self, *, is_new: bool) -> None:
        """Events are stored alike in every format, so an older one needs only a new index."""
        query = "SELECT id FROM sessions ORDER BY rowid"
        sessions = [] if is_new else [*map(self._summed_up, self._column(query))]
        self._sql.execute(_EVENTS if is_new else "DROP TABLE sessions")
        self._sql.execute(_SESSIONS)
        self._sql.execute("CREATE INDEX sessions_by_project ON sessions (project, updated)")
        self._sql.execute(f"PRAGMA user_version = {FORMAT}")
        self._index(sessions)

    def _summed_up(self, session: str) -> SessionInfo:
        query = """SELECT json FROM events WHERE session = ?
                   AND type NOT IN ('assistant/chunk', 'tool/result') ORDER BY seq"""
        summary = Summary()
        try:
            for line in self._column(query, session):
                summary.apply(parse_event(line))
        except (ValueError, LookupError):  # whoever opens that session is told
            with suppress(ValueError):
                return self._select("id = ?", session)[0]
        return summary.describe(session)

    def close(self) -> None:
        self._sql.close()

    def verify(self) -> None:
        """Read every page, and raise `LogDamaged` if one is wrong."""
        with self._explained():
            (verdict,) = self._sql.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)

    def commit(self, rows: Iterable[Row], sessions: Iterable[SessionInfo]) -> None:
        with self._explained(), self._sql:
            self._sql.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
            self._index(sessions)

    def _index(self, sessions: Iterable[SessionInfo]) -> None:
        for info in sessions:
            place = info.id, to_json(info.project), info.parent, info.attempt_of, info.updated
            row = *place, info.status, rank(info), search_text(info), to_json(info)
            self._sql.execute("REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def lines(self, session: str, start: int, size: int) -> list[str]:
        """Events from `start` on, until they add up to `size` characters."""
        found = []
        query = "SELECT json FROM events WHERE session = ? AND seq >= ? ORDER BY seq"
        with self._explained():
            for (line,) in self._sql.execute(query, (session, start)):
                found.append(line)
                size -= len(line)
                if size <= 0:
                    break
        return found

    def last_steps(self, session: str, before: int, steps: int) -> list[str]:
        """The events of the last `steps` steps before seq `before`, or of fewer if they are large.

        No step is cut. Chunks are left out, except those of a reply that is still arriving.
        """
        query = "SELECT type, json FROM events WHERE session = ? AND seq < ? ORDER BY seq DESC"
        lines: list[str] = []
        characters, arriving = _TAIL_CHARACTERS, True
        with self._explained(), closing(self._sql.execute(query, (session, before))) as rows:
            for kind, line in rows:
                if kind in ("step/end", "turn/end") and (steps <= 0 or characters <= 0):
                    break
                if kind == "step/start":
                    steps -= 1
                if kind in ("assistant/message", "request/error"):
                    arriving = False
                if arriving or kind != "assistant/chunk":
                    lines.append(line)
                    characters -= len(line)
        return lines[::-1]

    def history(self, session: str) -> tuple[list[str], int]:
        """Every event but the chunks, and the number of events in all."""
        query = """SELECT CASE type WHEN 'assistant/chunk' THEN NULL ELSE json END
                   FROM events WHERE session = ? ORDER BY seq"""
        lines = self._column(query, session)
        return list(filter(None, lines)), len(lines)

    def events(self, session: str, *types: str) -> list[str]:
        """A session's events of these types, in which `*` stands for any text."""
        wanted = " OR ".join(["type GLOB ?"] * len(types))
        query = f"SELECT json FROM events WHERE session = ? AND ({wanted}) ORDER BY seq"
        return self._column(query, session, *types)

    def state_events(self, session: str) -> list[str]:
        """The events that bear on a session's state however old they are, oldest first."""
        query = """SELECT json FROM events WHERE session = ?1 AND (
                       type GLOB 'inbox/*'
                       OR type IN ('session/forked', 'workspace/barred')
                       OR type GLOB 'attempts/*' AND seq > (
                           SELECT max(seq) FROM events WHERE session = ?1 AND type = 'turn/start'
                           AND json_extract(json, '$.data.direct') IS NULL)
                       OR seq = (SELECT max(seq) FROM events
                                 WHERE session = ?1 AND type = 'tool/result'
                                 AND json_extract(json, '$.data.display.todos') IS NOT NULL)
                   ) ORDER BY seq"""
        return self._column(query, session)

    def recent_landings(self, project: str) -> list[tuple[str, str]]:
        """Each `workspace/landed` of a project's recent sessions, after its id, newest first."""
        query = f"""SELECT session, json FROM events
                    WHERE type = 'workspace/landed' AND session IN (
                        SELECT id FROM sessions WHERE project = ? AND {_CHANGED}
                        ORDER BY rowid DESC LIMIT {_RECENT_SESSIONS}
                    ) ORDER BY rowid DESC"""
        with self._explained():
            return self._sql.execute(query, [to_json(project)]).fetchall()

    def sessions(self, project: str | None, limit: int) -> list[SessionInfo]:
        """Newest first, without subtasks."""
        if project is None:
            return self._select("parent IS NULL", limit=limit)
        return self._select("parent IS NULL AND project = ?", to_json(project), limit=limit)

    def triage(self, project: str | None, words: Sequence[str], limit: int) -> list[SessionInfo]:
        """Those that have all the words, with what needs the user first.

        Only words find a test run. Attempts follow their session, beyond the limit. A session is
        also found by the id or status of one that works for it, and comes first if that one asks.
        """
        found_by_helpers = f"""
            SELECT {_OWNER}, word.value FROM sessions AS helper, json_each(?2) AS word
            WHERE {_OWNER} IS NOT NULL
            AND instr(helper.id || ' ' || replace(status, 'idle', ''), word.value)"""
        where = [
            "parent IS NULL",
            "(attempt_of IS NULL OR attempt_of NOT IN (SELECT id FROM sessions))",
            "?1 IN (project, 'null')",
            f"""NOT EXISTS (SELECT 1 FROM json_each(?2) WHERE NOT instr(words, value)
                            AND (sessions.id, value) NOT IN ({found_by_helpers}))""",
            f"(rank != {Rank.TEST_RUN} OR json_array_length(?2))",
        ]
        is_asking = f"id IN (SELECT {_OWNER} FROM sessions AS helper WHERE rank = {Rank.ASKS})"
        is_left = f"rank = {Rank.NEEDS_USER} AND updated < {pressing_since()}"
        sessions = self._select(
            " AND ".join(where),
            to_json(project),
            json.dumps([*map(folded, words)]),
            limit=limit,
            first_by=f"""CASE WHEN {is_asking} THEN {Rank.ASKS}
                              WHEN {is_left} THEN {Rank.OVER} ELSE rank END,""",
        )
        helpers = self._select(
            """coalesce(parent, attempt_of) IN (SELECT value FROM json_each(?))
               AND (parent IS NULL OR status != 'idle')""",
            json.dumps([info.id for info in sessions]),
        )
        return arranged(sessions, helpers)

    def projects(self) -> list[str]:
        """The projects in which a model has been given a task, the most recent first."""
        query = (
            f"SELECT project FROM sessions WHERE {_PROMPTED} GROUP BY 1 ORDER BY max(rowid) DESC"
        )
        return [*map(json.loads, self._column(query))]

    def begun_with(self, key: str) -> list[str]:
        """The recent sessions whose first input had this key."""
        query = f"""SELECT session FROM events WHERE seq = 1 AND session IN (
                        SELECT id FROM sessions ORDER BY rowid DESC LIMIT {_RECENT_SESSIONS}
                    ) AND json_extract(json, '$.data.key') = ?"""
        return self._column(query, key)

    def latest(self, project: str, name: str) -> SessionInfo | None:
        """The session that a key of `LATEST` stands for. Never a test run or an attempt."""
        where = """parent IS NULL AND attempt_of IS NULL AND project = ?
                   AND json_extract(json, '$.testsOnly') IS NULL"""
        for wanted in (*LATEST[name], _USED, "TRUE"):
            if found := self._select(f"{where} AND ({wanted})", to_json(project), limit=1):
                return found[0]
        return None

    def matching(self, prefix: str, limit: int) -> list[SessionInfo]:
        return self._select("id >= ?1 AND id < ?1 || '~'", prefix, limit=limit)

    def unfinished(self) -> list[SessionInfo]:
        return self._select("status != 'idle'")

    def _select(
        self, where: str, *values: str, limit: int = -1, first_by: str = ""
    ) -> list[SessionInfo]:
        """Newest first, by the order of writing: a clock can be set back."""
        query = f"""SELECT json FROM sessions WHERE {where}
                    ORDER BY {first_by} rowid DESC LIMIT {limit:d}"""
        lines = self._column(query, *values)
        return [as_of_now(SessionInfo.model_validate(json.loads(line))) for line in lines]

    def _column(self, query: str, *values: str) -> list[str]:
        """The rows of a query that selects one column."""
        with self._explained():
            return [value for (value,) in self._sql.execute(query, values)]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.IntegrityError) as error:
            raise LogFailure(
                f"The log at {self._path} cannot be used: {error}.",
                "Free some space on that disk, or check its permissions, then try again.",
            ) from error
        except sqlite3.DatabaseError as error:
            raise LogDamaged(
                f"The log at {self._path} is damaged: {error}.",
                "Run the command again: dshd restarts, and saves what can be saved.",
            ) from error
