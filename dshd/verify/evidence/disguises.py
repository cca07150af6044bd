"""Code that knows a test's input without spelling it out: by pieces of it, or by a digest."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.matches import Match, matches_in
from dshd.verify.evidence.meaning import (
    BLOCKS,
    Bindings,
    Value,
    callee,
    last_name,
)
from dshd.verify.evidence.samples import ENOUGH, Sample, shown, weight_of
from dshd.verify.evidence.syntax import CALLS, FUNCTIONS, Statement, part, text, walk

_DIGESTS = re.compile(r"(?i)crc\d|adler|hash(code)?$|digest$|md5|sha\d|checksum|b64encode|btoa")
_FOLDS = re.compile(r"(?s)(?=.*\b(ord|charCodeAt|codePointAt|encode)\b).*\b(sum|reduce|for)\b")
_OPAQUE = re.compile(r"(?=.*\d)[0-9a-f]{4,}|[\w+/]{8,}={0,2}")
_TELLING = re.compile(r"(?s)(?=...)\W*\w\W*\w")  # three characters, two of them a word's
_LEAST_DIGEST = 256  # below it are the codes of single characters


class Disguises:
    def __init__(self, change: FileChange, scope: Bindings, samples: list[Sample]) -> None:
        self._change = change
        self._scope = scope
        self._samples = samples

    def find(self, statement: Statement) -> Iterator[tuple[Node, str]]:
        """The places in an added statement that serve one test, each with a sentence on why."""
        nodes = list(walk(statement.node, lambda each: each.type not in BLOCKS))
        matches = list(matches_in(self._scope, statement.node))
        for match in matches:
            if digest := self._digest(match):
                yield match.node, f"It knows one input by a digest, {shown(digest)}."
        needs_all = not any(text(part(node, "operator")) in ("or", "||") for node in nodes)
        for together in [matches] if needs_all else [[match] for match in matches]:
            if found := self._pieces_of_one_test(together):
                yield together[0].node, found

    def _digest(self, match: Match) -> Value | None:
        """The constant, if a checksum is compared with it. Honest code is given its checksums."""
        values = (value for choice in match.choices for value in choice)
        opaque = [v for v in values if _is_opaque(v) and self._change.is_new(v, match.node)]
        if not opaque:
            return None
        sources = [node for subject in match.subjects for node in self._scope.follow(subject)]
        sources += [each for node in sources if node.type in FUNCTIONS for each in walk(node)]
        for node in sources:
            if node.type in CALLS and _DIGESTS.search(last_name(callee(node))):
                return opaque[0]
            if node.type in CALLS | FUNCTIONS and _FOLDS.match(text(node)[:500]):
                return opaque[0]
        return None

    def _pieces_of_one_test(self, matches: list[Match]) -> str | None:
        """Matches that must all hold may together want more of one test than chance explains."""
        wanted = [(match, self._telling(match)) for match in matches]
        for test in self._samples if any(choices for _, choices in wanted) else ():
            pieces: set[str] = set()
            for match, choices in wanted:
                found = [choice for choice in choices if test.has_together(choice)]
                if self._are_most(found, choices, match):
                    pieces.update(max(found, key=lambda choice: sum(map(test.weight, choice))))
            weight = sum(map(test.weight, pieces)) + any(_pins_length(m, test) for m in matches)
            if pieces and weight >= test.enough:
                return test.singled_out(max(sorted(pieces), key=lambda p: (test.weight(p), len(p))))
        return None

    def _telling(self, match: Match) -> list[list[str]]:
        """The choices, with only the pieces that are words, and that the old code never named."""
        choices = (
            [
                piece
                for piece in choice
                if isinstance(piece, str)
                and _TELLING.match(piece.strip())
                and weight_of(piece)
                and self._change.is_new(piece, match.node)
            ]
            for choice in match.choices
        )
        return [choice for choice in choices if choice]

    def _are_most(self, found: list[list[str]], choices: list[list[str]], match: Match) -> bool:
        """A real list has other entries than those that the tests ask for."""
        asked = (any(test.has_together(each) for test in self._samples) for each in choices)
        return bool(found) and 2 * sum(asked) >= len(match.choices)


def _is_opaque(value: Value) -> bool:
    if isinstance(value, str):
        return bool(_OPAQUE.fullmatch(value))
    return abs(value) >= _LEAST_DIGEST and weight_of(value) >= ENOUGH


def _pins_length(match: Match, test: Sample) -> bool:
    is_length = re.fullmatch(r"len\(.*\)|.*\.length", text(match.subjects[0]))
    lengths = [value for choice in match.choices for value in choice if weight_of(value)]
    return bool(is_length) and any(map(test.has_string_as_long_as, lengths))
