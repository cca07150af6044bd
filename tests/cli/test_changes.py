import subprocess

import pytest

from dshd.llm.scripted import Reply
from tests.support.harness import bash

POEM = "one\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\n"


def git(dshd, *arguments, **more):
    command = ["git", "-c", "user.name=u", "-c", "user.email=u@example.com", *arguments]
    return subprocess.check_output(command, cwd=dshd.project, **more).decode()


@pytest.fixture
def repo(dshd):
    dshd.write({"poem": POEM, "old": "old\n", "dos.txt": b"a\r\nb\r\n"})
    git(dshd, "init", "-qb", "main")
    git(dshd, "config", "user.name", "u")
    git(dshd, "config", "user.email", "u@example.com")
    git(dshd, "add", "-A")
    git(dshd, "commit", "-qm", "first")
    return dshd


def hold(dshd, line):
    dshd("exec", "--apply", "never", "--", line)
    return dshd.client.session("latest").id


def test_git_applies_the_patch_of_any_kind_of_change(repo):
    hold(
        repo,
        r"""rm old; chmod +x poem; printf 'a\r\nc' >dos.txt; printf '\0\377' >'b ü.bin'
        ln -s poem link; touch empty""",
    )
    assert git(repo, "status", "--short") == ""
    assert "6 files changed" in repo("diff", "--stat").stdout

    git(repo, "apply", input=repo("diff", text=False).stdout, stderr=subprocess.DEVNULL)
    assert (repo.project / "b ü.bin").read_bytes() == b"\0\xff"
    assert (repo.project / "dos.txt").read_bytes() == b"a\r\nc"
    assert (repo.read("link"), repo.read("empty")) == (POEM, "")
    assert (repo.project / "poem").stat().st_mode & 0o100
    assert not (repo.project / "old").exists()


def test_a_branch_gets_the_work_and_the_files_stay_until_some_are_named(repo):
    hold(repo, "echo new >new; rm old")
    repo("apply", "--branch", "topic")
    assert git(repo, "diff", "--name-status", "main", "topic") == "A\tnew\nD\told\n"
    assert git(repo, "status", "--short", "--branch") == "## main\n"
    assert "topic" in repo("apply", "--branch", "topic", code=None).stderr

    repo("apply", "new")
    assert git(repo, "status", "--short") == "?? new\n"
    assert repo("diff", "--held", "--stat").stdout.startswith("D old")


def test_two_sessions_land_in_one_file_and_the_first_is_undone_around_later_edits(repo):
    first, second = hold(repo, "sed -i s/one/1/ poem"), hold(repo, "sed -i s/nine/9/ poem")
    with repo.start("apply", "-s", first) as one, repo.start("apply", "-s", second) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert repo.read("poem") == POEM.replace("one", "1").replace("nine", "9")

    repo.write({"poem": repo.read("poem").replace("five", "5")})
    repo("undo", first)
    assert repo.read("poem") == POEM.replace("five", "5").replace("nine", "9")
    assert "nothing" in repo("undo", first, code=1).stderr


def test_a_conflict_lands_nothing_until_the_agent_has_resolved_it(repo, model):
    hold(repo, "sed -i s/one/theirs/ poem; echo new >new")
    repo.write({"poem": POEM.replace("one", "mine")})
    assert "conflict in: poem" in repo("apply", code=4).stderr
    assert git(repo, "status", "--short") == " M poem\n"
    assert [(s["state"], s["held"]) for s in repo.json("ls")] == [("conflict", 2)]

    model.script = [Reply(calls=[bash("sed -i '/^[<=>|]\\{7\\}/d; /^one$/d' poem")])]
    repo("run", "-c", "--apply", "auto", "resolve the conflicts")
    assert "conflict markers" in str(model.requests[0])
    assert sorted(repo.read("poem").split()[:2]) == ["mine", "theirs"]
    assert repo.read("new") == "new\n"


def test_a_landed_change_to_the_config_is_undone_without_being_trusted(dshd):
    hold(dshd, "mkdir .dshd; echo 'test = \"true\"' >.dshd/config.toml")
    dshd("apply", ".dshd/config.toml")
    assert "not trusted" in dshd("exec", "-c", "true", code=1).stderr
    dshd("undo")
    assert not (dshd.project / ".dshd/config.toml").exists()


def test_a_path_after_a_session_is_never_taken_for_another_session(dshd):
    dshd("exec", "touch kept")
    other, named = dshd.client.session().id, hold(dshd, "touch held")
    for words in ([named], ["-s", named]):
        dshd("undo", *words, other[:3], code=1)
    assert (dshd.project / "kept").exists()
    dshd("undo", other[:3])
    assert not (dshd.project / "kept").exists()


def test_discarding_says_so_when_it_forgets_what_was_undone(dshd):
    dshd("exec", "touch made")
    dshd("undo")
    assert dshd("discard").stdout.endswith("can no longer be restored: made.\n")
    assert "Nothing is held" in dshd("discard").stdout
