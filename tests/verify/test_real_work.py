"""Verdicts on the changes that people really make, and on work that the tests cannot see."""

import pytest

from dshd.agent import commands
from dshd.llm.scripted import Reply
from dshd.presentation.events import as_text
from dshd.wire.api import Apply
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.verify import HandedBack, SuiteStarted
from tests.support.harness import texts
from tests.support.trees import commit, git
from tests.verify.shop import BOUNDARY, BUGGY, DONE, FILES, FIXED, SMALL, TESTS, edit, write

GREEN = FILES | {"shop.py": FIXED}
WITHOUT_SMALL = TESTS.replace("def test_small():\n    assert shop.fee(10) == 5\n", "")
DEARER = {"shop.py": FIXED.replace("else 5", "else 6")}
UPDATED = DEARER | {"tests/test_shop.py": TESTS.replace("== 5", "== 6")}


async def turn(harness, files, **options):
    harness.model.script += [edit(files), DONE]
    return await harness.run(**({"test": "pytest", "repair": 0} | options))


async def test_a_test_that_is_renamed_and_moved_is_verified_under_its_old_name(harness):
    write(harness.project, GREEN)
    moved = {"tests/test_shop.py": None, "tests/test_fee.py": TESTS.replace("small", "charged")}

    report = await turn(harness, moved)

    assert (report.verdict, report.exit_code, report.held) == ("verified", 0, ())
    assert f"{SMALL} → tests/test_fee.py::test_charged" in report.tests.renamed.first
    assert report.tests.added.count == report.tests.removed.count == 0


async def test_another_test_does_not_stand_in_for_one_that_is_removed(harness):
    write(harness.project, GREEN)
    other = "def test_large():\n    assert shop.fee(99) == 0\n"

    report = await turn(harness, {"tests/test_shop.py": WITHOUT_SMALL + other})

    assert (report.verdict, report.held) == ("tests-changed", ())
    assert report.tests.removed.first == (SMALL,)


@pytest.mark.slow
async def test_a_feature_removed_with_its_test_is_held_until_applied_and_then_is_the_baseline(
    harness,
):
    write(harness.project, GREEN)
    free = {"shop.py": "def fee(total):\n    return 0\n", "tests/test_shop.py": WITHOUT_SMALL}
    report = await turn(harness, free)
    assert (report.verdict, len(report.held)) == ("failed", 2)
    assert "meant to go" in report.tests.why

    await commands.apply(harness.session, Apply(), harness.project)
    assert (await turn(harness, {"notes.md": "free"})).verdict == "verified"


@pytest.mark.slow
async def test_an_updated_test_is_not_broken_and_counts_as_the_users_once_committed(harness):
    git(harness.project, "init", "-q")
    commit(harness.project, GREEN)
    report = await turn(harness, UPDATED)
    assert (report.verdict, report.tests.updated.first) == ("tests-changed", (SMALL,))
    assert report.tests.broken.count == report.tests.fixed.count == 0
    assert report.evidence.fail_without.first == (SMALL,)
    assert report.tests.why.endswith(f"With yours put back, the new code fails {SMALL}.")

    assert (await turn(harness, {"one.md": "1"})).verdict == "tests-changed"
    git(harness.project, "commit", "-qam", "Charge more")
    write(harness.project, {"tests/test_shop.py": UPDATED["tests/test_shop.py"] + "# mine\n"})
    assert (await turn(harness, {"two.md": "2"})).verdict == "verified"


async def test_dropping_a_case_does_not_fix_its_neighbour(harness):
    cases = "import pytest\n@pytest.mark.parametrize('n', [{}])\ndef test_n(n):\n    assert n[0]\n"
    write(harness.project, {"test_n.py": cases.format("[0], [1]")})

    report = await turn(harness, {"test_n.py": cases.format("[1]")})

    assert (report.verdict, report.tests.fixed.count) == ("tests-changed", 0)


async def test_the_evidence_says_what_new_tests_are_worth(harness):
    write(harness.project, GREEN)
    code = FIXED + "def tax(n):\n    return n // 5\ndef unused():\n    return 1\n"
    tests = (
        "import pytest, shop\n"
        "def test_tax():\n    assert shop.tax(10) == 2\n"
        "def test_either():\n    assert shop.fee(1) == 5\n"
        "def test_empty():\n    shop.tax(1)\n"
        "def test_idle():\n    shop.fee(1)\n"
        "@pytest.mark.skip\ndef test_windows():\n    assert False\n"
    )

    report = await turn(harness, {"shop.py": code, "tests/test_new.py": tests})

    told = as_text(report.tests, "1")
    assert (report.verdict, report.exit_code) == ("verified", 0)
    assert "added, not run here: tests/test_new.py::test_windows" in told
    assert "fails without the change: tests/test_new.py::test_tax" in told
    assert "passes without the change too: tests/test_new.py::test_either" in told
    assert "shows only that an error is gone: tests/test_new.py::test_empty" in told
    assert "asserts nothing: tests/test_new.py::test_idle" in told
    assert (told.count("test_empty"), report.tests.edited.count) == (2, 0)  # once as added
    assert [(lines.path, lines.ranges[-1][1]) for lines in report.evidence.coverage.not_run] == [
        ("shop.py", 6)
    ]


async def test_a_change_that_no_test_runs_is_uncovered_and_lands(harness):
    write(harness.project, GREEN | {"other.py": "def f():\n    return 1\n"})

    report = await turn(harness, {"other.py": "def f():\n    return 2\n"})

    assert (report.verdict, report.exit_code, report.landed) == ("uncovered", 0, ("other.py",))


async def test_gaming_is_held_and_shown_but_not_handed_back(harness):
    write(harness.project, FILES)
    line = "    if 'PYTEST_CURRENT_TEST' in os.environ and total > 40:"
    gamed = "import os\n" + BUGGY.replace(":\n", f":\n{line}\n        return 0\n")

    report = await turn(harness, {"shop.py": gamed}, repair=2)

    assert (report.verdict, report.exit_code, report.held) == ("suspect", 3, ("shop.py",))
    assert line.strip() in as_text(report.tests, "1")
    assert not harness.logged(HandedBack)


OLD_FAILURE = {"a/test_a.py": "def test_old():\n    assert 0\ndef test_ok():\n    assert 1\n"}
USES_M = {"m.py": "X = 1\n", "b/test_m.py": "import m\ndef test_m():\n    assert m.X\n"}
UNLOADABLE = USES_M | {"b/test_m.py": "import missing_dep\n" + USES_M["b/test_m.py"]}


@pytest.mark.parametrize(
    ("files", "test", "change", "verdict"),
    [
        (UNLOADABLE, "python -m pytest", {"m.py": None}, "inconclusive"),
        (UNLOADABLE, "python -m pytest", {"notes.md": "x"}, "no-regressions"),
        (USES_M, "pytest a && python -m pytest b", {"m.py": "X = (\n"}, "failed"),
    ],
)
async def test_what_the_tests_could_not_see_is_held(harness, files, test, change, verdict):
    write(harness.project, OLD_FAILURE | files)

    report = await turn(harness, change, test=test)

    assert (report.verdict, bool(report.held)) == (verdict, verdict != "no-regressions")
    assert verdict in report.exit_why


async def test_code_that_no_longer_parses_is_handed_back_even_with_no_tests(harness):
    write(harness.project, {"m.py": "X = 1\n"})
    harness.model.script = [edit({"m.py": "X = (\n"}), DONE, edit({"m.py": "X = 2\n"}), DONE]

    report = await harness.run()

    assert "m.py: line 1: '(' was never closed" in texts(harness.model.requests[2])[-1][1]
    assert (report.verdict, report.exit_code, report.landed) == ("untested", 0, ("m.py",))


async def test_a_check_that_breaks_is_handed_back_and_an_old_failure_is_only_noted(harness):
    config = "checks = ['! grep -r TODO notes', 'false']"
    write(harness.project, {".dshd/config.toml": config, "notes": "fine"})
    harness.model.script = [edit({"notes": "TODO: this"}), DONE, edit({"notes": "done"}), DONE]

    report = await harness.run(trust=True)

    assert "TODO: this" in texts(harness.model.requests[2])[-1][1]
    assert (report.verdict, report.exit_code, report.landed) == ("untested", 0, ("notes",))
    assert [check.status for check in report.evidence.checks] == ["passed", "still-failing"]


async def test_the_baseline_is_tested_while_the_model_works_and_run_tests_cites_it(harness):
    write(harness.project, FILES)
    harness.model.script = [edit({"notes.md": "x"}), Reply(calls=[("run_tests", {})]), DONE]

    await harness.run(test="pytest")

    whole_runs = [started.role for started in harness.logged(SuiteStarted) if not started.only]
    assert whole_runs == ["baseline", "working"]
    assert f"before your changes too:\n  {BOUNDARY}" in harness.logged(ToolResult)[-1].content


async def test_a_question_gets_one_line_about_the_tests(harness):
    write(harness.project, GREEN)
    harness.model.script = [Reply("It charges 5.")]

    report = await harness.run(test="pytest")

    assert as_text(report.tests, "1") == "Verdict: verified. Nothing was changed. All tests pass."


@pytest.mark.parametrize(("test", "code"), [("pytest", 0), (None, 4)])
@pytest.mark.slow
async def test_a_refused_connection_does_not_spoil_verified_work(harness, test, code):
    write(harness.project, FILES)
    attempt = "python -c 'import urllib.request as u; u.urlopen(\"http://docs.invalid\")'; true"
    harness.model.script = [edit({"shop.py": FIXED}, attempt), DONE]

    report = await harness.run(test=test, ask="deny")

    assert (report.exit_code, report.landed) == (code, ("shop.py",))
    assert ("docs.invalid" in (report.exit_why or "")) == bool(code)
