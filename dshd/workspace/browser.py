"""Many small looks into one snapshot, for the price of one git process."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from dshd.workspace.trees import Object, Trees

T = TypeVar("T")

_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0.{20}", re.DOTALL)
_FOLDER = b"40000"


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
        for mode, name in _ENTRY.findall(self._object(path, "tree")):
            (found.folders if mode == _FOLDER else found.files).append(os.fsdecode(name))
        return found

    def _object(self, path: str, kind: str) -> bytes:
        if re.search(r"[\0\r\n]|^\.\.?/", path):  # git would read these as something else
            return b""
        found = self._look_up(f"{self._tree}:{path}" if path else self._tree)
        return found.content if found.kind == kind else b""


def browse(trees: Trees, tree: str, look: Callable[[Browser], T]) -> T:
    with trees.objects() as look_up:
        return look(Browser(tree, look_up))
