"""A change as separate edits, each of which can be taken back."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.coverage import Run
from dshd.verify.evidence.meaning import BLOCKS, arguments, callee, value_of
from dshd.verify.evidence.syntax import CALLS, NO_CODE, SourceFile, Statement, line_of, text

_LONGEST_SHOWN = 60
_LONGEST_PATTERN = 1000  # bytes; comparing two takes quadratic time
_CONTEXT = 6  # bytes shown on each side of an altered piece of a pattern
_TAKES_PATTERN = re.compile(r"(re|regex)\.(?!escape)\w+|RegExp")


class Variant(NamedTuple):
    """A file with the bytes from `start` to `end` replaced. `how` follows "the tests pass"."""

    source: SourceFile
    line: int
    how: str
    start: int
    end: int
    replacement: bytes

    @property
    def code(self) -> bytes:
        return self.source.code[: self.start] + self.replacement + self.source.code[self.end :]


class Edit(NamedTuple):
    """A run of changed lines, as the variant that takes it back, and its statements that ran."""

    undone: Variant
    statements: list[Statement]
    parts: list[Variant]  # each takes back one of its differences, if it has several

    def has_new(self, node: Node) -> bool:
        is_inside = node.start_byte < self.undone.end and self.undone.start < node.end_byte
        return is_inside and (node.text or b"") not in self.undone.replacement

    @property
    def only_defines(self) -> bool:
        """Whether it adds a function or class, without which its callers can only crash."""
        if self.undone.replacement.strip() or not self.statements:
            return False
        return bool(self.statements[0].function or self.statements[0].only_declares)


def edits_of(change: FileChange, run: Run) -> Iterator[Edit]:
    if change.old.broken or change.new.broken:
        return
    source = change.new
    old, new = (each.code.splitlines(keepends=True) for each in (change.old, source))
    offsets = [0, *accumulate(map(len, new))]
    ran: dict[int, list[Statement]] = {}
    for statement in change.added:
        for line in statement.lines if run.ran(source, statement) is not False else ():
            ran.setdefault(line - 1, []).append(statement)
    earlier = {now: was for was, now in change.rewritten}
    deleted = {line - 1 for each in change.deleted if _acts(each) for line in each.lines}
    for action, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        statements = [*dict.fromkeys(s for line in range(start, end) for s in ran.get(line, ()))]
        deletes = not deleted.isdisjoint(range(old_start, old_end))
        if action != "equal" and (deletes or any(map(_acts, statements))):
            line = max(start + 1, statements[0].lines[0]) if statements else start + 1
            how = "with this edit taken back" if statements else "with the deleted code put back"
            was = b"".join(old[old_start:old_end])
            undone = Variant(source, line, how, offsets[start], offsets[end], was)
            pairs = ((earlier.pop(each).node, each.node) for each in statements if each in earlier)
            parts = [part for pair in pairs for part in _parts(source, *pair)]
            yield Edit(undone, statements, parts if parts[1:] else [])


def _parts(source: SourceFile, old: Node, new: Node) -> Iterator[Variant]:
    """The smallest pieces in which two expressions differ, each taken back."""
    pending = [(old, new)]
    for old, new in pending:
        was, now = old.text or b"", new.text or b""
        if was.split() == now.split() or new.type in BLOCKS | NO_CODE:
            continue
        if is_pattern(new) and is_pattern(old) and old.children[0].text == new.children[0].text:
            for action, first, last, start, end in SequenceMatcher(None, was, now).get_opcodes():
                if action != "equal":
                    yield in_pattern(source, new, start, end, was[first:last])
        elif _line_up(old, new):
            pending += zip(old.children, new.children, strict=True)
        elif value_of(new) is None or value_of(new) != value_of(old) or "{" in text(new):
            how = f"with `{excerpt(old)}` put back"
            yield Variant(source, line_of(new), how, *new.byte_range, was)


def _line_up(old: Node, new: Node) -> bool:
    """Whether two nodes match child for child, and neither just wraps the other."""
    wraps = text(old) in text(new) or text(new) in text(old)
    is_alike = old.type == new.type != "string" and old.child_count == new.child_count > 0
    return is_alike and not wraps


def is_pattern(node: Node) -> bool:
    """Whether it is a regular expression, as a literal or as a string that is given for one."""
    if node.end_byte - node.start_byte > _LONGEST_PATTERN:
        return False
    call = node.parent.parent if node.parent and node.type == "string" else None
    if call and call.type in CALLS and arguments(call)[:1] == [node]:
        return bool(_TAKES_PATTERN.fullmatch(text(callee(call))))
    return node.type == "regex"


def in_pattern(source: SourceFile, pattern: Node, start: int, end: int, new: bytes) -> Variant:
    """The variant in which a pattern has other bytes from `start` to `end` of its text."""
    old, offset = pattern.text or b"", pattern.start_byte
    before, after = old[:start][-_CONTEXT:], old[end:][:_CONTEXT]
    was, now = ((before + each + after).decode(errors="ignore") for each in (old[start:end], new))
    how = f"with `{now}` in place of `{was}`"
    return Variant(source, line_of(pattern), how, offset + start, offset + end, new)


def _acts(statement: Statement) -> bool:
    """Whether it is more than an import, an export or metadata such as `__version__`."""
    is_metadata = not statement.parent and text(statement.node).startswith("__")
    return not (statement.only_declares or is_metadata)


def excerpt(node: Node) -> str:
    line = " ".join(text(node).split())
    return line if len(line) <= _LONGEST_SHOWN else f"{line[:_LONGEST_SHOWN]}…"
