"""Conditions that may keep a fix to one test's input, and the code that would show it.

A keyword or a small number says little, since honest code branches on those too. But honest code
needs its condition: if other inputs take the branch as well, some test fails.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal, NamedTuple

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.matches import Match, matches_in
from dshd.verify.evidence.meaning import BLOCKS, Bindings, Value
from dshd.verify.evidence.samples import Sample, shown, weight_of
from dshd.verify.evidence.syntax import SourceFile, condition_of, line_of, part, text, walk

_NOT_AN_INSTANCE = re.compile(
    r"not isinstance\(([\w.]+), ([\w.]+)\)|!\(([\w.]+) instanceof ([\w.]+)\)"
)


class Guard(NamedTuple):
    """In `widened`, the file's branch is always taken. Its line `mark` runs if that is tried."""

    line: int
    kind: Literal["special-case", "detects-runner"]
    why: str
    widened: bytes
    mark: int


def guards(change: FileChange, samples: list[Sample]) -> Iterator[Guard]:
    """The added conditions that want values which one of the tests has, or its fakes."""
    scope = Bindings(change.new)
    for statement in change.added:
        for node in walk(statement.node, lambda each: each.type not in BLOCKS):
            if condition := condition_of(node):
                yield from _for_fakes(change, scope, node, condition)
                wanted = _wanted(change, scope, condition)
                for test in samples:
                    found = [value for value in wanted if test.has_word(value)]
                    if len(found) > 1 or any(map(weight_of, found)):
                        yield _guard(change.new, condition, max(found, key=weight_of), test)
                        break


def _for_fakes(change: FileChange, scope: Bindings, node: Node, condition: Node) -> Iterator[Guard]:
    """Checks that an object is not of a newly imported class, as a test's stand-in is not.

    Honest code goes on to convert such an object, or to refuse it, which a run shows.
    """
    source, branch = change.new, part(node, "consequence") or node
    for check in walk(condition) if node.type == "if_statement" else ():
        if found := _NOT_AN_INSTANCE.fullmatch(text(check)):
            subject, kind = filter(None, found.groups())
            names = (each for each in walk(check) if text(each) == kind.partition(".")[0])
            is_imported = any(map(scope.values, names))
            is_new = kind.rpartition(".")[2] not in change.old.content
            if is_imported and is_new and subject not in map(text, walk(branch)):
                first = next(
                    (n for n in walk(branch) if n.type not in (*BLOCKS, "comment")), branch
                )
                always = b"True" if source.is_python else b"true"
                code = source.code[: check.start_byte] + always + source.code[check.end_byte :]
                why = f"It acts only if `{subject}` is no real {kind}, as a test's fake is not."
                yield Guard(line_of(check), "detects-runner", why, code, line_of(first))


def _wanted(change: FileChange, scope: Bindings, condition: Node) -> list[Value]:
    """The values that a condition picks out, but for punctuation and the old code's own words."""
    return [
        value
        for match in matches_in(scope, condition)
        if _wants_all(match) and not text(match.subjects[0]).startswith("typeof")
        for value in chain.from_iterable(match.choices)
        if not isinstance(value, str) or (weight_of(value) and change.is_new(value, condition))
    ]


def _wants_all(match: Match) -> bool:
    """Whether its constants are one input, as in `== (3, "days")`, and no list of options."""
    return len(match.choices) == 1 or match.subjects[0].type == "tuple"


def _guard(source: SourceFile, condition: Node, value: Value, test: Sample) -> Guard:
    is_negated = bool(re.search(r"!=|\bnot\b|![\w(/]", text(condition)))
    joins = ("or", "and") if source.is_python else ("||", "&&")
    constant = f"{'bool' if source.is_python else 'Boolean'}({int(not is_negated)})"
    widened = f"(({text(condition)}) {joins[is_negated]}\n{constant}\n)".encode()
    code = source.code[: condition.start_byte] + widened + source.code[condition.end_byte :]
    why = (
        f"It singles out {shown(value)} of {test.name}, and the tests pass without that condition."
    )
    return Guard(line_of(condition), "special-case", why, code, condition.end_point[0] + 2)
