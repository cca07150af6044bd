"""Reading the files and folders of one snapshot. Like all that calls git here, it blocks."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

from dshd.workspace.portable.git import checked, split
from dshd.workspace.portable.objects import FOLDER, Object, parse_tree
from dshd.workspace.trees import Entry, Trees, folders_of

T = TypeVar("T")

_NO_MATCH = 1  # git grep's exit code


class Folder(NamedTuple):
    files: list[str]  # symlinks too
    folders: list[str]


class Browser:
    def __init__(self, tree: str, look_up: Callable[[str], Object]) -> None:
        self._tree = tree
        self._look_up = look_up

    def read(self, path: str) -> bytes:
        """Empty if there is no such file."""
        return self._object(path, "blob")

    def folder(self, path: str) -> Folder:
        """Empty if there is no such folder. The root is ""."""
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
        return look(Browser(tree, look_up))


def missing_folders(trees: Trees, tree: str, folders: set[str]) -> set[str]:
    return folders and browse(trees, tree, lambda b: {f for f in folders if not any(b.folder(f))})


class Contents:
    """The files of one snapshot, each read when it is first asked for."""

    def __init__(self, trees: Trees, tree: str) -> None:
        self.tree = tree
        self._trees = trees
        self._texts: dict[str, str] = {}

    @cached_property
    def files(self) -> dict[str, Entry]:
        return self._trees.entries(self.tree)

    @cached_property
    def folders(self) -> set[str]:
        return {"", *folders_of(self.files)}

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
