"""Conditions that may keep a fix to one test's input, and the code that would show it.

A keyword or a small number says little, since honest code branches on those too. But honest code
needs its condition: if other inputs take the branch as well, some test fails.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.matches import Match, matches_in
from dshd.verify.evidence.meaning import BLOCKS, Bindings, Value
from dshd.verify.evidence.samples import Sample, shown, weight_of
from dshd.verify.evidence.syntax import SourceFile, condition_of, line_of, text, walk


class Guard(NamedTuple):
    """In `widened`, the file's branch is always taken. Its line `mark` runs for other inputs."""

    line: int
    why: str
    widened: bytes
    mark: int


def guards(change: FileChange, samples: list[Sample]) -> Iterator[Guard]:
    """The added conditions that want values which one of the tests has."""
    scope = Bindings(change.new)
    for statement in change.added:
        for node in walk(statement.node, lambda each: each.type not in BLOCKS):
            if condition := condition_of(node):
                wanted = _wanted(change, scope, condition)
                for test in samples:
                    found = [value for value in wanted if test.has_word(value)]
                    if len(found) > 1 or any(map(weight_of, found)):
                        yield _guard(change.new, condition, max(found, key=weight_of), test)
                        break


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
    return Guard(line_of(condition), why, code, condition.end_point[0] + 2)
