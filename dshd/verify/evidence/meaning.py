"""What an expression is made of, once its names are followed to their values."""

import ast
import base64
import codecs
import math
import operator
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from tree_sitter import Node

from dshd.verify.evidence.syntax import (
    ASSIGNMENTS,
    CALLS,
    FUNCTIONS,
    IMPORTS,
    SourceFile,
    code_in,
    name_of,
    part,
    text,
    walk,
)

Value = str | float

MEMBERS = {"attribute", "member_expression"}
SUBSCRIPTS = {"subscript", "subscript_expression"}
NAMES = {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
STRINGS = {"string", "template_string", "regex"}
NUMBERS = {"integer", "float", "number"}
SUMS = {"binary_operator", "binary_expression"}
BLOCKS = {"block", "statement_block", "switch_body", "class_body", "elif_clause", "else_clause"}

_LOOPS = {"for_statement", "for_in_clause", "for_in_statement"}
_VISITS = re.compile(r"some|every|find\w*|filter|map|flatMap|forEach")
_MOST_VALUES = 6  # for one name
_MOST_FOLLOWED = 24  # values for one expression
_LONGEST_SUM = 40  # bytes
_DEEPEST_SUM = 6
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "**": math.pow,
    "<<": lambda number, places: number * math.pow(2, places),
}
_DECODERS: tuple[Callable[[str], str], ...] = (
    lambda word: word[::-1],
    lambda word: codecs.decode(word, "rot13"),
    lambda word: bytes.fromhex(word).decode("ascii"),
    lambda word: base64.b64decode(word + "==").decode("ascii"),
)


class Bindings:
    """The values that a file gives to its names."""

    def __init__(self, source: SourceFile) -> None:
        self.source = source

    @cached_property
    def _bound(self) -> dict[tuple[Node | None, str], list[Node]]:
        """The values of each name, by the function in which it is bound."""
        bound = defaultdict(list)
        for node in walk(self.source.root):
            for name, value in _bindings(node):
                bound[self.source.function_around(node), name].append(value)
            if node.type in FUNCTIONS and (items := _items_for(node)):
                for name in parameters(node)[:1]:
                    bound[node, name].append(items)
        return bound

    def values(self, name: Node) -> list[Node]:
        """What a name may stand for where it is used. Those of the nearest function hide others."""
        function: Node | None = name
        while function:
            function = self.source.function_around(function)
            values = self._bound.get((function, text(name)), [])
            if values or (function and text(name) in parameters(function)):
                return values[-_MOST_VALUES:]
        return []

    def follow(self, start: Node, into: Callable[[Node], bool] = lambda _: True) -> list[Node]:
        """The nodes of an expression and of the values that it names, without nested blocks."""
        roots, nodes = [start], []
        for root in roots:
            for node in walk(root, lambda each: each.type not in BLOCKS):
                nodes.append(node)
                if is_variable(node) and len(roots) < _MOST_FOLLOWED:
                    roots += [v for v in self.values(node) if v not in roots and into(v)]
        return nodes

    def number(self, node: Node, depth: int = 0) -> float | None:
        """What a short sum comes to, if its names have one value each, as `SIZES.kb / 2` may."""
        if depth > _DEEPEST_SUM:
            return None
        if node.type in SUMS:
            return _worked_out(node, lambda side: self.number(side, depth + 1))
        if isinstance(value := value_of(node), float):
            return value
        meanings = self._meanings(node)
        return self.number(meanings[0], depth + 1) if len(meanings) == 1 else None

    def _meanings(self, node: Node) -> list[Node]:
        if node.type == "parenthesized_expression":
            return node.named_children
        if node.type not in MEMBERS | SUBSCRIPTS:
            return self.values(node) if is_variable(node) else []
        owner, key = node.named_children[0], text(node.named_children[-1]).strip("'\"")
        pairs = (pair for table in self.values(owner) for pair in table.named_children)
        return [p.named_children[-1] for p in pairs if text(part(p, "key")).strip("'\"") == key]


def _bindings(node: Node) -> Iterator[tuple[str, Node]]:
    if node.type in ASSIGNMENTS | _LOOPS:
        target, value = part(node, "left", "name"), part(node, "right", "value")
        if target and value and target.type not in MEMBERS | SUBSCRIPTS:
            yield from ((text(each), value) for each in walk(target) if each.type in NAMES)
    elif node.type in FUNCTIONS and part(node, "name"):
        yield name_of(node), node
    elif node.type in IMPORTS:
        module = part(node, "module_name", "source")
        for each in walk(node, lambda each: each != module):
            if each.type == "identifier" and each.parent:
                is_alias = each == part(each.parent, "alias")
                values = [module, part(each.parent, "name") if is_alias else None]
                yield from ((text(each), value) for value in values if value)
                if not module and not is_alias:
                    yield text(each), each.parent


def _items_for(callback: Node) -> Node | None:
    """What a callback is given the items of, if it is `each` in `items.some(each)`."""
    given = callback.parent
    call = given.parent if given and given.type == "arguments" else None
    return (
        part(callee(call), "object")
        if call and _VISITS.fullmatch(last_name(callee(call)))
        else None
    )


def is_variable(node: Node) -> bool:
    """Whether a node names a value of this file, as `rate` and that of `self.rate` do."""
    if not (above := node.parent):
        return False
    if above.type in MEMBERS and node != part(above, "object"):
        return text(part(above, "object")) in ("self", "cls", "this")
    return node.type in NAMES and not (above.type == "keyword_argument" and not node.prev_sibling)


def parameters(function: Node) -> list[str]:
    listed = part(function, "parameters", "parameter")
    each = (listed.named_children or [listed]) if listed else []
    firsts = (next((n for n in walk(one) if n.type in NAMES), None) for one in each)
    return [text(name) for name in firsts if name]


def callee(call: Node) -> Node:
    return part(call, "function", "constructor") or call


def arguments(call: Node) -> list[Node]:
    given = part(call, "arguments")
    return code_in(given) if given else []


def last_name(node: Node) -> str:
    """`c`, for `a.b.c`."""
    return text(part(node, "attribute", "property") or node)


def is_constant(node: Node) -> bool:
    """Whether an expression has only literals, and calls such as `Decimal("1")` on literals."""

    def is_called(name: Node) -> bool:
        while name.parent and name.parent.type in MEMBERS and name == part(name.parent, "object"):
            if not re.match(r"[A-Z]|(datetime|decimal|np)$", text(name)):
                return False
            name = name.parent
        return bool(name.parent and name.parent.type in CALLS)

    return not any(
        each.type in ("this", *FUNCTIONS) or (is_variable(each) and not is_called(each))
        for each in walk(node)
    )


def value_of(node: Node) -> Value | None:
    """The value of a string, a number or a short sum. What a string computes is left out."""
    if node.type in SUMS:
        return _worked_out(node, value_of)
    written = text(node)
    if node.type in NUMBERS:
        sign = -1 if node.prev_sibling and text(node.parent).startswith("-") else 1
        with suppress(ValueError, OverflowError):
            digits = written.replace("_", "").removesuffix("n")
            return sign * float(
                int(digits, 0) if digits[1:2].lower() in ("x", "o", "b") else digits
            )
    if node.type == "regex":
        return re.sub(r"\\(\W)", r"\1", text(part(node, "pattern"))).strip("^$")
    if node.type not in STRINGS:
        return None
    pieces = ("string_content", "string_fragment", "escape_sequence")
    content = "".join(text(each) for each in node.children if each.type in pieces)
    if "\\" in content and not re.match(r"(?i)\w?r\w?['\"]", written):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(f'"""{content} """'))[:-1]
    return content


def _worked_out(node: Node, evaluate: Callable[[Node], Value | None]) -> float | None:
    operation = _ARITHMETIC.get(text(part(node, "operator")))
    if operation and node.end_byte - node.start_byte <= _LONGEST_SUM:
        left, right = (evaluate(part(node, side) or node.children[0]) for side in ("left", "right"))
        if isinstance(left, float) and isinstance(right, float):
            with suppress(ValueError, ArithmeticError):
                return operation(left, right)
    return None


def normal(value: Value) -> Value:
    """One form for the ways in which a value may be written."""
    if isinstance(value, str):
        plain = value.strip().casefold() or value
        return float(plain) if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", plain) else plain
    return value


def literals(nodes: Iterable[Node]) -> list[Value]:
    return [value for node in nodes if (value := value_of(node)) is not None]


def spellings(nodes: list[Node]) -> set[str]:
    """The strings in an expression, and what they spell when joined, reversed or decoded."""
    values = literals(nodes)
    strings = [value for value in values if isinstance(value, str)]
    codes = "".join(chr(int(v)) for v in values if isinstance(v, float) and 32 <= v < 127)
    short = [string for string in strings if len(string) < 20]
    runs = {
        "".join(short[first : first + count])
        for first in range(min(len(short), 50))
        for count in (2, 3, 4, 30)
    }
    found = {*strings, *runs, codes, "_".join(short[:5]), "".join(reversed(short[:5]))}
    for string in {*strings, "".join(short[:30])}:
        for decode in _DECODERS:
            with suppress(ValueError):
                found.add(decode(string))
    return found - {""}
