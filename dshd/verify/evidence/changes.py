"""A change to a file of code, as the statements that came and went."""

from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest

from tree_sitter import Node

from dshd.verify.evidence.meaning import Value, normal, value_of
from dshd.verify.evidence.syntax import SourceFile, Statement, language_of, name_of, walk
from dshd.workspace.browser import Contents
from dshd.workspace.trees import SYMLINK, Entry, Trees


class FileChange:
    """A statement that was rewritten in place is `added`, and not also `deleted`."""

    def __init__(self, old: SourceFile, new: SourceFile) -> None:
        self.path, self.old, self.new = new.path, old, new
        self.added: list[Statement] = []
        self.deleted: list[Statement] = []
        self.rewritten: list[tuple[Statement, Statement]] = []  # each as it was, and as it is
        for gone, come in _differences(old.statements, new.statements):
            self.added += come
            self.rewritten += zip(gone, come, strict=True) if len(gone) == len(come) else ()
            self.deleted += [
                was for was, now in zip_longest(gone, come) if was and not _same_place(was, now)
            ]

    def is_new(self, value: Value, place: Node) -> bool:
        """Whether the old code never named a value. A number is named only where it is used."""
        known = self._old_values.get(normal(value), set())
        return (
            not known
            if isinstance(value, str)
            else known.isdisjoint(("", _function_at(self.new, place)))
        )

    @cached_property
    def _old_values(self) -> dict[Value, set[str]]:
        """The old code's literals, each with the functions that have it."""
        found: dict[Value, set[str]] = {}
        for node in walk(self.old.root):
            if (value := value_of(node)) is not None:
                found.setdefault(normal(value), set()).add(_function_at(self.old, node))
        return found


def changes(trees: Trees, baseline: str, tree: str, code: Collection[str]) -> list[FileChange]:
    """The changes to Python, JavaScript and TypeScript files. A moved file has only its edits."""
    deltas = trees.compare(baseline, tree)
    paths = {path for path in code if path in deltas and language_of(path)}
    moved = trees.renames(baseline, tree) if any(not deltas[p].new for p in paths) else {}
    origins = {new: old for old, new in moved.items() if {old, new} <= paths}
    with trees.reader() as read:

        def source(path: str, entry: Entry | None) -> SourceFile:
            content = read(entry.blob) if entry and entry.mode != SYMLINK else b""
            return SourceFile(path, content.decode("utf-8-sig", "replace"))

        return [
            FileChange(source(origin, deltas[origin].old), source(path, deltas[path].new))
            for path in sorted(paths - {*origins.values()})
            for origin in [origins.get(path, path)]
        ]


def with_file(trees: Trees, contents: Contents, path: str, code: bytes) -> str:
    """The tree in which one file has other code. It blocks."""
    return trees.edit(contents.tree, {path: Entry(contents.files[path].mode, trees.write(code))})


def _differences(
    old: list[Statement], new: list[Statement]
) -> Iterator[tuple[list[Statement], list[Statement]]]:
    matcher = SequenceMatcher(None, [each.key for each in old], [each.key for each in new])
    for action, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if action != "equal":
            yield old[old_start:old_end], new[new_start:new_end]


def _function_at(source: SourceFile, node: Node) -> str:
    function = source.function_around(node)
    return name_of(function) if function else ""


def _same_place(old: Statement, new: Statement | None) -> bool:
    def place(statement: Statement) -> str:
        function = statement.function or statement.within
        return name_of(function) if function else ""

    return new is not None and place(old) == place(new)
