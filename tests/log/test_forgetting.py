"""The daemon frees old events at any moment, and nothing may notice."""

import subprocess
import sys

import anyio
import anyio.lowlevel

from dshd.agent.history.report import turn_report
from dshd.agent.history.tally import Tally
from dshd.llm.scripted import Reply
from dshd.log.session import SessionLog
from dshd.log.transcript import Transcript
from tests.support.harness import bash

LIST_LATE_VIEWS = """
import importlib, pkgutil, dshd, dshd.daemon.server
from dshd.log.view import View
early = set(View.__subclasses__())
for package in ("log", "workspace", "environment", "verify", "tools", "agent", "upkeep"):
    for module in pkgutil.walk_packages([f"{dshd.__path__[0]}/{package}"], f"dshd.{package}."):
        importlib.import_module(module.name)
print([*(set(View.__subclasses__()) - early), *(s for v in early for s in v.__subclasses__())])
"""


async def test_a_session_that_forgets_all_the_time_reads_as_one_that_has_its_whole_log(harness):
    async def keep_forgetting():
        while True:
            await log.forget()
            await anyio.lowlevel.checkpoint()

    log = harness.session.log
    harness.model.script = [Reply(calls=[bash("touch a")]), Reply("One."), Reply("Two.")]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_forgetting)
        reports = [await harness.run(), await harness.run()]
        tasks.cancel_scope.cancel()
    await log.forget()
    whole = await SessionLog.open(harness.sessions.services.store, log.id)

    assert not log.recent
    assert [(report.text, report.landed) for report in reports] == [("One.", ("a",)), ("Two.", ())]
    assert reports == [turn_report(each, turn) for turn, each in ((1, log), (2, whole))]
    assert log.view(Tally).stats() == whole.view(Tally).stats()
    assert log.view(Transcript).messages == whole.view(Transcript).messages
    fork = await harness.sessions.fork(harness.session, 1)
    assert turn_report(fork.log).text == "One."


def test_the_daemon_knows_every_view_from_its_start():
    assert subprocess.check_output([sys.executable, "-c", LIST_LATE_VIEWS], text=True) == "[]\n"
