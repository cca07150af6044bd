"""Whether the user is still in the repository, and on the branch, where some work began."""

import os
from collections.abc import Collection
from pathlib import Path

from dshd.wire.events.workspace import Checkout
from dshd.workspace.host import is_repository
from dshd.workspace.portable.git import Git, GitFailure, split
from dshd.workspace.portable.stamps import ask_refs
from dshd.workspace.trees import Trees, under

# What git keeps in its folder while each operation is in progress.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisect",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_HEADS = "refs/heads/"


def read_checkout(root: Path) -> Checkout:
    checkout, submodules = _read(root), {}
    if checkout.commit and (root / ".gitmodules").is_file():
        paths = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
        for record in split(Git.repository(str(root)).call(*paths).stdout):
            path = record.partition("\n")[2]
            if root in (folder := (root / path).resolve()).parents and is_repository(folder):
                submodules[path] = read_checkout(folder)
    return checkout.model_copy(update={"submodules": submodules})


def read_head(root: Path) -> str:
    return Trees(Git.repository(str(root))).resolve("HEAD") if is_repository(root) else ""


def departure(root: Path, began: Checkout, paths: Collection[str]) -> str | None:
    """A sentence on how the user has left `began`, or None if changes to `paths` still belong."""
    if not root.is_dir():
        return f"The project is no longer at {root}."
    now, git = _read(root), Git.repository(str(root))
    if now != began.model_copy(update={"submodules": {}}):
        if now.folder != began.folder or (
            began.commit and not Trees(git).resolve(f"{began.commit}^{{}}")
        ):
            return f"Another project is at {root} than when this work began."
        if now.operation and (now.operation, now.commit) != (began.operation, began.commit):
            return f"You are in the middle of a {now.operation}."
        if not _on_the_same_line(git, began, now):
            return f"This work began on {_name(began)}, and you are now on {_name(now)}."
    for folder, checkout in began.submodules.items():
        inside = [path.removeprefix(f"{folder}/") for path in under(paths, [folder])]
        if inside and (why := departure(root / folder, checkout, inside)):
            return f"{why} That is in the submodule {folder}."
    return None


def operation_in(git_folder: Path) -> str | None:
    return _OPERATIONS.get(_marker_in(git_folder))


def _marker_in(git_folder: Path) -> str:
    return next((name for name in _OPERATIONS if (git_folder / name).exists()), "")


def _read(root: Path) -> Checkout:
    folder = root.stat().st_ino
    if not is_repository(root):
        return Checkout(folder=folder)
    git = Git.repository(str(root))
    try:
        names = ("HEAD", "--symbolic-full-name", "HEAD", "--branches", "--absolute-git-dir")
        found = ask_refs(str(root), "rev-parse", *names)
    except GitFailure:  # the branch has no commit yet
        head = os.fsdecode(git.call("symbolic-ref", "-q", "HEAD").stdout).strip()
        others = git.line("for-each-ref", "--format=%(refname:strip=2)", _HEADS).split()
        return Checkout(folder=folder, branch=head.removeprefix(_HEADS), branches=tuple(others))
    refs, _, git_folder = os.fsdecode(found).removesuffix("\n").partition("\n/")
    commit, head, *heads = refs.split("\n")
    marker = _marker_in(Path("/", git_folder))
    if marker and (rebased := Path("/", git_folder, marker, "head-name")).exists():
        head = os.fsdecode(rebased.read_bytes()).strip()
    return Checkout(
        folder=folder,
        branch=head.removeprefix(_HEADS) if head.startswith(_HEADS) else None,
        commit=commit,
        operation=_OPERATIONS.get(marker),
        branches=tuple(name.removeprefix(_HEADS) for name in heads),
    )


def _on_the_same_line(git: Git, began: Checkout, now: Checkout) -> bool:
    """Whether HEAD is on the same branch, on a new one made from it, or detached and ahead."""
    if began.branches is None:  # it was no repository then
        return True
    if now.branch is None and began.branch is None:
        return not git.call("merge-base", "--is-ancestor", str(began.commit), "HEAD").returncode
    if now.branch == began.branch:
        return True
    if began.commit is None:  # so any branch that there is now is new, if there were none
        return not began.branches
    if now.branch is None or now.branch in began.branches:
        return False
    visited = git.call("rev-list", "--walk-reflogs", f"{_HEADS}{now.branch}", "--").stdout
    starts = {began.commit, Trees(git).resolve(f"{_HEADS}{began.branch}")}
    return not starts.isdisjoint([now.commit, *visited.decode().split()])


def _name(checkout: Checkout) -> str:
    return f"the branch {checkout.branch}" if checkout.branch else f"commit {checkout.commit:.12}"
