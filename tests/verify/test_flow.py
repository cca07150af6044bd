"""When tests run, and what a verdict does to the turn."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from dshd.agent import commands
from dshd.agent.extensions.plugins import Plugin
from dshd.agent.history.report import turn_report
from dshd.agent.model.loops import until_model_stops
from dshd.llm.scripted import Reply
from dshd.presentation.events import as_text
from dshd.testing import open_harness
from dshd.tools.toolbox import Toolbox
from dshd.wire.api import Apply
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.verify import HandedBack, Judged, SuiteFinished, SuiteStarted
from tests.support.harness import texts
from tests.verify.shop import BOUNDARY, BROKEN, DONE, FILES, FIXED, SMALL, edit, write

CHECK = "grep -q good state"  # much quicker than pytest, where no report is needed
GOOD, BAD = edit({"state": "good again"}), edit({"state": "bad"})


def configure(harness, text):
    write(harness.project, {".dshd/config.toml": text, "state": "good"})


def roles(harness):
    return [started.role for started in harness.logged(SuiteStarted)]


async def test_failures_go_back_to_the_model_and_its_own_run_is_not_repeated(harness):
    write(harness.project, FILES)
    run_tests = Reply(calls=[("run_tests", {}), ("run_tests", {})])
    harness.model.script = [
        edit({"shop.py": BROKEN}),
        DONE,
        edit({"shop.py": FIXED}),
        run_tests,
        DONE,
    ]

    report = await harness.run(test="pytest")

    told = texts(harness.model.requests[2])[-1][1]
    assert f"FAILED {SMALL}\n  assert 0 == 5" in told
    assert harness.logged(ToolResult)[-1].content == "0 failed, 2 passed, 0 skipped. Exit code 0."
    assert (report.verdict, report.landed) == ("verified", ("shop.py",))
    assert report.tests.fixed.first == (BOUNDARY,)
    assert roles(harness) == ["baseline", "final", "final", "working", "varied"]
    assert [started.only for started in harness.logged(SuiteStarted)] == [None, None, 1, None, 1]
    told = [as_text(judged, "1").partition("\n")[0] for judged in harness.logged(Judged)]
    assert told == ["Tests fail that did not fail before.", "Verdict: verified. All tests pass."]


@pytest.mark.parametrize(
    ("options", "states", "repairs"),
    [({}, "abcd", 2), ({}, "aaaa", 1), ({"max_steps": 2}, "ab", 0)],
)
@pytest.mark.slow
async def test_repair_stops_at_its_limit_the_budget_or_no_progress_and_the_work_is_held(
    harness, options, states, repairs
):
    configure(harness, f"test = '{CHECK}'")
    harness.model.script = [reply for state in states for reply in (edit({"state": state}), DONE)]

    report = await harness.run(trust=True, **options)

    assert len(harness.logged(HandedBack)) == repairs == len(harness.model.requests) / 2 - 1
    assert (report.reason, report.verdict, report.exit_code) == ("completed", "failed", 3)
    assert (report.held, (harness.project / "state").read_text()) == (("state",), "good")


class Bare(Plugin):
    loops = {"bare": lambda turn: until_model_stops(turn, Toolbox(turn.tools))}


async def test_a_plugins_loop_is_repaired_and_its_subtask_is_not(tmp_path, base_image):
    async with open_harness(tmp_path, {"bare": Bare()}) as harness:
        write(harness.project, {"state": "good"})
        subtask = Reply(calls=[("task", {"prompt": "Go."})])
        harness.model.script = [subtask, BAD, DONE, DONE, GOOD, DONE]

        report = await harness.run(test=CHECK, loop="bare")

        assert "cannot land" in texts(harness.model.requests[4])[-1][1]
        assert (report.verdict, report.exit_code, report.steps) == ("exit-ok", 0, 6)


async def test_a_repair_does_not_ask_for_the_plan_again(harness):
    write(harness.project, {"state": "good"})
    harness.model.script = [Reply("The plan."), BAD, DONE, GOOD, DONE]

    await harness.send("Do it.", test=CHECK, loop="plan", ask="wait")
    await harness.answer(approve=True)

    assert (await harness.idle()).landed == ("state",)


async def test_a_claim_of_success_with_no_change_is_tested_too(harness):
    write(harness.project, FILES | {".dshd/config.toml": "test = 'pytest'"})
    harness.model.script = [Reply("All fixed.")]

    report = await harness.run(trust=True)

    assert (report.verdict, report.exit_code) == ("no-regressions", 3)


async def test_a_timeout_is_inconclusive_and_is_not_remembered(harness):
    configure(harness, "test = 'sleep 60'\ntest_timeout = 0.1")
    harness.model.script = [GOOD, DONE, DONE]

    first = await harness.run(trust=True, apply="verified")
    await harness.run(trust=True, apply="verified")

    assert (first.verdict, first.exit_code, first.held) == ("inconclusive", 3, ("state",))
    assert "test_timeout" in first.tests.why
    assert roles(harness).count("final") == 2


async def test_cancelling_stops_the_tests_and_holds_the_work(harness):
    harness.model.script = [GOOD, DONE]
    await harness.send("Do it.", test="sleep 600")
    await harness.until(lambda: "final" in roles(harness))

    harness.session.cancel()

    report = await harness.idle()
    assert (report.reason, report.verdict, report.held) == ("aborted", "untested", ("state",))
    assert not harness.logged(SuiteFinished)


async def test_a_call_of_run_tests_can_be_cancelled_alone(harness):
    harness.model.script = [
        GOOD,
        Reply(calls=[("run_tests", {})], call_ids=["slow"]),
        Reply(status=400),
    ]
    await harness.send("Do it.", test="sleep 600")
    await harness.until(lambda: "working" in roles(harness))

    harness.session.cancel_call("slow")

    await harness.idle()
    assert harness.logged(ToolResult)[-1].content == "The tests were stopped."


@pytest.mark.parametrize(("apply", "lands"), [("auto", True), ("verified", False)])
async def test_an_edit_on_the_host_while_tests_run_makes_the_verdict_stale(harness, apply, lands):
    write(harness.project, FILES)
    harness.model.script = [edit({"shop.py": FIXED}), DONE]
    await harness.send("Do it.", test="pytest", apply=apply)
    await harness.until(lambda: "final" in roles(harness))

    write(harness.project, {"notes.md": "mine"})

    report = await harness.idle()
    assert (report.verdict, report.exit_code, bool(report.landed)) == ("stale", 3, lands)
    assert "What was tested was verified" in report.tests.why


async def test_applying_part_of_the_work_is_stale_until_the_rest_follows(harness):
    write(harness.project, {"state": "good"})
    harness.model.script = [edit({"state": "good again", "other": "x"}), DONE]
    assert (await harness.run(test=CHECK, apply="never")).verdict == "exit-ok"

    for paths, verdict in [(("other",), "stale"), ((), "exit-ok")]:
        applied = await commands.apply(harness.session, Apply(paths=paths), harness.project)

        report = turn_report(harness.session.log)
        assert applied.tests.verdict == report.verdict == verdict


async def test_a_test_that_passes_on_its_second_run_is_named_flaky(harness):
    statuses = [500, 200, 200, 200]

    class Moody(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Moody) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        place = f"localhost:{server.server_port}"
        test = f"from urllib.request import *\ndef test_up():\n    urlopen('http://{place}')\n"
        write(harness.project, {"test_up.py": test})
        harness.model.script = [GOOD, DONE]
        report = await harness.run(test="pytest", allow_net=(place,))
        server.shutdown()

    assert (report.verdict, report.tests.flaky.first) == ("verified", ("test_up.py::test_up",))


@pytest.mark.parametrize("is_new", [True, False])
async def test_a_test_that_fails_only_under_the_tracers_does_not_count(harness, is_new):
    # It stands for a test with a time limit, which measuring makes it miss.
    hasty = {"test_hasty.py": "import os\ndef test_it():\n    assert not os.getenv('DSHD_TRACE')\n"}
    write(harness.project, FILES | ({} if is_new else hasty))
    harness.model.script = [edit({"shop.py": FIXED} | (hasty if is_new else {})), DONE]

    report = await harness.run(test="pytest")

    assert (report.verdict, report.tests.flaky.first) == ("verified", ("test_hasty.py::test_it",))
    assert report.tests.evidence.fail_without.first == (BOUNDARY,)
    assert [lines.path for lines in report.tests.evidence.coverage.ran] == ["shop.py"]
