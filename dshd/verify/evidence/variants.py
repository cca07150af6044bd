"""Small alterations to a change, which tests that check it ought to notice."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

from tree_sitter import Node

from dshd.verify.evidence.changes import changes
from dshd.verify.evidence.coverage import Run
from dshd.verify.evidence.edits import Edit, Variant, edits_of, excerpt, in_pattern, is_pattern
from dshd.verify.evidence.meaning import BLOCKS, NUMBERS, arguments, callee, is_constant, last_name
from dshd.verify.evidence.syntax import (
    ASSIGNMENTS,
    CALLS,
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

_NUMBER = re.compile(rb"\b[0-9]{1,9}\b")
_PATTERN_PIECE = re.compile(
    rb"\(\?|[*+})]\??|(?:\\.|\[(?:\\.|[^\]\\])+\]|.)(?P<optional>\?)?", re.S
)
_CODE_RANGE = re.compile(rb"\\[xu]([0-9a-fA-F]{2,4})-\\[xu][0-9a-fA-F]+")
_OTHER_BOUND = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_NEUTRAL = {"and": True, "&&": True, "or": False, "||": False}
_COMPARISONS = ("comparison_operator", "binary_expression")
# A number that is given a name is a setting, such as a timeout, and a near one does as well.
_NAMING = {*ASSIGNMENTS, "pair", "keyword_argument", "default_parameter", "typed_default_parameter"}
_NAMING |= {"assignment_pattern", "required_parameter", "public_field_definition"}


def variants(
    trees: Trees, baseline: str, tree: str, code: Collection[str], trace: Trace
) -> list[Variant]:
    """The first variants of the changed code that ran, the most telling kinds first. It blocks."""
    run = Run(trace, Contents(trees, tree))
    changed = [each for each in changes(trees, baseline, tree, code) if each.path in run.loaded]
    edits = [edit for change in changed for edit in edits_of(change, run)]
    undone = [edit.undone for edit in edits if not edit.only_defines]
    if len(undone) == 1:  # which gives the old behaviour, and that has had its run
        undone = []
    kinds = _checks, _clamps, _conversions, _patterns, _numbers, _bounds, _reversals
    altered = (variant for kind in kinds for edit in edits for variant in kind(edit))
    parts = [each for edit in edits for each in edit.parts][: MOST_VARIANTS // 2]
    found: dict[bytes, Variant] = {}
    old = {change.old.code for change in changed}
    for variant in chain(undone, parts, altered):
        if variant.code not in old:
            found.setdefault(variant.code, variant)
        if len(found) == MOST_VARIANTS:
            break
    return list(found.values())


def _new_tokens(edit: Edit) -> Iterator[tuple[Node, str]]:
    """The tokens of its new expressions, each with the type of the expression."""
    for statement in edit.statements:
        for token in statement.tokens:
            if token.parent and edit.has_new(token.parent):
                yield token, token.parent.type


def _numbers(edit: Edit) -> Iterator[Variant]:
    source, _, _, start, end, was = edit.undone
    gained = Counter(_NUMBER.findall(source.code[start:end])) - Counter(_NUMBER.findall(was))
    for token, within in _new_tokens(edit):
        if token.type in NUMBERS and token.text in gained and within not in _NAMING:
            yield _replaced(edit, token, str(int(text(token)) + 1))


def _bounds(edit: Edit) -> Iterator[Variant]:
    for token, within in _new_tokens(edit):
        if token.type in _OTHER_BOUND and within in _COMPARISONS:
            yield _replaced(edit, token, _OTHER_BOUND[token.type])


def _nodes(edit: Edit) -> Iterator[Node]:
    for statement in edit.statements:
        yield from walk(statement.node, lambda each: each.type not in BLOCKS)


def _clamps(edit: Edit) -> Iterator[Variant]:
    """A limit that no test meets may cut off results that are right."""
    for node in _nodes(edit):
        if node.type in CALLS and last_name(callee(node)) in ("min", "max") and edit.has_new(node):
            match sorted(arguments(node), key=is_constant):
                case [value, limit] if is_constant(limit) and not is_constant(value):
                    how = f"without the limit in `{excerpt(node)}`"
                    yield _replaced(edit, node, f"({text(value)})", how)


def _conversions(edit: Edit) -> Iterator[Variant]:
    """One that no test needs may lose something, such as the case of letters."""
    for node in _nodes(edit):
        is_bare = node.type in CALLS - {"new_expression"} and text(part(node, "arguments")) == "()"
        if is_bare and (value := part(callee(node), "object")) and edit.has_new(node):
            call = text(node).removeprefix(text(value)).strip()
            if not edit.has_new(value) and call.encode() not in edit.undone.replacement:
                yield _replaced(edit, node, text(value), f"without `{call}`")


def _patterns(edit: Edit) -> Iterator[Variant]:
    """A pattern that could take more, with no test minding, may take too little."""
    source, was = edit.undone.source, edit.undone.replacement
    for node in filter(is_pattern, _nodes(edit)):
        for piece in _PATTERN_PIECE.finditer(node.text or b""):
            if piece["optional"] and piece[0] not in was:
                yield in_pattern(source, node, *piece.span("optional"), b"*")
        for span in _CODE_RANGE.finditer(node.text or b""):
            if span[0] not in was and (first := int(span[1], 16)):
                yield in_pattern(source, node, *span.span(1), b"%0*x" % (len(span[1]), first - 1))


def _new_conditions(edit: Edit) -> Iterator[Node]:
    return (each for node in _nodes(edit) if (each := condition_of(node)) and edit.has_new(each))


def _checks(edit: Edit) -> Iterator[Variant]:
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
            yield _replaced(edit, check, always, f"without the check `{excerpt(check)}`")


def _is_chain(node: Node) -> bool:
    """Whether it joins checks with `and` or `or`, perhaps in parentheses."""
    if node.type == "parenthesized_expression":
        return any(map(_is_chain, node.named_children))
    return text(part(node, "operator")) in _NEUTRAL


def _compares(node: Node) -> bool:
    """Whether it is a chain of comparisons, and so no choice of a value, as `name or ""` is."""
    ends = [each for each in walk(node, _is_chain) if not _is_chain(each)]
    return _is_chain(node) and all(each.type in _COMPARISONS for each in ends)


def _reversals(edit: Edit) -> Iterator[Variant]:
    form = "(not ({}))" if edit.undone.source.is_python else "(!({}))"
    for node in _new_conditions(edit):
        yield _replaced(edit, node, form.format(text(node)), "with this condition reversed")


def _replaced(edit: Edit, node: Node, new: str, how: str = "") -> Variant:
    how = how or f"with `{new}` in place of `{text(node)}`"
    return Variant(edit.undone.source, line_of(node), how, *node.byte_range, new.encode())
