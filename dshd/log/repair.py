"""Sets a damaged database aside, and copies all that can still be read into a new one."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from dshd.log.database import Database, LogDamaged, Row
from dshd.log.summary import Summary
from dshd.wire.events import parse_event

_BATCH = 2000


def repair(path: Path) -> Path | None:
    """If the database is damaged, replace it, and give the name that it is kept under."""
    if not path.exists() or _was_closed_as_it_is(path) or _is_sound(path):
        _seal_file(path).unlink(missing_ok=True)
        return None
    kept = path.with_name(f"log.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{path.stat().st_ino}.db")
    # Beside it, or a copy that a full disk or a crash cut short would pass for the whole log.
    draft = path.with_suffix(".new")
    for file in _files_of(draft):
        file.unlink(missing_ok=True)
    with closing(Database(draft)) as database:
        _copy(_readable_rows(path), database)
    _rename(path, kept)
    _rename(draft, path)
    return kept


def _files_of(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in ("-shm", "-wal", "")]


def _rename(database: Path, name: Path) -> None:
    for old, new in zip(_files_of(database), _files_of(name), strict=True):
        with suppress(FileNotFoundError):
            old.rename(new)


def seal(path: Path) -> None:
    """Note a clean close, which spares the next start a check of the whole file."""
    with suppress(OSError):
        _seal_file(path).write_text(_stamp(path))


def _seal_file(path: Path) -> Path:
    return path.with_suffix(".closed")


def _stamp(path: Path) -> str:
    found = path.stat()
    return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"


def _was_closed_as_it_is(path: Path) -> bool:
    return _seal_file(path).exists() and _seal_file(path).read_bytes() == _stamp(path).encode()


def _is_sound(path: Path) -> bool:
    try:
        with closing(Database(path)) as database:
            database.verify()
    except LogDamaged:
        return False
    return True


def _readable_rows(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each event's session and JSON, in the order written, stepping over what cannot be read."""
    query = "SELECT rowid, session, CAST(json AS BLOB) FROM events WHERE rowid > ? ORDER BY rowid"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as damaged:
        position = failures = 0
        while position < 2**48:
            try:
                for row_id, session, line in damaged.execute(query, (position,)):
                    position, failures = max(position, row_id), 0
                    yield str(session), line
                return
            except sqlite3.DatabaseError:
                failures += 1
                position += 2 ** (failures // 100)  # row by row at first, then in strides


def _copy(rows: Iterator[tuple[str, bytes]], database: Database) -> None:
    """Copy each session up to its first lost event, since a log may have no gaps."""
    lengths: dict[str, int] = defaultdict(int)
    summaries: dict[str, Summary] = {}
    batch: list[Row] = []
    for session, line in rows:
        with suppress(ValueError, LookupError, TypeError):
            event = parse_event(line)
            if event.seq == lengths[session] and session.isalnum():
                lengths[session] += 1
                summaries[session] = summaries.pop(session, Summary())  # the latest last
                summaries[session].apply(event)
                batch.append((session, event.seq, event.type, event.to_json()))
        if len(batch) >= _BATCH:
            database.commit(batch, ())
            batch = []
    database.commit(batch, [summary.describe(session) for session, summary in summaries.items()])
