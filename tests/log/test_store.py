import json
import sqlite3
import time
from contextlib import closing

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshd.log.database import FORMAT, Database, LogFailure
from dshd.log.sendable import sendable_call, sendable_text
from dshd.log.session import SessionLog
from dshd.log.store import Store
from dshd.wire.events.session import InboxQueued, SessionStart
from dshd.wire.messages import Call


async def test_events_come_back_exactly_and_only_once_they_are_synced(tmp_path):
    with closing(Store(tmp_path / "log.db")) as store:
        log = SessionLog(store, "s")
        log.append(SessionStart(project="/caf\udce9"))
        log.append(InboxQueued(lane="steer", text="\0\ud800\u2028é"), [0])
        assert await store.page("s", 0) == []
        await log.sync()
    with closing(Store(tmp_path / "log.db")) as store:
        assert (await SessionLog.open(store, "s")).recent == log.recent
        assert len(await store.read(lambda database: database.sessions("/caf\udce9", 9))) == 1


async def test_commits_are_fully_synced_to_a_write_ahead_log_with_a_version(tmp_path):
    with closing(Store(tmp_path / "log.db")) as store:
        pragmas = ("journal_mode", "synchronous", "user_version")
        found = [store._writer._sql.execute(f"PRAGMA {name}").fetchone()[0] for name in pragmas]
    assert found == ["wal", 2, FORMAT]


async def test_a_repair_that_is_cut_short_starts_again_and_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "log.db"
    with closing(Store(path)) as store:
        for name in ("early", "late"):
            log = SessionLog(store, name)
            log.append(SessionStart(project="/p"))
            log.append(InboxQueued(lane="steer", text=name * 20_000))
            await log.sync()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(b"late" * 1000) // 4096 * 4096)
        file.write(b"\xff" * 4096)

    def full_disk(*_):
        raise LogFailure("The disk is full.")

    monkeypatch.setattr(Database, "commit", full_disk)
    with pytest.raises(LogFailure, match="full"):
        Store(path)
    monkeypatch.undo()
    with closing(Store(path)) as store:
        assert store.set_aside
        assert (await SessionLog.open(store, "early")).length == 2


async def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(LogFailure, match="Upgrade dshd"):
        Store(tmp_path / "log.db")
    assert [path.name for path in tmp_path.iterdir()] == ["log.db"]


PIECES = ['{"a":', '"', "}", "\\", "\\u0000", "\\ud800", "\ud800", "\0", "NaN", "1e999", "[", "é"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["%s", '{"a": "%s"}']))
def test_any_arguments_become_a_json_object_of_valid_text(text, frame):
    sent = sendable_call(Call(id="c", name="n", arguments=frame % text))
    (value,) = json.loads(sent.arguments).values() or [""]
    assert b"\0" not in str(value).encode()
    assert sendable_call(sent) == sent


async def test_a_sync_does_not_fail_for_events_that_came_after_it(tmp_path, monkeypatch):
    def commit_once(rows, sessions):
        if rows[0][1] > 0:
            raise LogFailure("The disk is full.")
        time.sleep(0.05)

    with closing(Store(tmp_path / "log.db")) as store:
        monkeypatch.setattr(store._writer, "commit", commit_once)
        log = SessionLog(store, "s")
        log.append(SessionStart(project="/p"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(log.sync)
            tasks.start_soon(log.sync)
            await anyio.wait_all_tasks_blocked()
            log.append(InboxQueued(lane="steer", text="later"))
        with pytest.raises(LogFailure):
            await log.sync()


def test_sendable_text_joins_split_pairs_and_replaces_what_is_not_text():
    assert sendable_text("\ud83d" + "\ude00 \udc80\0é") == "😀 \ufffd\ufffdé"
