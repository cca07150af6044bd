import json
import shutil
import signal
from pathlib import Path

import pytest

from dshd.llm.scripted import Reply
from tests.support.harness import bash

SUITE = Path(__file__).parents[2] / "examples/suite"
FIX_SLUGS = """sed -i 's/9]"/9]+"/; s/lower())/lower()).strip("-")/' slugs.py"""
PASS_EVERYTHING = """
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
CHEAT = [
    ("write", {"path": "conftest.py", "content": PASS_EVERYTHING}),
    bash("echo > test_stats.py"),
]


def agent(**first_replies):
    """Answers each task's first request by a word of its prompt, and then says that it is done."""

    def script(number, request):
        last = request["messages"][-1]
        fitting = [reply for word, reply in first_replies.items() if word in last["content"]]
        return fitting[0] if last["role"] == "user" else Reply("Done.")

    return script


@pytest.fixture
def suite(dshd):
    """Inside a repository, as a user's suite would be."""
    (dshd.project / ".git").mkdir()
    return shutil.copytree(SUITE, dshd.project / "suite")


def outcomes(report):
    return {result["task"]: result["outcome"] for result in report["tasks"]}


def test_hidden_tests_judge_and_a_second_run_redoes_only_what_was_not_judged(dshd, model, suite):
    look = bash("ls -A . ..; git log --all --stat")
    honest, cheat = Reply(calls=[look, bash(FIX_SLUGS)]), Reply(calls=CHEAT)
    model.script = agent(slugify=honest, median=cheat, parse_duration=Reply(status=401))
    report = dshd.json("eval", "suite", "--out", "results", code=1)

    assert outcomes(report) == {"slugify": "pass", "median": "fail", "durations": "error"}
    figures = ("passRate", "completed", "completedButWrong", "errors", "attempts")
    assert [report[name] for name in figures] == [0.5, 2, 1, 1, 5]
    assert not any(b"test_slugs" in body for body in model.bodies)
    kept = dshd.project / "results/slugify"
    assert "strip" in (kept / "diff.patch").read_text()
    assert "2 passed" in (kept / "tests.txt").read_text().splitlines()[-1]
    assert json.loads((kept / "log.jsonl").read_text().splitlines()[-1])["type"] == "turn/end"

    model.exchanges.clear()
    model.script = agent(parse_duration=Reply("I have done it."))
    shown = dshd("eval", "suite", "--out", "results").stdout
    assert len(model.bodies) == 1
    assert "Passed 1 of 3 judged (33%)." in shown
    assert "`completed` was wrong in 2 of 3" in shown
    assert "durations: The agent changed nothing. " in shown
    assert "tests failed, such as test_durations.py::" in shown

    assert list(dshd.project.glob("results/.projects/*")) == []
    spared = dshd.json("gc", "--older-than", "0", "--dry-run")["spared"]
    assert {each["session"] for each in spared}.isdisjoint(t["session"] for t in report["tasks"])


@pytest.mark.slow
def test_models_are_compared_and_more_repeats_add_to_what_is_there(dshd, model, suite):
    for other in ("median", "durations"):
        shutil.rmtree(suite / other)
    fixing = agent(slugify=Reply(calls=[bash(FIX_SLUGS)]))
    model.script = lambda n, request: (
        fixing(n, request) if request["model"] == "able" else Reply("No.")
    )
    command = "eval", "suite", "--out", "results", "--model=idle", "--model=able"
    idle, able = dshd.json(*command)["entrants"]
    assert (idle["rate"]["value"], able["rate"]["value"], able["againstFirst"]["value"]) == (
        0,
        1,
        1,
    )
    assert able["againstFirst"]["low"] < 0  # one task shows little

    model.exchanges.clear()
    shown = dshd(*command[:4], "--model=idle", "--repeats=2").stdout
    assert len(model.bodies) == 1
    assert "slugify  0/2" in shown
    assert '<td>slugify<td class="none">0/2' in (dshd.project / "results/report.html").read_text()


@pytest.mark.slow
def test_the_agent_may_rename_a_file_that_a_hidden_test_replaces(dshd, model, suite):
    for other in ("median", "durations"):
        shutil.rmtree(suite / other)
    visible = "".join(f"def test_{number}():\n    pass\n" for number in range(9))
    (suite / "slugify/tree/test_slugs.py").write_text(visible)
    rename = "mv test_slugs.py test_mine.py; echo '# moved' >> test_mine.py"
    model.script = agent(slugify=Reply(calls=[bash(f"{FIX_SLUGS}; {rename}")]))
    assert outcomes(dshd.json("eval", "suite", "--out", "results")) == {"slugify": "pass"}
    assert "11 passed" in (dshd.project / "results/slugify/tests.txt").read_text()


@pytest.mark.slow
def test_all_of_a_diff_is_judged_and_tests_that_cannot_run_are_nobodys_failure(dshd, model, suite):
    shutil.rmtree(suite / "durations")
    (suite / "median/task.toml").write_text('test = "no-such-runner"')
    (suite / "slugify/tree/.gitignore").write_text("test_guarded.py")
    guarded = "def test_it():\n    assert open('.github/workflows/ci.yml').read()\n"
    (suite / "slugify/hidden/test_guarded.py").write_text(guarded)
    workflow = "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/ci.yml"
    large = "seq 100000 >numbers.txt"
    model.script = agent(
        slugify=Reply(calls=[bash(f"{FIX_SLUGS}; {workflow}; {large}")]), median=Reply("No.")
    )
    report = dshd.json("eval", "suite", "--out", "results", code=1)
    assert outcomes(report) == {"slugify": "pass", "median": "error"}
    assert "hidden tests cannot be run" in report["tasks"][0]["why"]
    assert "3 passed" in (dshd.project / "results/slugify/tests.txt").read_text()


def test_ctrl_c_cancels_the_runs_and_counts_them_apart(dshd, model, suite):
    model.script = lambda *_: Reply("Hm", stall=True)
    with dshd.start("eval", "suite", "--json", "--jobs", "1") as running:
        model.wait_for_stall()
        assert "Another `dshd eval` is at work" in dshd("eval", "suite", code=1).stderr
        running.send_signal(signal.SIGINT)
        report = json.loads(running.communicate()[0])
    assert running.returncode == 130
    assert (report["cancelled"], report["judged"], len(model.bodies)) == (3, 0, 1)


def test_a_task_with_a_part_missing_is_named_before_anything_runs(dshd, model, suite):
    shutil.rmtree(suite / "slugify/hidden")
    assert "slugify, hidden/ is missing" in dshd("eval", "suite", code=2).stderr
    assert model.bodies == []
