"""Finds what the agent made that a snapshot of its files misses, and keeps that on a shelf.

The shelf is one tree. New files that git ignores are at `files/PATH`. What a branch or a stash that
is not checked out would change is at `refs/NAME/before/PATH` and `refs/NAME/after/PATH`, with a
colon for each slash in NAME. The commits that the agent made on top of the user's are at
`commits/NUMBER/`, each with its `message`, and its files at `written/PATH` or `removed/PATH`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from .git import Git, GitFailure, joined, split
from .index import scratch_index
from .listing import is_litter
from .objects import parse_differences
from .stamps import Folders, ask_refs

MOST_BYTES, MOST_FILES = 100 * 10**6, 5000
MOST_BUILD_BYTES = 10 * 10**6  # it is quicker to build again than to save after every turn
_MOST_REFS, _MOST_COMMITS = 20, 100
_LONGEST_NAME = 60  # characters, which no encoding takes past a file name's 255 bytes
_SUBMODULE = "160000"
_LEAVING_DETACHED = re.compile(r"\tcheckout: moving from ([0-9a-f]{40}) ")
_NOTHING = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # the empty tree

# A match ends with the folder, or the file, that stands for this output.
build_output = re.compile(
    r"(?:.*?/)??(?:_?build|dist|target|obj|coverage|htmlcov|CMakeFiles|\.next|\.nuxt|\.svelte-kit)/"
    r"|.*\.(?:[oa]|so|class|tsbuildinfo)\Z",
    re.DOTALL,
).match


def created_since(folders: Folders, moment: int) -> Iterator[tuple[str, int]]:
    """The path and size of each file made since then, outside caches and installed packages.

    An empty folder counts too, and its path ends with a slash.
    """
    waiting = [""]
    while waiting:
        folder, changed = folders.read(path := waiting.pop())
        if path and "pyvenv.cfg" in folder.files:
            continue
        waiting += (f"{path}{name}/" for name in folder.folders if _is_work(name))
        if changed < moment:
            continue
        if path and not (folder.files or folder.folders):
            yield path, 0
        for name in filter(_is_work, folder.files):
            with suppress(OSError):
                if (status := os.lstat(f"{folders.root}/{path}{name}")).st_ctime_ns >= moment:
                    yield path + name, status.st_size


def _is_work(name: str) -> bool:
    return name != ".git" and not is_litter(name)


def within_limits(sizes: dict[str, int]) -> list[str]:
    """The files to keep: the smallest first, and then all of the build output or none."""
    kept: list[str] = []
    built, room = [], MOST_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        if build_output(path):
            built.append(path)
        elif sizes[path] <= room and len(kept) < MOST_FILES:
            room -= sizes[path]
            kept.append(path)
    fits = sum(sizes[path] for path in built) <= min(room, MOST_BUILD_BYTES)
    return kept + built if fits and len(kept) + len(built) <= MOST_FILES else kept


class Repository:
    """The agent's repository, against the user's `branch` at the commit `top`.

    `users` are the tips of the user's history, and `known` any other commits that are no new work.
    The agent may have done anything to it, so a question that git cannot answer finds nothing.
    """

    def __init__(
        self,
        root: str,
        store: Git,
        top: str,
        branch: str,
        users: Sequence[str],
        known: Sequence[str],
    ) -> None:
        self._git = Git.repository(root)
        self._top, self._branch = top, branch
        self._users, self._known = [top, *users], sorted({top, *users, *known})
        self.objects = store.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=f"{root}/.git/objects")
        tips: list[str] = []
        with suppress(GitFailure):
            named = ask_refs(root, "rev-parse", "HEAD", "--branches", "--glob=refs/stas[h]")
            tips = os.fsdecode(named).splitlines()
        self._abandoned: list[str] = []  # commits at which a detached HEAD was left
        with suppress(OSError), open(f"{root}/.git/logs/HEAD", errors="replace") as reflog:
            self._abandoned = _LEAVING_DETACHED.findall(reflog.read())[-_MOST_REFS:]
        self._has_moved = tips[:1] != [top]
        self._untouched = {*tips, *self._abandoned}.issubset(self._known)

    def unmerged(self) -> dict[str, list[tuple[str, str]]]:
        """Each branch, stash and abandoned commit that HEAD lacks, with its pairs of commits."""
        if self._untouched:
            return {}
        old = ["HEAD", *self._known]
        lacking = (*(f"--no-merged={commit}" for commit in old), f"--count={_MOST_REFS}")
        branches = (
            line.split(maxsplit=2) for line in self._ask("for-each-ref", *lacking, "refs/heads")
        )
        tips = {ref.split("/", 2)[2]: tip for tip, _, ref in branches}
        for tip in self._abandoned:
            if self._ask("rev-list", "-1", tip, "--not", *old, "--branches"):
                tips[tip[:12]] = tip
        found = {
            name: [((self._ask("merge-base", tip, *old) or [_NOTHING])[0], tip)]
            for name, tip in tips.items()
        }
        stashes = self._ask("stash", "list", f"-{_MOST_REFS}", "--format=%H %P")
        for number, (stash, parent, _, *untracked) in enumerate(map(str.split, stashes)):
            found[f"stash@{{{number}}}"] = [(parent, stash), *((_NOTHING, c) for c in untracked)]
        return found

    def shelved(self, tree: str) -> Iterator[str]:
        """Index lines for the changes of `unmerged` that `tree` does not have."""
        for name, pairs in self.unmerged().items():
            place = "refs/" + name.replace("/", ":")[:_LONGEST_NAME]
            for before, after in pairs:
                missing = self._differing(tree, after)
                for path, (old_mode, mode, old, new) in self._differing(before, after).items():
                    if path in missing and _SUBMODULE not in (old_mode, mode):
                        yield f"{old_mode} {old}\t{place}/before/{path}"
                        yield f"{mode} {new}\t{place}/after/{path}"

    def commits(self) -> list[str]:
        """Index lines for HEAD's commits since `top`, if they form a line and are not too large."""
        if not self._has_moved:
            return []
        parent = [] if self._top == "HEAD" else [self._top]  # the user has no commit yet
        flags = ("--reverse", "--parents", f"-{_MOST_COMMITS}", "HEAD", "--not", *parent, "--")
        lines = []
        for number, (commit, *above) in enumerate(map(str.split, self._ask("rev-list", *flags))):
            changed = self._differing((parent or [_NOTHING])[0], commit)
            if above != parent or any(_SUBMODULE in modes for modes in changed.values()):
                return []
            parent, place = [commit], f"commits/{number:03}"
            message = self._git.run("cat-file", "commit", commit).partition(b"\n\n")[2]
            blob = self.objects.line("hash-object", "-w", "--stdin", feed=message)
            lines.append(f"100644 {blob}\t{place}/message")
            for path, (_, mode, _, new) in changed.items():
                side = (
                    f"{mode} {new}\t{place}/written"
                    if int(mode)
                    else f"100644 {blob}\t{place}/removed"
                )
                lines.append(f"{side}/{path}")
        blobs = joined((line.split()[1] for line in lines), "\n")
        sizes = self.objects.line("cat-file", "--batch-check=%(objectsize)", feed=blobs).split("\n")
        fits = all(map(str.isdigit, sizes)) and sum(map(int, sizes)) <= MOST_BUILD_BYTES
        return lines if fits and len(lines) <= MOST_FILES else []

    def rolled_back(self, base: str, tree: str) -> list[str]:
        """If HEAD has left `top` for another of the user's commits, the files that went with it.

        There are none unless most did. A merge into the user's own branch leaves nothing.
        """
        if not self._has_moved:
            return []
        stays = self._ask("symbolic-ref", "HEAD") == [self._branch]
        if not (fork := self._ask("merge-base", "HEAD", *self._users[: 1 if stays else None])):
            return []
        newer = self._differing(fork[0], self._top)
        lost = newer.keys() & self._differing(base, tree).keys()
        return sorted(lost) if 2 * len(lost) >= len(newer) else []

    def other_branch(self) -> str | None:
        """The branch that is checked out, unless that is the user's."""
        others = (ref for ref in self._ask("symbolic-ref", "HEAD") if ref != self._branch)
        return next((ref.split("/", 2)[-1][:_LONGEST_NAME] for ref in others), None)

    def _differing(self, old: str, new: str) -> dict[str, list[str]]:
        """The two modes and the two blobs at each path."""
        raw = self.objects.call("diff-tree", "-r", "-z", "--no-renames", old, new).stdout
        return {path: sides for path, *sides in parse_differences(raw)}

    def _ask(self, *args: str) -> list[str]:
        done = self._git.call(*args, timeout=60)
        return [] if done.returncode else os.fsdecode(done.stdout).splitlines()


def store_shelf(git: Git, root: str, files: Collection[str], refs: Collection[str]) -> str | None:
    """The shelf with these files and the index lines `refs`. None if it would be empty."""
    if not (files or refs):
        return None
    index = scratch_index(git)
    git, lines = git.over(root, index), list(refs)
    if readable := [path for path in files if os.access(f"{root}/{path}", os.R_OK)]:
        git.run("update-index", "--add", "--remove", "-z", "--stdin", feed=joined(readable))
        lines += (line.replace("\t", "\tfiles/", 1) for line in split(git.run("ls-files", "-zs")))
        os.unlink(index)
    git.run("update-index", "-z", "--index-info", feed=joined(lines))
    return git.line("write-tree")
