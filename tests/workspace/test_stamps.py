"""What is remembered between snapshots gives the same answers as asking git anew."""

import os
import time

import pytest

from dshd.workspace import Projects, Scope
from dshd.workspace.checkout import read_checkout
from dshd.workspace.portable import batch, index, stamps
from dshd.workspace.portable.git import Git, GitFailure
from dshd.workspace.snapshot_repo import free_snapshots
from dshd.workspace.trees import EMPTY
from tests.support.trees import git, read, shell, write
from tests.workspace.rig import nothing

CHANGES = (
    "echo 1 >>a.txt; chmod +x src/b.txt",
    "echo 2 >src/b.txt; mkdir -p src/deep/er; echo n >src/deep/er/new",
    "echo n >src/deep/er/newer; echo l >x.log; mkdir build; echo o >build/out",
    "echo newer >>.gitignore",
    "mkdir -p .git/info; echo new >.git/info/exclude",
    "echo 1 >one; echo 2 >two; touch ../rules; git config core.excludesFile ../rules",
    "echo one >>../rules",
    "git add -f x.log build/out",
    "git init -q lib; echo 3 >lib/three",
    "mkdir -p lib/.git/info; echo three >lib/.git/info/exclude",
    "rm two; mkfifo two; rm a.txt; ln -s src a.txt",
    "git switch -qc other/branch",
    "git pack-refs --all; git branch -m renamed",
)


@pytest.mark.parametrize("quiet_ns", [0, 10**12], ids=["by times", "by content"])
def test_each_change_that_git_would_see_is_seen(tmp_path, root, monkeypatch, quiet_ns):
    monkeypatch.setattr(stamps, "_QUIET_NS", quiet_ns)
    host = Projects(tmp_path / "state")[root].host

    def seen(host):
        tree, listing = host.scan(Scope(nothing), None).tree, host.listing()
        return tree, listing.staged, listing.untracked, listing.matched()

    for number, line in enumerate(CHANGES):
        for _ in range(2):
            seen(host)
        assert host.listing() is host.listing()
        time.sleep(0.01)  # a tick of the disk's clock
        shell(root, line)
        assert seen(host) == seen(Projects(tmp_path / str(number))[root].host), line
        assert read_checkout(root).branch == git(root, "branch", "--show-current")


def test_a_denial_is_tried_again_when_its_key_changes(tmp_path, root):
    host, hidden = Projects(tmp_path / "state")[root].host, []
    scope = Scope(hidden.__contains__, hiding_key=hidden.__repr__)
    assert [host.scan(scope, None).omitted for _ in range(3)] == [{}] * 3
    hidden.append("a.txt")
    assert host.scan(scope, None).omitted == {"a.txt": "denied"}


async def test_an_edit_lands_without_a_listing_or_a_new_index(session, root, monkeypatch):
    for number in range(2):
        await session.land({"a.txt": str(number)})
    commands, command = [], Git._command
    monkeypatch.setattr(
        Git, "_command", lambda g, args: commands.append(args[0]) or command(g, args)
    )

    await session.land({"a.txt": "last"})

    assert read(root)["a.txt"] == "last"
    assert {"ls-files", "update-index", "write-tree", "rev-parse"}.isdisjoint(commands)


async def test_files_go_both_ways_while_the_sandboxs_index_lags(session, root):
    await session.land({"a.txt": "agent"})
    await session.land({"a.txt": "agent again"})
    for edits in ({"a.txt": "user"}, {"a.txt": "1\n2\n3\n4\n5\n"}, {"a.txt": "x", "new": "n"}):
        write(root, edits)
        await session.turn({})
        assert (await session.files(), await session.held()) == (read(root), ())
    assert not session.events("lost")


def test_many_files_are_stored_in_batches(tmp_path, root, monkeypatch):
    whole = Projects(tmp_path / "whole")[root].host.scan(Scope(nothing), None).tree
    monkeypatch.setattr(index, "_MOST_IN_A_PACK", 2)
    assert Projects(tmp_path / "batches")[root].host.scan(Scope(nothing), None).tree == whole


def test_a_kept_git_is_replaced_when_it_is_killed_or_its_objects_are_freed(tmp_path, root):
    project = Projects(tmp_path / "state")[root]
    store, tree = project.store, project.host.scan(Scope(nothing), None).tree
    blob = store.write(b"unused")
    store.git.run("pack-objects", "objects/pack/pack", feed=f"{blob}\n".encode())
    os.unlink(store.folder / "objects" / blob[:2] / blob[2:])
    assert store.describe([blob])[0].size == 6
    for each in batch._running:
        if each.folder == str(store.folder):
            each.process.kill()
            each.process.wait()
    assert store.describe([blob])[0].size == 6

    store.keep("kept", tree)
    store.keep("removed", tree)
    free_snapshots(store, ["kept"], None)

    assert store.describe([blob]) == [None]
    with pytest.raises(GitFailure, match="missing or damaged"):
        store.compare(EMPTY, "1" * 40)
    assert "a.txt" in store.compare(EMPTY, tree)
