"""A git index kept in step with a folder, so that a snapshot reads only the files that changed."""

from __future__ import annotations

import json
import os
import re
import stat
import threading
import time
from collections.abc import Callable, Collection, Hashable, Set
from contextlib import suppress
from typing import NamedTuple

from .batch import batch
from .git import Git, GitFailure, checked, joined, split, write_whole
from .objects import COMPARING, READING, differences, look_up, parse_differences, with_contents
from .stamps import file_stamp

# Git compares times to the second, so it would miss a second edit of a file this new.
_RECENT_SECONDS = 2
_ATTEMPTS = 3
_MOST_EDITS, _MOST_EDITED_BYTES = 32, 1 << 20  # read at each snapshot, to spare writing the index
_PACK_FROM = 100  # this many files are stored as one pack, which is several times as fast
_MOST_IN_A_PACK = 8000  # git compares each file with all that the pack has so far
# Batched syncing makes git lose the pack if the first file is a symlink or is tiny.
_AS_PACK = ("core.bigFileThreshold=1", "core.fsyncMethod=fsync")
_REFUSED_NAME = re.compile(r"^Ignoring path (.*)$", re.MULTILINE)
_CHECKOUT_WORKERS = f"checkout.workers={min(os.cpu_count() or 1, 4)}"


class TooLarge(Exception):
    pass


class _Look(NamedTuple):
    time: float
    known: frozenset[str]  # all that the index has
    differing: set[str]  # the known paths whose files are gone, or have other times or sizes


def count_files(store: Git) -> int:
    """In the latest snapshot, as the index's header has it."""
    with suppress(OSError), open(os.path.join(store.folder, "index"), "rb") as index:
        return int.from_bytes(index.read(12)[8:], "big")
    return 0


def scratch_index(store: Git) -> str:
    """The place for an index that is used once, with nothing left there from before."""
    index = f"{store.folder}/scratch-index"
    for path in (index, f"{index}.lock"):
        with suppress(FileNotFoundError):
            os.unlink(path)
    return index


class Index:
    """Snapshots `root`, one snapshot at a time. In a sandbox, nothing is synced to disk."""

    def __init__(self, store: Git, root: str, *, in_sandbox: bool) -> None:
        self._path = os.path.join(store.folder, "index")
        self._notes = os.path.join(store.folder, "index.json")  # its tree, and the recent paths
        self._store, self._root = store, root
        self._in_sandbox = in_sandbox
        self._limits: dict[str, int] = {}
        self._looking: threading.Thread | None = None
        self._seen: _Look | None = None
        self._listed: tuple[Hashable, frozenset[str]] = None, frozenset()  # by the index's stamp
        self.git = store.over(root, self._path)
        self.left_out: dict[str, str] = {}  # of the latest snapshot; path: why

    def look_ahead(self) -> None:
        """Compare the files with the index while the caller lists them for `snapshot`."""

        def look() -> None:
            with suppress(GitFailure):  # `snapshot` tries again
                self._seen = self._look()

        if self._looking:  # the last caller may have failed before its snapshot
            self._looking.join()
        self._seen, self._looking = None, threading.Thread(target=look, daemon=True)
        self._looking.start()

    def unchanged(self) -> frozenset[str]:
        """The paths that `snapshot` will not read again. `look_ahead` comes first."""
        if self._looking:
            self._looking.join()
        seen = self._seen
        return seen.known.difference(seen.differing, self._read_notes()[1]) if seen else frozenset()

    def snapshot(
        self,
        wanted: Set[str],
        any_size: Collection[str],
        limits: dict[str, int],
        before_storing: Callable[[int], None] = lambda count: None,
        holding: str | None = None,
    ) -> str:
        """Store those of `wanted` that are files or symlinks, and return their tree.

        They are stored in batches. Before each, `before_storing` is told how many files are left.
        A file that cannot be stored stays as the tree `holding` has it, if that is given.
        """
        self._limits, self.left_out = limits, {}
        if len(wanted) > limits["max_files"]:
            raise TooLarge(f"more than {limits['max_files']:,} files")
        tree, recent = self._read_notes()
        if self._looking:
            self._looking.join()
        (looked, known, differing), self._seen = self._seen or self._look(), None
        stale = {*differing, *recent}
        unwanted, doubtful = known - wanted, {*(wanted - known), *(stale & wanted)}
        started = time.time()
        found = self._examine(doubtful, any_size)
        if holding and (unread := known.intersection(self.left_out)):
            doubtful -= unread
            tree = None if self._catch_up(unread, holding) else tree
        dropped = unwanted | (doubtful & known)
        if tree and dropped == found.keys() and (edited := self._with_edits(tree, found)):
            self._write_notes(tree, sorted(stale))  # git may not name them again
            self._mark_checked(looked)
            return edited
        recent = [path for path in found if found[path][0] >= started - _RECENT_SECONDS]
        self._unlock()
        self._write_notes(None, [*recent, *dropped])
        self._remove(dropped - (differing & found.keys()))  # git reads those again unprompted
        paths = sorted(found)
        for start in range(0, len(paths), _MOST_IN_A_PACK):
            before_storing(len(paths) - start)
            some = {path: found[path] for path in paths[start : start + _MOST_IN_A_PACK]}
            recent += self._add(some, any_size)
        tree = self.git.line("write-tree")
        self._write_notes(tree, recent)
        return tree

    def check_out(self, holding: str | None, tree: str) -> bool:
        """Change the files that differ between `holding`, which the folder has, and `tree`.

        False if that left the index as it was.
        """
        indexed, recent = self._read_notes()
        if indexed and holding and (holding == tree or self._write_edits(indexed, holding, tree)):
            return False
        self._unlock()
        self._write_notes(None, recent)
        if holding and holding != indexed:
            self.git.run("read-tree", "--reset", holding)
        if holding != tree:
            trees = filter(None, [holding, tree])
            self.git.using(_CHECKOUT_WORKERS).run("read-tree", "--reset", "-u", *trees)
        self._write_notes(tree, recent)
        return True

    def reset(self, tree: str) -> None:
        """Undo all that was done to the files of `tree`."""
        recent = self._read_notes()[1]
        self._write_notes(None, recent)
        self.refresh()
        self.git.run("read-tree", "--reset", "-u", tree)
        self._write_notes(tree, recent)

    def refresh(self) -> None:
        """Learn the files' inodes and times anew, as they differ in each container of an image."""
        self._unlock()
        self.git.call("update-index", "-q", "--refresh")

    def delete(self) -> None:
        for path in (self._notes, self._path):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def _with_edits(self, tree: str, found: dict[str, tuple[float, int]]) -> str | None:
        """The index's tree with a few of its files read again, or None if that is a job for git.

        The index stays as it is, so these files go on differing from it.
        """
        if len(found) > _MOST_EDITS or sum(size for _, size in found.values()) > _MOST_EDITED_BYTES:
            return None
        files = {}
        for path, (changed, size) in found.items():
            try:
                with open(f"{self._root}/{path}", "rb", opener=_open_plainly) as file:
                    content, status = file.read(size), os.fstat(file.fileno())
            except OSError:  # such as for a symlink
                return None
            if (status.st_ctime, status.st_size) != (changed, size) or "\n" in path or "\r" in path:
                return None
            files[path] = "100755" if status.st_mode & stat.S_IXUSR else "100644", content
        durable = not self._in_sandbox
        return with_contents(self._store, tree, files, durable=durable) if files else tree

    def _write_edits(self, indexed: str, holding: str, tree: str) -> bool:
        """If only the content of a few files differs, write those, and leave the index behind."""
        with batch(self._store, *COMPARING) as streams:
            changed = differences(*streams, holding, tree)
        if len(changed) > _MOST_EDITS or any(d.old_mode != d.new_mode for d in changed):
            return False
        with batch(self._store, *READING) as streams:
            # Git takes a file with other line ends for changed, until its index is made anew.
            if any(b"\r" in look_up(*streams, each.new).content for each in changed):
                return False
        self._write_notes(indexed, [*{*self._read_notes()[1], *(each.path for each in changed)}])
        git = self._store.over(self._root, scratch_index(self._store))
        entries = joined(f"{each.new_mode} {each.new}\t{each.path}" for each in changed)
        git.run("update-index", "-z", "--index-info", feed=entries)
        git.run("checkout-index", "--all", "--force")
        return True

    def _catch_up(self, paths: Collection[str], tree: str) -> bool:
        """Give the index the tree's version of these files. False if it has that already."""
        raw = self.git.run("diff-index", "--cached", "-z", "--no-renames", tree, "--")
        behind = (each for each in parse_differences(raw) if each.path in paths)
        if entries := joined(f"{each.old_mode} {each.old}\t{each.path}" for each in behind):
            self._unlock()
            self._write_notes(None, self._read_notes()[1])
            self.git.run("update-index", "-z", "--index-info", feed=entries)
        return bool(entries)

    def _mark_checked(self, looked: float) -> None:
        """Git reads each file that is as new as the index, at every look. After that second is
        over, one look is enough, since any later edit shows in the file's times.
        """
        with suppress(OSError):
            second, fraction = divmod(os.stat(self._path).st_mtime_ns, 10**9)
            if fraction and looked > second + _RECENT_SECONDS:  # a whole second marks it as done
                os.utime(self._path, (second + 1, second + 1))

    def _unlock(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self._path}.lock")  # of a git that was killed

    def _paths(self) -> frozenset[str]:
        if (stamp := file_stamp(self._path)) is None:
            return frozenset()
        if stamp != self._listed[0]:
            self._listed = stamp, frozenset(split(self.git.run("ls-files", "-z")))
        return self._listed[1]

    def _look(self) -> _Look:
        known, began = self._paths(), time.time()
        return _Look(began, known, set(split(self.git.run("diff-files", "-z", "--name-only"))))

    def _add(self, found: dict[str, tuple[float, int]], any_size: Collection[str]) -> list[str]:
        """Store files, again if they were being written. Return those that were."""
        in_flux: list[str] = []
        for attempts_left in reversed(range(_ATTEMPTS)):
            if not found:
                break
            git = self.git.using(*_AS_PACK) if len(found) >= _PACK_FROM else self.git
            flags = ("--add", "--remove", "--replace", "-z", "--stdin")
            result = git.call("update-index", *flags, feed=joined(sorted(found)))
            if not attempts_left:
                checked(result)
            for path in _REFUSED_NAME.findall(os.fsdecode(result.stderr)):
                self.left_out[path] = "unreadable"
            now = self._examine(found, any_size)
            if result.returncode:
                self._unlock()
                found = now
                continue
            moved = [path for path in found if found[path] != now.get(path)]
            in_flux += moved
            found = {path: now[path] for path in moved if path in now}
            if attempts_left:
                self._remove(moved)
        return in_flux

    def _remove(self, paths: Collection[str]) -> None:
        if paths:
            # Last first: git shifts the rest of the index for each entry that it removes.
            feed = joined(sorted(paths, reverse=True))
            self.git.run("update-index", "--force-remove", "-z", "--stdin", feed=feed)

    def _examine(
        self, paths: Collection[str], any_size: Collection[str]
    ) -> dict[str, tuple[float, int]]:
        """The change time and size of each path that can be stored."""
        found = {}
        folders = {f"{self._root}/{path}".rpartition("/")[0] for path in paths}
        linked = {folder for folder in folders if os.path.realpath(folder) != folder}
        for path in paths:
            whole = f"{self._root}/{path}"
            if linked and os.path.dirname(whole) in linked:
                continue
            try:
                status = os.lstat(whole)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                self.left_out[path] = "unreadable"
                continue
            regular = stat.S_ISREG(status.st_mode)
            if regular and not os.access(whole, os.R_OK):
                self.left_out[path] = "unreadable"
            elif (
                regular and status.st_size > self._limits["max_file_size"] and path not in any_size
            ):
                self.left_out[path] = "too-large"
            elif regular or stat.S_ISLNK(status.st_mode):
                found[path] = status.st_ctime, status.st_size
        if sum(size for _, size in found.values()) > self._limits["max_size"]:
            raise TooLarge(f"more than {self._limits['max_size']:,} bytes")
        return found

    def _read_notes(self) -> tuple[str | None, list[str]]:
        try:
            with open(self._notes, "rb") as file:
                tree, recent = json.load(file)
        except (FileNotFoundError, ValueError):
            return None, []
        return tree, recent

    def _write_notes(self, tree: str | None, recent: list[str]) -> None:
        write_whole(self._notes, json.dumps([tree, recent]))


def _open_plainly(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
