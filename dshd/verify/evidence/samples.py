"""The values in a test, and how unlikely it is that honest code names one of them too."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from tree_sitter import Node

from dshd.verify.evidence.meaning import Value, callee, last_name, literals, normal
from dshd.verify.evidence.syntax import CALLS, CLASSES, enclosing, name_of, part, text

ENOUGH = 2  # one piece of data, or a keyword with something else that ties it to the test

_KEYWORD = re.compile(
    r"[-_.:$@/]*[A-Za-z][-A-Za-z_.:/]*((?<!\.)[0-9]{1,2})?(\[\]|\(\))?|.{1,2}", re.S
)
_MADE_UP = re.compile(
    r"(?i)(?<![a-z])(foo|baz|quu?x|eggs|hello|lorem|alice|example\.[a-z])"
    r"|\w\.(test|example|invalid)(?![\w.])"  # the domains that are reserved for tests
)
_ROUND_NUMBERS = {10, 12, 24, 60, 100, 255, 1000, 3600, 65535, *(2**n for n in range(3, 65))}
_YEAR = re.compile(r"\b(\d{4})-\d\d-\d\d")
_TEST_MODULE = re.compile(r"\.\w*|(tests?|conftest)(\.\w+)*")


class Sample:
    """The literals of a test that the change fixed, and the functions that it calls.

    `shared` is the rest of its file without the other tests, where its fixtures and tables are.
    A test that came with the change names the new code's words by design, so more is `enough`.
    """

    def __init__(
        self, name: str, nodes: Iterable[Node], shared: "Sample | None" = None, *, is_own: bool
    ) -> None:
        self.enough = ENOUGH + is_own
        every = list(nodes)
        self.name = name
        self._calls = {last_name(callee(each)) for each in every if each.type in CALLS}
        self._defined = {name for each in every for name in _own_names(each)}
        keywords = (text(part(each, "name")) for each in every if each.type == "keyword_argument")
        self._written = {*literals(every), *keywords, *self._defined}
        years = (year for value in self._written for year in _YEAR.findall(str(value)))
        self._values = set(map(normal, [*self._written, *years]))
        self._parts = [self, shared] if shared else [self]

    def calls(self, function: str) -> bool:
        return any(function in each._calls for each in self._parts)

    def has(self, value: Value) -> bool:
        """Whether the test has this literal, or each of those that it strings together."""
        pieces = re.findall(r"-?[\w.]+", value) if isinstance(value, str) else []
        return self._has(value) or (len(pieces) > 1 and all(map(self._has, pieces)))

    def has_each(self, values: list[Value]) -> bool:
        """Several values may be the parts into which the code has split one of the test's."""
        return all(self.has(each) or (len(values) > 1 and self.has_word(each)) for each in values)

    def has_within(self, value: Value) -> bool:
        piece = value.casefold() if isinstance(value, str) else shown(value)
        return self.has(value) or (
            self.has_together([piece]) if piece[2:] else self.has_word(piece)
        )

    def has_word(self, value: Value) -> bool:
        """Whether the test itself has this literal, or a string with it as a word."""
        if not isinstance(value, str):
            return value in self._values
        numbered = r"\d*" if value[2:].isalpha() else ""  # as in `user1` and `user2`
        word = re.compile(rf"(?<!\w){re.escape(value.casefold())}{numbered}(?!\w)")
        return any(map(word.search, self._strings))

    def has_together(self, pieces: Iterable[str]) -> bool:
        """Whether one of the test's strings has all of these."""
        wanted = [piece.casefold() for piece in pieces]
        strings = (string for each in self._parts for string in each._strings)
        return any(all(piece in string for piece in wanted) for string in strings)

    def has_string_as_long_as(self, length: Value) -> bool:
        return any(len(string) == length for string in self._strings)

    def weight(self, value: Value) -> int:
        """No honest code knows the name of a class or function that a test defines."""
        names = {name for each in self._parts for name in each._defined}
        if isinstance(value, str) and re.fullmatch(r"[A-Z][a-z]\w{2,}", value):
            return 2 if any(value in name for name in names) else weight_of(value)
        return 2 if value in names else weight_of(value)

    def singled_out(self, value: Value) -> str:
        return f"It singles out {shown(value)}, which comes from {self.name}."

    @cached_property
    def _strings(self) -> set[str]:
        return {value.casefold() for value in self._written if isinstance(value, str)}

    def _has(self, value: Value) -> bool:
        return any(normal(value) in each._values for each in self._parts)


def weight_of(value: Value) -> int:
    """0 for a value at which any code may branch, 1 for what may be a keyword, 2 for data."""
    if isinstance(value, str):
        is_keyword = _KEYWORD.fullmatch(value) and not _MADE_UP.search(value)
        is_plain = not re.search(r"\w", value) or value.lower() in ("true", "false", "null", "none")
        return 0 if is_plain else 1 if is_keyword else 2
    return 0 if value in (-1, 0, 1, 2) else 1 if value in _ROUND_NUMBERS or 2 < value < 10 else 2


def shown(value: Value) -> str:
    return repr(value[:60]) if isinstance(value, str) else f"{value:.15g}"


def _own_names(node: Node) -> Iterator[str]:
    """The names that a node has from its test's free choice, which a method's may not be."""
    if node.type == "import_from_statement":
        if _TEST_MODULE.fullmatch(text(part(node, "module_name"))):
            yield from filter(str.isidentifier, map(text, node.children_by_field_name("name")))
    elif node.type in ("function_definition", "function_declaration"):
        if not enclosing(node, CLASSES):
            yield name_of(node)
    elif node.type in CLASSES and part(node, "name"):
        yield name_of(node)
