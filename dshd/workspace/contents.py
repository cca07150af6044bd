"""A snapshot as files to look at. Like all that calls git here, it blocks."""

from functools import cached_property

from dshd.workspace.browser import browse
from dshd.workspace.portable.git import checked, split
from dshd.workspace.trees import Entry, Trees, parents

_NO_MATCH = 1  # git grep's exit code


class Contents:
    def __init__(self, trees: Trees, tree: str) -> None:
        self.tree = tree
        self._trees = trees
        self._texts: dict[str, str] = {}

    @cached_property
    def files(self) -> dict[str, Entry]:
        return self._trees.entries(self.tree)

    @cached_property
    def folders(self) -> set[str]:
        return {"", *(folder for path in self.files for folder in parents(path))}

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
