"""Git answers in the sandbox as it does on the host."""

import pytest

from dshd.workspace import git_view, mirror
from dshd.workspace.portable.git import Git
from dshd.workspace.state import State
from tests.support.trees import commit, git, read, shell, write
from tests.workspace.test_history import (
    PASSWORD,
    everything,
    renamed_with_an_edit,
    sandbox_of,
    untrack,
)

STATUS = ["status --short --branch", "diff", "diff --cached", "ls-files --stage"]
HISTORY = [
    *("diff main...HEAD", "diff origin/main", "log main..", "log ..origin/main", "rev-parse HEAD"),
    *("merge-base origin/HEAD HEAD", "branch -vv", "describe --dirty", "describe --tags", "tag -n"),
]


def answers(folder, questions):
    return {question: git(folder, *question.split()) for question in questions}


def grow(folder, count):
    """Add empty commits to the current branch, with one process."""
    ref, who = git(folder, "symbolic-ref", "HEAD"), "committer a <a> 2000000000 +0000"
    commits = [f"commit {ref}\n{who}\ndata {len(ref)}\n{ref}\n" for _ in range(count)]
    commits[0] += f"from {git(folder, 'rev-parse', 'HEAD')}\n"
    git(folder, "fast-import", "--quiet", feed="".join(commits).encode())


@pytest.fixture
def clone(root, tmp_path):
    """On a feature branch, with a tag and a fork point that are over 50 commits back."""
    git(root, "switch", "-qc", "side")
    git(commit(root, {"side": "s"}), "switch", "-q", "main")
    grow(root, 5)
    git(root, "tag", "-am", "The first release", "v1")
    git(root, "merge", "-q", "side")
    git(root, "clone", "-q", ".", folder := tmp_path / "clone")
    git(folder, "switch", "-qc", "feature", "--track", "origin/main")
    grow(folder, 60)
    git(commit(folder, {"src/b.txt": "feature\n"}), "tag", "light", "HEAD~2")
    commit(root, {"upstream": "u"})
    git(folder, "fetch", "-q")
    git(folder, "remote", "set-url", "origin", "https://ada:canary@canary.example/x.git")
    return folder


async def test_a_feature_branch_can_be_reviewed(rig, clone):
    shell(clone, "echo 6 >>a.txt; echo s >staged; git add .; echo 7 >>a.txt; echo u >untracked")
    before = read(clone, with_git=True)
    folder = await sandbox_of(session := rig.session(clone))
    assert read(clone, with_git=True) == before
    assert answers(folder, STATUS + HISTORY) == answers(clone, STATUS + HISTORY)
    assert "canary" not in str(read(folder.parent, with_git=True)) + everything(folder)
    assert not session.told
    assert not session.log.view(State).shelf
    git(folder, "fsck", "--strict")


@pytest.mark.parametrize(
    "line",
    [
        "git mv a.txt c.txt; rm src/b.txt; git rm -q --cached .gitignore",
        "echo 1 >new; git add -N new; touch empty; git add empty; chmod +x a.txt",
        "echo 1 >new; git add new; rm new",
        "git switch -q --detach",
        "git switch -qc 'we\"ird#.name' --track main",
        "git checkout -q --orphan unborn",
        "git config core.autocrlf true; rm a.txt; git checkout -q a.txt",
        "echo 'a.txt eol=crlf' >.gitattributes; rm a.txt; git checkout -q a.txt",
        "git config filter.up.clean rev; echo 'f filter=up' >.gitattributes; echo ab >f; git add .",
        "git update-index --skip-worktree a.txt; rm a.txt",
        "git init -q sub; (cd sub; touch f; git add f; git commit -qm x); git add sub",
        "git switch -qc x; echo x >a.txt; git commit -qam x; git switch -q main; echo m >a.txt;"
        "git commit -qam m; ! git merge -q x",
    ],
)
async def test_status_follows_the_user_from_turn_to_turn(session, root, line):
    await sandbox_of(session)
    shell(root, line)
    assert answers(await sandbox_of(session), STATUS) == answers(root, STATUS)
    assert not session.events("lost")


async def test_a_left_out_file_is_in_no_ref_tag_or_index_entry(rig, clone):
    shell(clone, "git switch -q main; echo canary >.env; git add .env; git commit -qm env")
    git(clone, "switch", "-q", "feature")
    git(commit(clone, {"conf/db.yml": PASSWORD}), "tag", "-am", "Second", "v2")
    untrack(clone)
    git(clone, "tag", "blob", git(clone, "hash-object", "-w", "conf/db.yml"))
    shell(clone, "echo canary 2 | tee plan key.pem; git add plan key.pem; echo canary 3 >key.pem")

    folder = await sandbox_of(rig.session(clone, hidden="plan".__eq__))

    assert "canary" not in everything(folder)
    assert git(folder, "status", "--short") == ""
    assert git(folder, "describe").startswith("v2-1-g")
    assert answers(folder, ["diff --stat main...HEAD"]) == answers(
        clone, ["diff --stat main...HEAD"]
    )
    git(folder, "fsck", "--strict")


async def test_a_base_branch_with_no_common_commit_is_filtered_too(session, root):
    shell(root, "git switch -q --orphan master; echo canary >.env; git add .; git commit -qm x")
    git(root, "switch", "-q", "main")
    folder = await sandbox_of(session)
    assert git(folder, "log", "--format=%s", "master") == "x"
    assert "canary" not in everything(folder)


async def test_a_partial_clone_that_cannot_trace_renames_gives_only_head(rig, root, tmp_path):
    commit(commit(root, {"first": "1\n" * 9}), {"first": None, "second": "1\n" * 9 + "2\n"})
    git(root, "tag", "v1", "HEAD~2")
    grow(root, 60)
    git(renamed_with_an_edit(root), "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", root.as_uri(), clone := tmp_path / "clone")
    shell(clone, "GIT_NO_LAZY_FETCH=0 git log -p -5 >/dev/null")  # fetches the latest files
    folder = await sandbox_of(rig.session(clone))
    assert "canary" not in everything(folder)
    assert git(folder, "log", "--format=%s") == "Stop tracking it"


async def test_a_staged_version_leaves_with_its_container_once_it_is_withheld(session, root):
    shell(root, "echo canary >plan; git add plan; rm plan")
    assert "canary" in everything(await sandbox_of(session))
    shell(root, "git rm -q --cached plan; echo plan >.gitignore")
    assert "canary" not in everything(await sandbox_of(session))


async def test_a_tracked_file_that_is_left_out_does_not_look_deleted(session, root):
    await sandbox_of(session)
    write(commit(root, {".env": "KEY=\n"}), {".env": "KEY=canary\n"})
    folder = await sandbox_of(session)
    git(folder, "reset", "-q", "--hard")
    assert ".env" not in read(folder)
    assert git(folder, "status", "--short") == ""


@pytest.mark.parametrize(
    "line",
    ["git add .; git commit -qm x", "git switch -qc x; git commit -qam x", "rm -rf .git ../store"],
)
async def test_landed_work_is_uncommitted_in_the_next_turn(session, root, line):
    await session.begin()
    shell(await session.folder(), f"echo 6 >>a.txt; {line}")
    await session.workspace.snapshot()
    await session.land()
    await session.begin()
    assert answers(await session.folder(), STATUS) == answers(root, STATUS)
    await session.edit({"a.txt": "again"})
    assert not session.log.view(State).shelf


async def test_commits_that_the_agent_left_on_the_users_branch_are_kept(session, root):
    line = "echo 1 >new; git add .; git commit -qm mine; git switch -qc fix HEAD~1"
    shell(await sandbox_of(session), line)
    git(root, "switch", "-qc", "fix/one")
    folder = await sandbox_of(session)
    assert answers(folder, STATUS) == answers(root, STATUS)
    assert git(folder, "log", "--format=%s", "--branches=agent-*", "^HEAD") == "mine"


@pytest.mark.parametrize(
    ("line", "where"),
    [
        ("git switch -q main", "on the branch main"),
        ("git switch -qd origin/main", "at an earlier commit"),
        ("git merge -q --no-edit origin/main", None),
        ("git switch -qc fix; echo 1 >src/b.txt; git commit -qam x", None),
    ],
)
async def test_a_copy_left_on_another_of_the_users_branches_is_noticed(rig, clone, line, where):
    await (session := rig.session(clone)).begin()
    shell(await session.folder(), line)
    await session.workspace.snapshot()
    why = session.changes.rolled_back(await session.changes.pending())
    assert where in why if where else why is None


@pytest.mark.parametrize(
    ("module", "limit", "told"),
    [(git_view, "_FARTHEST", "'refs/heads/main'"), (mirror, "_MOST_BYTES", "one commit")],
)
async def test_the_model_is_told_once_what_is_missing(rig, clone, monkeypatch, module, limit, told):
    monkeypatch.setattr(module, limit, 10)
    session = rig.session(clone)
    for _ in range(2):
        await session.land({"a.txt": str(len(session.events("in")))})
    (notice,) = session.told
    assert told in notice


async def test_the_key_of_test_results_changes_with_what_git_would_say(session, root):
    keys = []
    for line in ("true", "echo 6 >>a.txt; git status", "git add .", "git commit -m x", "git tag v"):
        shell(root, line)
        await session.begin()
        keys.append(session.workspace.git_key)
    assert keys[0] == keys[1]
    assert len(set(keys)) == 4


async def test_an_unchanged_repository_is_read_with_no_process(clone, monkeypatch):
    view, commands, call = git_view.read_git_view(clone), [], Git.call
    monkeypatch.setattr(Git, "call", lambda g, *a, **k: commands.append(a[0]) or call(g, *a, **k))
    assert git_view.read_git_view(clone) == view
    assert commands == []
