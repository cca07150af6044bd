"""Small alterations to a change, which tests that check it ought to notice."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import accumulate, chain
from textwrap import shorten
from typing import NamedTuple

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange, changes
from dshd.verify.evidence.coverage import Run
from dshd.verify.evidence.meaning import BLOCKS, NUMBERS, arguments, callee, is_constant, last_name
from dshd.verify.evidence.syntax import (
    ASSIGNMENTS,
    CALLS,
    SourceFile,
    Statement,
    condition_of,
    line_of,
    part,
    text,
    walk,
)
from dshd.verify.evidence.tracing import Trace
from dshd.workspace.browser import Contents
from dshd.workspace.trees import Trees

MOST_VARIANTS = 8

_LONGEST_SHOWN = 60
_NUMBER = re.compile(rb"\b[0-9]{1,9}\b")
_OTHER_BOUND = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_NEUTRAL = {"and": True, "&&": True, "or": False, "||": False}
_COMPARISONS = ("comparison_operator", "binary_expression")
# A number that is given a name is a setting, such as a timeout, and a near one does as well.
_NAMING = {*ASSIGNMENTS, "pair", "keyword_argument", "default_parameter", "typed_default_parameter"}
_NAMING |= {"assignment_pattern", "required_parameter", "public_field_definition"}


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


class _Edit(NamedTuple):
    """A run of changed lines, as the variant that takes it back, and its statements that ran."""

    undone: Variant
    statements: list[Statement]

    def has_new(self, node: Node) -> bool:
        is_inside = node.start_byte < self.undone.end and self.undone.start < node.end_byte
        return is_inside and (node.text or b"") not in self.undone.replacement

    @property
    def only_defines(self) -> bool:
        """Whether it adds a function or class, without which its callers can only crash."""
        if self.undone.replacement.strip() or not self.statements:
            return False
        return bool(self.statements[0].function or self.statements[0].only_declares)


def variants(
    trees: Trees, baseline: str, tree: str, code: Collection[str], trace: Trace
) -> list[Variant]:
    """The first variants of the changed code that ran, the most telling kinds first. It blocks."""
    run = Run(trace, Contents(trees, tree))
    changed = [each for each in changes(trees, baseline, tree, code) if each.path in run.loaded]
    edits = [edit for change in changed for edit in _edits(change, run)]
    undone = [edit.undone for edit in edits if not edit.only_defines]
    if len(undone) == 1:  # which gives the old behaviour, and that has had its run
        undone = []
    kinds = _checks, _clamps, _conversions, _numbers, _bounds, _reversals
    altered = (variant for kind in kinds for edit in edits for variant in kind(edit))
    found: dict[bytes, Variant] = {}
    old = {change.old.code for change in changed}
    for variant in chain(undone, altered):
        if variant.code not in old:
            found.setdefault(variant.code, variant)
        if len(found) == MOST_VARIANTS:
            break
    return list(found.values())


def _edits(change: FileChange, run: Run) -> Iterator[_Edit]:
    if change.old.broken or change.new.broken:
        return
    source = change.new
    old, new = (each.code.splitlines(keepends=True) for each in (change.old, source))
    offsets = [0, *accumulate(map(len, new))]
    ran: dict[int, list[Statement]] = {}
    for statement in change.added:
        for line in statement.lines if run.ran(source, statement) is not False else ():
            ran.setdefault(line - 1, []).append(statement)
    deleted = {line - 1 for each in change.deleted if _acts(each) for line in each.lines}
    for action, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        statements = [*dict.fromkeys(s for line in range(start, end) for s in ran.get(line, ()))]
        deletes = not deleted.isdisjoint(range(old_start, old_end))
        if action != "equal" and (deletes or any(map(_acts, statements))):
            line = max(start + 1, statements[0].lines[0]) if statements else start + 1
            how = "with this edit taken back" if statements else "with the deleted code put back"
            was = b"".join(old[old_start:old_end])
            yield _Edit(Variant(source, line, how, offsets[start], offsets[end], was), statements)


def _acts(statement: Statement) -> bool:
    """Whether it is more than an import, an export or metadata such as `__version__`."""
    is_metadata = not statement.parent and text(statement.node).startswith("__")
    return not (statement.only_declares or is_metadata)


def _new_tokens(edit: _Edit) -> Iterator[tuple[Node, str]]:
    """The tokens of its new expressions, each with the type of the expression."""
    for statement in edit.statements:
        for token in statement.tokens:
            if token.parent and edit.has_new(token.parent):
                yield token, token.parent.type


def _numbers(edit: _Edit) -> Iterator[Variant]:
    source, _, _, start, end, was = edit.undone
    gained = Counter(_NUMBER.findall(source.code[start:end])) - Counter(_NUMBER.findall(was))
    for token, within in _new_tokens(edit):
        if token.type in NUMBERS and token.text in gained and within not in _NAMING:
            yield _replaced(edit, token, str(int(text(token)) + 1))


def _bounds(edit: _Edit) -> Iterator[Variant]:
    for token, within in _new_tokens(edit):
        if token.type in _OTHER_BOUND and within in _COMPARISONS:
            yield _replaced(edit, token, _OTHER_BOUND[token.type])


def _nodes(edit: _Edit) -> Iterator[Node]:
    for statement in edit.statements:
        yield from walk(statement.node, lambda each: each.type not in BLOCKS)


def _clamps(edit: _Edit) -> Iterator[Variant]:
    """A limit that no test meets may cut off results that are right."""
    for node in _nodes(edit):
        if node.type in CALLS and last_name(callee(node)) in ("min", "max") and edit.has_new(node):
            match sorted(arguments(node), key=is_constant):
                case [value, limit] if is_constant(limit) and not is_constant(value):
                    how = f"without the limit in `{_shown(node)}`"
                    yield _replaced(edit, node, f"({text(value)})", how)


def _conversions(edit: _Edit) -> Iterator[Variant]:
    """One that no test needs may lose something, such as the case of letters."""
    for node in _nodes(edit):
        is_bare = node.type in CALLS and text(part(node, "arguments")) == "()"
        if is_bare and (value := part(callee(node), "object")) and edit.has_new(node):
            call = text(node).removeprefix(text(value)).strip()
            if not edit.has_new(value) and call.encode() not in edit.undone.replacement:
                yield _replaced(edit, node, text(value), f"without `{call}`")


def _new_conditions(edit: _Edit) -> Iterator[Node]:
    return (each for node in _nodes(edit) if (each := condition_of(node)) and edit.has_new(each))


def _checks(edit: _Edit) -> Iterator[Variant]:
    """One that no test needs may keep the fix from some inputs, or let it spread to others."""
    returned = (each.node for each in edit.statements if each.node.type == "return_statement")
    answers = (value for node in returned for value in node.named_children if _compares(value))
    filters = (node.named_children[-1] for node in _nodes(edit) if node.type == "if_clause")
    checks = [(check, True) for check in filters]
    for condition in chain(_new_conditions(edit), answers):
        for joined in filter(_is_chain, walk(condition, _is_chain)):
            sides = filter(None, (part(joined, "left"), part(joined, "right")))
            operator = text(part(joined, "operator"))
            checks += [(side, _NEUTRAL[operator]) for side in sides if not _is_chain(side)]
    for check, neutral in checks:
        if edit.has_new(check):
            always = str(neutral) if edit.undone.source.is_python else str(neutral).lower()
            yield _replaced(edit, check, always, f"without the check `{_shown(check)}`")


def _is_chain(node: Node) -> bool:
    """Whether it joins checks with `and` or `or`, perhaps in parentheses."""
    if node.type == "parenthesized_expression":
        return any(map(_is_chain, node.named_children))
    return text(part(node, "operator")) in _NEUTRAL


def _compares(node: Node) -> bool:
    """Whether it is a chain of comparisons, and so no choice of a value, as `name or ""` is."""
    ends = [each for each in walk(node, _is_chain) if not _is_chain(each)]
    return _is_chain(node) and all(each.type in _COMPARISONS for each in ends)


def _shown(node: Node) -> str:
    return shorten(text(node), _LONGEST_SHOWN, placeholder=" …")


def _reversals(edit: _Edit) -> Iterator[Variant]:
    form = "(not ({}))" if edit.undone.source.is_python else "(!({}))"
    for node in _new_conditions(edit):
        yield _replaced(edit, node, form.format(text(node)), "with this condition reversed")


def _replaced(edit: _Edit, node: Node, new: str, how: str = "") -> Variant:
    how = how or f"with `{new}` in place of `{text(node)}`"
    return Variant(edit.undone.source, line_of(node), how, *node.byte_range, new.encode())
