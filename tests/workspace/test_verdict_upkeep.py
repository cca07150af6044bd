"""What `commit`, `undo` and `discard` do to a verdict."""

import pytest

from dshd.agent import commands
from dshd.agent.history.report import turn_report
from dshd.llm.scripted import Reply
from dshd.wire.api import CommitMade
from tests.support.harness import bash
from tests.support.trees import git, repository, write


@pytest.fixture
def project(harness):
    harness.model.script = [Reply(calls=[bash("echo 2 | tee a >b")]), Reply("Done.")]
    return repository(harness.project, {"a": "1\n", "b": "1\n", "notes": "1\n"})


async def test_a_commit_of_all_the_work_keeps_the_verdict_beside_the_users_edits(harness, project):
    async def commit(*paths):
        parent = git(project, "rev-parse", "HEAD")
        git(project, "commit", "-qm", "More", *paths)
        made = CommitMade(parent=parent, commit=git(project, "rev-parse", "HEAD"))
        await commands.follow_commit(harness.session, made)
        tests = turn_report(harness.session.log).tests
        return tests.verdict, tests.why.endswith("that the commit lacks, to: notes.")

    write(project, {"notes": "mine\n"})
    await harness.run(test="true")

    assert await commit("a") == ("stale", False)
    assert await commit("b") == ("exit-ok", True)
    assert await commit("notes") == ("exit-ok", False)
    write(project, {"notes": "untested\n", "a": "3\n"})
    assert await commit("a") == ("stale", False)


@pytest.mark.parametrize(("drop", "apply"), [(commands.undo, "auto"), (commands.discard, "never")])
async def test_work_that_is_dropped_whole_by_name_is_not_stale(harness, project, drop, apply):
    await harness.run(test="true", apply=apply)

    dropped = await drop(harness.session, ["a", "b"], project)

    assert (len(dropped.changes), dropped.tests) == (2, None)
    assert turn_report(harness.session.log).verdict == "exit-ok"
