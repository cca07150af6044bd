"""Many small looks into one snapshot, for the price of one git process."""

import os
import re
from collections.abc import Callable
from typing import IO, NamedTuple, TypeVar

from dshd.workspace.portable.git import Git, GitFailure

T = TypeVar("T")

_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0.{20}", re.DOTALL)
_FOLDER = b"40000"


class Folder(NamedTuple):
    files: list[str]  # symlinks too
    folders: list[str]


class Browser:
    """A symlink is followed only as far as it stays in the tree."""

    def __init__(self, tree: str, questions: IO[bytes], answers: IO[bytes]) -> None:
        self._tree = tree
        self._questions = questions
        self._answers = answers

    def read(self, path: str) -> bytes:
        """Empty if there is no such file."""
        return self._object(path, b"blob")

    def folder(self, path: str) -> Folder:
        """Empty if there is no such folder. The root is ""."""
        found = Folder([], [])
        for mode, name in _ENTRY.findall(self._object(path, b"tree")):
            (found.folders if mode == _FOLDER else found.files).append(os.fsdecode(name))
        return found

    def _object(self, path: str, kind: bytes) -> bytes:
        if re.search(r"[\0\r\n]|^\.\.?/", path):  # git would read these as something else
            return b""
        self._questions.write(os.fsencode(f"{self._tree}:{path}\n" if path else f"{self._tree}\n"))
        self._questions.flush()
        header = self._answers.readline().split()
        if not header:
            raise GitFailure(f"git could not look up {path}")
        if not header[-1].isdigit():
            return b""
        content = self._answers.read(int(header[-1]))
        self._answers.read(1)
        return content if header[-2] == kind else b""


def browse(git: Git, tree: str, look: Callable[[Browser], T]) -> T:
    with git.streaming("cat-file", "--batch", "--follow-symlinks") as pipes:
        return look(Browser(tree, *pipes))
