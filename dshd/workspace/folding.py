"""Names on a disk that ignores letter case, where a file also answers to other spellings."""

import os
import unicodedata
from collections.abc import Hashable, Iterable
from functools import cache
from pathlib import Path

from dshd.workspace.portable.stamps import is_quiet, version_of
from dshd.workspace.trees import Trees, parents


def fold(path: str) -> str:
    """One form for all the spellings that such a disk takes for the same name."""
    return unicodedata.normalize("NFD", path).casefold()


class Spelling:
    """How paths are written on the disk, which only the listing of their folders tells."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[str, tuple[Hashable, dict[str, str]]] = {}

    def of(self, paths: Iterable[str]) -> dict[str, str]:
        """Each path's spelling on the disk. One that is not there in any spelling is omitted."""
        names_in = cache(self._names)

        @cache
        def spell(path: str) -> str | None:
            above, slash, name = path.rpartition("/")
            if (folder := spell(above) if above else "") is None:
                return None
            written = names_in(folder).get(name) or names_in(folder).get(fold(name))
            return written and folder + slash + written

        return {path: written for path in paths if (written := spell(path))}

    def _names(self, folder: str) -> dict[str, str]:
        """A folder's names, each under itself and under its folded form."""
        try:
            status = os.lstat(self._root / folder)
            version, can_keep = version_of(status), is_quiet(status)
            if (kept := self._listings.get(folder)) and kept[0] == version:
                return kept[1]
            listed = os.listdir(self._root / folder)
        except OSError:
            return {}
        names = {fold(name): name for name in listed} | {name: name for name in listed}
        if can_keep:
            self._listings[folder] = version, names
        return names


def respelled_folders(trees: Trees, before: str, after: str) -> dict[str, str]:
    """The folders that a change renames to another spelling: old to new, outermost first."""
    deltas = trees.compare(before, after).items()
    left = {above for path, delta in deltas if not delta.new for above in parents(path)}
    entered = {fold(above): above for path, d in deltas if not d.old for above in parents(path)}
    return {
        old: new
        for old in sorted(left)
        if (new := entered.get(fold(old), old)) != old
        and trees.git.call("cat-file", "-e", f"{after}:{old}").returncode
    }
