"""What each release stored must open in this one. Never edit a recording to make these pass."""

import json
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dshd.agent.history.audit import audit
from dshd.agent.history.report import turn_report
from dshd.llm.scripted import Reply
from dshd.log.session import SessionLog
from dshd.log.store import Store

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/log.sql"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.fixture
def recorder(pytestconfig):
    return runpy.run_path(pytestconfig.rootpath / "scripts/record_release.py")


@each_release
def test_no_stored_field_or_word_is_gone_and_none_is_newly_required(release, recorder):
    now = recorder["shapes"]()
    then = json.loads((release / "shapes.json").read_text())
    types = {name.rpartition(".")[0] for name in then}

    assert then.keys() <= now.keys()
    for name, (required, *words) in now.items():
        if name.rpartition(".")[0] in types:
            was_required, *old_words = then.get(name, [False])
            assert was_required or not required, name
            assert not words or set(old_words) <= set(words), name


@each_release
async def test_its_log_opens_and_every_request_is_rebuilt_byte_for_byte(release, tmp_path):
    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        database.executescript((release / "log.sql").read_text())
    with closing(Store(tmp_path / "log.db")) as store:
        (info,) = await store.read(lambda database: database.sessions(None, -1))
        assert (await audit(store, info.id, {})).violations == ()
        log = await SessionLog.open(store, info.id)
        await log.forget()  # which has every view read it
    assert [turn_report(log, turn).landed for turn in (1, 2, 3)] == [("notes",)] * 3


@each_release
def test_work_goes_on_with_its_snapshots_grants_trust_and_config(
    release, recorder, own_dshd, model, tmp_path
):
    recorded = json.loads((release / "home.json").read_text())
    files = recorder["moved"](recorded, recorder["EXAMPLE"], tmp_path)
    with closing(sqlite3.connect(tmp_path / "home/log.db")) as database:
        database.executescript(files.pop("log.sql"))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode("latin-1"))
    dshd, project = own_dshd, tmp_path / "project"
    dshd.project = project

    assert {"+first", "+second"} <= set(dshd("diff").stdout.splitlines())
    dshd("undo")
    assert not (project / "landed").exists()
    dshd("apply", "held", "landed")
    assert (dshd.read("landed"), dshd.read("held")) == ("first\n", "second\n")

    model.script = [Reply(calls=[("bash", {"command": "uname && cat landed held >both"})])]
    assert dshd.json("run", "-c", "--apply", "auto", "Join them.")["verdict"] == "exit-ok"
    assert dshd.read("both") == "first\nsecond\n"
    model.script = lambda number, _: Reply(calls=[("bash", {"command": f"echo {number}"})])
    assert dshd.json("run", "Never stop.", code=5)["steps"] == 7
