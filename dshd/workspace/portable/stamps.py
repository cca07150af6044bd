"""Telling that what git would read has not changed, which is far quicker than asking it again.

Take a stamp before asking git. A change in between then shows in the next stamp.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from .git import Git, checked

_QUIET_NS = 3 * 10**9  # some disks keep times to two seconds, and would hide a second change
_REF_FILES = ("HEAD", "config", "packed-refs", "reftable/tables.list")
_OWN_REFS = "dshd"  # in a sandbox, where each turn writes them and nothing asks about them


def file_stamp(path: str) -> Hashable:
    """Changes whenever the file does. None if it cannot be read."""
    with suppress(OSError):
        status = os.stat(path)
        if is_quiet(status) or not stat.S_ISREG(status.st_mode):
            return version_of(status)
        with open(path, "rb") as file:
            return hash(file.read())
    return None


class Entries(NamedTuple):
    """What a folder has. One that cannot be read has nothing."""

    files: frozenset[str] = frozenset()  # symlinks too
    folders: frozenset[str] = frozenset()
    special: frozenset[str] = frozenset()  # the names that begin with ".git", in lower case
    is_readable: bool = False


class Folders:
    """The folders under `root`, each listed again only once it has changed.

    Their paths end with a slash, and the root's is "".
    """

    def __init__(self, root: str) -> None:
        self.root = root
        self._listed: dict[str, tuple[Hashable, Entries]] = {}

    def read(self, path: str) -> tuple[Entries, int]:
        """A folder, and when its names last changed by the disk's clock."""
        try:
            status = os.stat(f"{self.root}/{path}")
            version, folder = self._listed.get(path, (None, None))
            if folder is None or version != version_of(status):
                can_keep, folder = is_quiet(status), _list(f"{self.root}/{path}")
                self._listed[path] = version_of(status) if can_keep else None, folder
        except OSError:
            return Entries(), 0
        return folder, status.st_ctime_ns

    def changed(self, path: str) -> int:
        """Only the time that `read` gives."""
        with suppress(OSError):
            return os.stat(f"{self.root}/{path}").st_ctime_ns
        return 0

    def walk(self, skips: Callable[[str], bool]) -> Iterator[tuple[str, Entries, int]]:
        waiting = [""]
        while waiting:
            folder, changed = self.read(path := waiting.pop())
            yield path, folder, changed
            if folder.folders:
                inner = (f"{path}{name}/" for name in folder.folders if name != ".git")
                waiting += (each for each in inner if not skips(each))


def git_folders(git_dir: str) -> tuple[str, str]:
    """A repository's own folder, and the one that it shares with its other worktrees.

    A worktree or a submodule has a file in place of `.git`, which names the folder.
    """
    if named := first_line(git_dir).removeprefix("gitdir: "):
        git_dir = os.path.join(os.path.dirname(git_dir), named)
    return git_dir, os.path.join(git_dir, first_line(f"{git_dir}/commondir"))


def first_line(path: str) -> str:
    """Empty if there is no such file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return os.fsdecode(file.readline(4096)).rstrip("\r\n")
    return ""


def ask_refs(root: str, *args: str) -> bytes:
    """The output of a git command that reads nothing but a repository's refs and config."""
    stamps: list[Hashable] = []
    for folder in dict.fromkeys(map(os.path.realpath, git_folders(f"{root}/.git"))):
        stamps += (folder, *(file_stamp(f"{folder}/{name}") for name in _REF_FILES))
        for above, inner, names in os.walk(f"{folder}/refs"):
            if above == f"{folder}/refs" and _OWN_REFS in inner:
                inner.remove(_OWN_REFS)
            stamps += ((above, name, file_stamp(f"{above}/{name}")) for name in names)
            if any(os.path.islink(f"{above}/{name}") for name in inner):
                return _ask(root, args)
    return _remembered(root, args, hash(tuple(stamps)))


@lru_cache(maxsize=32)
def _remembered(root: str, args: tuple[str, ...], stamp: int) -> bytes:
    return _ask(root, args)


def _ask(root: str, args: tuple[str, ...]) -> bytes:
    return checked(Git.repository(root).call(*args, timeout=60)).stdout


def _list(path: str) -> Entries:
    files, folders = [], []
    with os.scandir(path) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                files.append(entry.name)
    hidden = (name.lower() for name in files + folders if name[0] == ".")
    special = frozenset(name for name in hidden if name.startswith(".git"))
    return Entries(frozenset(files), frozenset(folders), special, is_readable=True)


def version_of(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_quiet(status: os.stat_result) -> bool:
    """Whether any further change will show in its times.

    Disks that keep whole seconds, as some over a network do, may not keep a folder's at all.
    """
    changed = status.st_ctime_ns
    return changed % 10**9 != 0 and time.time_ns() - changed > _QUIET_NS
