"""Reading tasks, making projects of them, and grading, with no daemon."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from dshd.evaluation.grading import grade, grade_of
from dshd.evaluation.projects import TaskProjects
from dshd.evaluation.suite import read_suite
from dshd.wire.api import TurnReport
from dshd.wire.errors import UsageError
from dshd.wire.events import Event
from dshd.wire.events.verify import Judged, SuiteFinished, SuiteRun
from dshd.wire.options import Options


@pytest.fixture
def folder(tmp_path):
    for name in ("prompt.md", "tree/code.py", "tree/.git/answer", "hidden/tests/test_it.py"):
        (file := tmp_path / "suite/task" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    return tmp_path / "suite/task"


def task_in(folder):
    [task] = read_suite(folder.parent)
    return task


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompt_is_read_as_it_was_saved(folder, encoding):
    (folder / "prompt.md").write_bytes("Mend\r\ncafé\r\n".encode(encoding))
    assert task_in(folder).prompt == "Mend\ncafé"


def test_a_prompt_is_never_garbled_and_a_task_is_no_suite(folder):
    (folder / "prompt.md").write_bytes("café".encode("latin-1"))
    with pytest.raises(UsageError, match="not UTF-8"):
        task_in(folder)
    with pytest.raises(UsageError, match="is a task"):
        read_suite(folder)


def test_a_fingerprint_follows_only_what_a_run_gets(folder):
    first = task_in(folder).fingerprint
    (folder / "tree/.git/answer").write_text("Other history.")
    (folder / "notes.md").write_text("For people.")
    assert task_in(folder).fingerprint == first
    (folder / "tree/code.py").chmod(0o755)
    assert task_in(folder).fingerprint != first


def test_runs_share_the_projects_and_no_link_leads_a_hidden_file_outside(folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (folder / "tree/tests").symlink_to(outside)
    (folder / "tree/conftest.py").symlink_to(outside / "file")
    (folder / "hidden/conftest.py").write_text("hidden")
    projects = TaskProjects(task_in(folder), tmp_path / "out", runs=2)
    with projects.for_one_run():
        assert (projects.for_agent / "tests").is_symlink()
        assert not (projects.for_agent / ".git/answer").exists()
        assert (projects.for_judging / "tests/test_it.py").exists()
        (projects.for_agent / "mark").touch()
    with projects.for_one_run():
        assert (projects.for_agent / "mark").exists()
    assert not projects.for_agent.exists()
    assert list(outside.iterdir()) == []


def turn(verdict=None, reason="completed", **run):
    finished = SuiteFinished(role="final", tree="b", command="", cached=False, run=SuiteRun(**run))
    judged = verdict and Judged(verdict=verdict, why="", baseline="a", tree="b")
    return [
        Event(1, 1, finished, ()),
        TurnReport.model_construct(reason=reason, message=None, tests=judged),
    ]


def test_judging_that_is_cut_short_is_no_failure():
    assert grade_of(turn(reason="aborted")).outcome == "cancelled"
    assert grade_of(turn()[:1]).outcome == "interrupted"


NO_SANDBOX = turn("inconclusive", problem="The quota is full.")


@pytest.mark.parametrize(
    ("turns", "without_changes", "outcome"),
    [
        ([NO_SANDBOX], "The quota is full.", "error"),
        ([NO_SANDBOX, turn("verified")], None, "pass"),
        ([turn("inconclusive", problem="`setup` failed.")] * 4, None, "fail"),
        ([turn("inconclusive", problem="It timed out.", exit_code=143)], "It timed out.", "fail"),
    ],
)
def test_tests_that_do_not_run_count_only_if_the_diff_is_why(turns, without_changes, outcome):
    client = SimpleNamespace(
        call_tool=lambda *_, **__: turns.pop(0),
        test=lambda *_, **__: SimpleNamespace(run=SuiteRun(problem=without_changes)),
    )
    assert grade(client, nullcontext, "true", Options()).outcome == outcome
    assert turns == []
