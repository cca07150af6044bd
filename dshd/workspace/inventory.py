"""All the files of a large tree, worked out from those of the last one that was asked about."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dshd.workspace.portable.git import GitFailure
from dshd.workspace.trees import Deltas, Entry, Trees, folders_of


class Paths:
    """What follows from a tree's paths alone. Trees that differ only in content share it."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = list(paths)
        self._named: dict[str, tuple[str, ...]] = {}

    @cached_property
    def folders(self) -> set[str]:
        """The root is ""."""
        return {"", *folders_of(self._paths)}

    def named(self, pattern: str) -> tuple[str, ...]:
        if pattern not in self._named:
            matches = re.compile(pattern).fullmatch
            self._named[pattern] = tuple(p for p in self._paths if matches(p, p.rfind("/") + 1))
        return self._named[pattern]


class Inventory(NamedTuple):
    tree: str
    files: Mapping[str, Entry]  # in git's order
    paths: Paths


_latest: WeakKeyDictionary[Trees, Inventory] = WeakKeyDictionary()


def inventory(trees: Trees, tree: str) -> Inventory:
    found = None
    if last := _latest.get(trees):
        with suppress(GitFailure):  # that tree may have been freed
            found = _after(last, tree, trees.compare(last.tree, tree))
    if found is None:
        found = Inventory(tree, files := trees.entries(tree), Paths(files))
    _latest[trees] = found
    return found


def _after(last: Inventory, tree: str, deltas: Deltas) -> Inventory:
    if not deltas:
        return last
    files = dict(last.files)
    for path, (_, new) in deltas.items():
        if new:
            files[path] = new
        else:
            del files[path]
    if all(delta.status == "modified" for delta in deltas.values()):
        return Inventory(tree, files, last.paths)
    files = {path: files[path] for path in sorted(files, key=os.fsencode)}
    return Inventory(tree, files, Paths(files))
