"""The sandbox has the user's commits, and no version of a path that is withheld."""

import pytest

from dshd.workspace import Scope
from dshd.workspace.git_view import read_git_view
from dshd.workspace.history import holds_withheld
from dshd.workspace.mirror import Mirror
from dshd.workspace.portable.git import Git
from tests.support.trees import commit, git, read, write
from tests.workspace.rig import nothing

PASSWORD = "password: canary\n"


def everything(sandbox):
    """Every object in the agent's repository and in the sandbox's store, reachable or not."""
    return git(sandbox, "cat-file", "--batch", "--batch-all-objects")


def history_key(project, scope, tree):
    return Mirror(project, scope, tree, read_git_view(project.host.root).unstaged).history_key


async def sandbox_of(session):
    await session.begin()
    folder = await session.folder()
    await session.workspace.snapshot()
    return folder


def untrack(root, path="conf/db.yml"):
    git(root, "rm", "-q", "--cached", path)
    return commit(root, {".gitignore": f"{path}\n"}, "Stop tracking it")


def untracked_and_ignored(root):
    return untrack(commit(root, {"conf/db.yml": PASSWORD}))


def ignored_with_nothing_committed(root):
    git(commit(root, {"conf/db.yml": PASSWORD}), "rm", "-q", "--cached", "conf/db.yml")
    return write(root, {".gitignore": "db.yml\n"})


def renamed_on_disk(root):
    return write(commit(root, {".env": PASSWORD}), {".env": None, ".env.local": "changed"})


def second_worktree(root):
    git(untracked_and_ignored(root), "worktree", "add", "-q", "../second")
    return root.parent / "second"


def renamed_in_history(root):
    commit(commit(root, {"old.yml": "older " + PASSWORD}), {"old.yml": PASSWORD})
    return untrack(commit(root, {"old.yml": None, "conf/db.yml": PASSWORD}))


def renamed_with_an_edit(root):
    text = "".join(f"setting{n}: {n}\n" for n in range(9)) + PASSWORD
    commit(root, {"old.yml": text})
    return untrack(commit(root, {"old.yml": None, "conf/db.yml": text + "more: 1\n"}))


def renamed_to_an_ignored_name(root):
    commit(root, {"db.yml": PASSWORD})
    return commit(root, {"db.yml": None, "db.local.yml": PASSWORD, ".gitignore": "*.local.yml"})


def in_a_folder_that_was_renamed_later(root):
    untrack(commit(root, {"conf/db.yml": PASSWORD, "conf/app.py": "a"}))
    moved = {"conf": None, "config/app.py": "a", "config/db.yml": "another password"}
    return commit(root, moved | {".gitignore": "config/db.yml\n"})


def second_worktree_after_a_rename(root):
    git(in_a_folder_that_was_renamed_later(root), "worktree", "add", "-q", "../second")
    return root.parent / "second"


def on_a_merged_branch(root):
    git(root, "checkout", "-qb", "side")
    commit(commit(root, {"keys/id_rsa": PASSWORD}), {"keys": None, "side": "s"})
    git(root, "checkout", "-q", "main")
    git(commit(root, {"main": "m"}), "merge", "-q", "side")
    return root


@pytest.mark.parametrize(
    "past",
    [
        *(untracked_and_ignored, ignored_with_nothing_committed, renamed_on_disk, second_worktree),
        *(renamed_in_history, renamed_with_an_edit, renamed_to_an_ignored_name, on_a_merged_branch),
        *(in_a_folder_that_was_renamed_later, second_worktree_after_a_rename),
    ],
)
async def test_a_withheld_path_has_no_past_and_the_rest_of_history_stays(rig, root, past):
    first, project = git(root, "rev-parse", "HEAD"), past(root)
    before = read(root, with_git=True)

    folder = await sandbox_of(rig.session(project))

    assert "canary" not in everything(folder)
    assert git(root, "hash-object", "--stdin", feed=PASSWORD.encode()) not in git(
        folder, "log", "--raw", "--no-abbrev"
    )
    log = ("log", "--topo-order", "--format=%an %at %s")
    assert git(folder, *log).endswith(git(project, *log))
    assert git(folder, "rev-list", "--max-parents=0", "HEAD") == first
    assert git(folder, "diff", "--name-only") == git(project, "diff", "--name-only", "--", ":!.env")
    for command in (["fsck", "--strict"], ["gc", "-q"], ["clone", "-q", ".", "../clone"]):
        git(folder, *command)
    assert read(root, with_git=True) == before


async def test_a_denied_path_has_no_past_under_the_earlier_names_of_its_folder(rig, root):
    commit(root, {"one/deep/db.yml": PASSWORD, "one/app.py": "a", "one/old.py": "public"})
    commit(root, {"one": None, "two/deep/db.yml": "rewritten", "two/app.py": "a"})
    commit(root, {"two/app.py": "b"})
    commit(root, {"two": None, "three/deep/db.yml": "again", "three/app.py": "b"})

    stored = everything(await sandbox_of(rig.session(root, hidden="three/deep/db.yml".__eq__)))

    assert [word in stored for word in ("canary", "rewritten", "public")] == [False, False, True]


async def test_a_denied_path_is_taken_out_of_commits_beyond_the_depth_too(rig, root):
    commit(root, {"private/plan": "canary"})
    for number in range(51):
        git(root, "commit", "-q", "--allow-empty", "-m", str(number))
    folder = await sandbox_of(rig.session(root, hidden=lambda path: path.startswith("private/")))
    assert "canary" not in everything(folder)
    assert git(folder, "rev-list", "--count", "HEAD") == "50"
    git(folder, "fsck", "--strict")


async def test_commits_keep_their_ids_when_ignored_files_are_tracked_or_included(rig, root):
    git(write(root, {"kept.log": "1", "fixture.pem": "1", ".env": "1"}), "add", "-f", ".")
    commit(commit(root, {}), {"kept.log": "2", "fixture.pem": "2", ".env": "2"})
    git(root, "rm", "-q", "--cached", ".env")
    folder = await sandbox_of(rig.session(root, include=(".env",)))
    assert git(folder, "rev-parse", "HEAD") == git(root, "rev-parse", "HEAD")


async def test_a_template_keeps_its_past_though_a_secret_began_as_its_copy(session, root):
    commit(root, {".env.example": "KEY=\n", ".env": "KEY=\n", "src/__init__.py": ""})
    untrack(commit(commit(root, {".env": ""}), {".env": PASSWORD}), ".env")
    folder = await sandbox_of(session)
    assert git(folder, "ls-tree", "-r", "--name-only", "HEAD~3").split() == [
        *(".env.example", ".gitignore", "a.txt", "src/__init__.py", "src/b.txt")
    ]


async def test_a_file_of_the_agents_does_not_bring_back_the_past_of_its_name(rig, session, root):
    commit(commit(root, {".env": PASSWORD}), {".env": None})
    await session.land({".env": "KEY=\n"})
    rig.containers.image = "another"
    folder = await sandbox_of(session)
    assert read(folder)[".env"] == "KEY=\n"
    assert "canary" not in everything(folder)


@pytest.mark.parametrize("where", ["in history", "tracked", "untracked", "added later"])
async def test_a_container_is_replaced_once_when_a_path_becomes_withheld(session, root, where):
    if where == "added later":
        await sandbox_of(session)
    write(root, {"conf/db.yml": PASSWORD})
    if where in ("in history", "tracked"):
        commit(root, {})
    if where == "in history":
        commit(root, {"conf": None})
    assert "canary" in everything(await sandbox_of(session))
    await session.turn({"held": "work"})
    git(root, "rm", "-q", "--cached", "--ignore-unmatch", "conf/db.yml")
    write(root, {".git/info/exclude": "db.yml\n"})

    for _ in range(2):
        assert "canary" not in everything(await sandbox_of(session))

    assert len(session.events("lost")) == 1
    assert await session.held() == ("held",)


async def test_a_container_stays_when_it_never_had_what_is_withheld(session, root):
    await sandbox_of(session)
    await session.land({"made.txt": "by the agent"})
    write(untracked_and_ignored(root), {".env": "K=1", ".git/info/exclude": "made.txt"})
    assert read(await sandbox_of(session))["made.txt"] == "by the agent"
    assert not session.events("lost")


async def test_a_fork_lacks_what_has_been_withheld_since(rig, session, root):
    commit(root, {"conf/db.yml": PASSWORD})
    await session.turn({"new": "n"})
    fork = rig.session(untrack(root))
    await fork.fork(session.log.recent)
    folder = await sandbox_of(fork)
    assert "canary" not in everything(folder)
    assert "new" in read(folder)


@pytest.mark.parametrize("removed", [False, True])
async def test_what_was_filled_ahead_of_time_is_known_to_be_unfit(rig, root, removed):
    commit(root, {"conf/db.yml": PASSWORD})
    if removed:
        commit(root, {"conf": None})
    project, scope = rig.projects[root], Scope(nothing)
    held = project.host.scan(scope, None).tree
    key = history_key(project, scope, held)
    commit(root, {"a.txt": "later", "src": None})
    assert not holds_withheld(project, scope, held, key, project.host.scan(scope, None).tree)

    git(root, "rm", "-q", "--cached", "--ignore-unmatch", "conf/db.yml")
    before = history_key(project, scope, project.host.scan(scope, None).tree)
    write(root, {".git/info/exclude": "db.yml\n"})

    tree = project.host.scan(scope, None).tree
    assert holds_withheld(project, scope, held, key, tree)
    assert history_key(project, scope, tree) != before
    assert not holds_withheld(project, scope, tree, history_key(project, scope, tree), tree)


async def test_each_session_loses_its_own_container(rig, root):
    commit(commit(root, {"db.yml": PASSWORD}), {"db.yml": None})
    sessions = [rig.session(root), rig.session(root)]
    for session in sessions:
        await sandbox_of(session)
    write(root, {".git/info/exclude": "db.yml"})
    for session in sessions:
        assert "canary" not in everything(await sandbox_of(session))


async def test_commits_are_not_read_again_until_there_is_a_new_one(session, root, monkeypatch):
    commands, call = [], Git.call
    monkeypatch.setattr(Git, "call", lambda g, *a, **k: commands.append(a[0]) or call(g, *a, **k))
    await sandbox_of(session)
    commands.clear()
    await session.begin()
    assert not {"rev-list", "diff-tree"} & set(commands)
    commit(root, {})
    await session.begin()
    assert "rev-list" in commands
