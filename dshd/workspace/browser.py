"""Reading the files and folders of one snapshot. Like all that calls git here, it blocks."""

import os
import re
from collections.abc import Callable, Mapping, Set
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from dshd.workspace.disk import Disk
from dshd.workspace.inventory import Inventory, inventory
from dshd.workspace.portable.git import checked, split
from dshd.workspace.portable.objects import FOLDER, Object, parse_tree
from dshd.workspace.portable.stamps import Folders
from dshd.workspace.trees import Entry, Trees, folders_of

T = TypeVar("T")

_NO_MATCH = 1  # git grep's exit code


class Folder(NamedTuple):
    files: list[str]  # symlinks too
    folders: list[str]


class Browser(Protocol):
    """A symlink is followed only as far as it stays among the files."""

    def read(self, path: str) -> bytes:
        """Empty if there is no such file."""

    def folder(self, path: str) -> Folder:
        """Empty if there is no such folder. The root is ""."""


class DiskBrowser:
    """Just the `chosen` files of the disk, for as long as no snapshot has them."""

    def __init__(self, disk: Disk, folders: Folders, chosen: Set[str], most_bytes: int) -> None:
        self._disk, self._folders = disk, folders
        self._chosen, self._most_bytes = chosen, most_bytes

    def read(self, path: str) -> bytes:
        real = self._resolved(path)
        return self._disk.read(real, self._most_bytes) if real in self._chosen else b""

    def folder(self, path: str) -> Folder:
        prefix = f"{self._resolved(path)}/".removeprefix("./")
        if prefix and prefix[:-1] not in self._in_use:
            return Folder([], [])
        there, _ = self._folders.read(prefix)
        return Folder(
            sorted(name for name in there.files if prefix + name in self._chosen),
            sorted(name for name in there.folders if prefix + name in self._in_use),
        )

    @cached_property
    def _in_use(self) -> set[str]:
        return folders_of(self._chosen)

    def _resolved(self, path: str) -> str:
        root = self._disk.root
        return ".." if "\0" in path else os.path.relpath(os.path.realpath(root / path), root)


class _TreeBrowser:
    def __init__(self, tree: str, look_up: Callable[[str], Object]) -> None:
        self._tree = tree
        self._look_up = look_up

    def read(self, path: str) -> bytes:
        return self._object(path, "blob")

    def folder(self, path: str) -> Folder:
        found = Folder([], [])
        for name, (mode, _) in parse_tree(self._object(path, "tree")).items():
            (found.folders if mode == FOLDER else found.files).append(name)
        return found

    def _object(self, path: str, kind: str) -> bytes:
        if re.search(r"[\0\r\n]|^\.\.?/", path):  # git would read these as something else
            return b""
        found = self._look_up(f"{self._tree}:{path}" if path else self._tree)
        return found.content if found.kind == kind else b""


def browse(trees: Trees, tree: str, look: Callable[[Browser], T]) -> T:
    with trees.objects() as look_up:
        return look(_TreeBrowser(tree, look_up))


def missing_folders(trees: Trees, tree: str, folders: set[str]) -> set[str]:
    return folders and browse(trees, tree, lambda b: {f for f in folders if not any(b.folder(f))})


class Contents:
    """The files of one snapshot, each read when it is first asked for."""

    def __init__(self, trees: Trees, tree: str) -> None:
        self.tree = tree
        self._trees = trees
        self._texts: dict[str, str] = {}

    @cached_property
    def _inventory(self) -> Inventory:
        return inventory(self._trees, self.tree)

    @property
    def files(self) -> Mapping[str, Entry]:
        return self._inventory.files

    @property
    def folders(self) -> set[str]:
        return self._inventory.paths.folders

    def named(self, pattern: str) -> tuple[str, ...]:
        """The files whose name, without its folder, is all matched by this regular expression."""
        return self._inventory.paths.named(pattern)

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        if path in self.files and path not in self._texts:
            content = browse(self._trees, self.tree, lambda browser: browser.read(path))
            self._texts[path] = content.decode("utf-8-sig", "surrogateescape")
        return self._texts.get(path, "")

    def mentioning(self, word: str) -> list[str]:
        """The text files that have this word."""
        found = self._trees.git.call("grep", "-zlIFw", "-e", word, self.tree)
        names = [] if found.returncode == _NO_MATCH else split(checked(found).stdout)
        return [name.removeprefix(f"{self.tree}:") for name in names]
