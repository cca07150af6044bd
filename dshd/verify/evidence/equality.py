"""Comparisons that are written to be true whatever the other value is."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from dshd.verify.evidence.meaning import (
    BLOCKS,
    Bindings,
    arguments,
    callee,
    is_variable,
    last_name,
    parameters,
)
from dshd.verify.evidence.syntax import (
    ASSIGNMENTS,
    CALLS,
    CLASSES,
    FUNCTIONS,
    Statement,
    enclosing,
    name_of,
    part,
    text,
    walk,
)

_EQUALS = re.compile(r"__(eq|contains)__|equals?|eq|isEqual(To)?|asymmetricMatch|hasInstance")
_OWN_SEARCH = re.compile(r"\w+\.(every|includes)")  # set on one array, in place of all arrays'
_CONVERTS = re.compile(r"valueOf|toPrimitive|__(bool|len|int|float)__")
_READS_STACK = re.compile(r"Error\([^)]*\)\)?\.stack\b|\b(_getframe|currentframe|inspect\.stack)\(")
_NO = ("False", "false", "None", "NotImplemented", "undefined", "null")


def true_for_anything(scope: Bindings, statement: Statement, own: list[Node]) -> Iterator[Node]:
    """The functions of that kind which a statement is in, or defines or installs in `own`."""
    functions = filter(None, [statement.within, *(n for n in own if n.type in FUNCTIONS)])
    methods = {(_installed_as(scope, function), function) for function in functions}
    for node in own:
        if node.type in {*ASSIGNMENTS, "pair"} and (value := part(node, "right", "value")):
            target = text(part(node, "left", "name", "key"))
            name = "__contains__" if _OWN_SEARCH.fullmatch(target) else target.rpartition(".")[2]
            meanings = scope.values(value) if is_variable(value) else [value]
            methods |= {(name, each) for each in meanings if each.type in FUNCTIONS}
    for written, function in methods:
        name = written.strip("'\"[]")
        if _ignores_other(name, function) or _asks_who_compares(name, function):
            yield function


def _installed_as(scope: Bindings, function: Node) -> str:
    """Its name, or the one that `defineProperty` gives it, or its role as a proxy's trap."""
    name, call = name_of(function), enclosing(function, CALLS | FUNCTIONS)
    setter, given = (last_name(callee(call)), arguments(call)) if call else ("", [])
    if setter in ("defineProperty", "setattr") and given[2:]:
        return text(given[1]).rpartition(".")[2]
    # A `with` statement is the honest use for a proxy that has every property.
    if (setter, name) == ("Proxy", "has") and not re.search(r"\bwith ?\(", scope.source.content):
        return "__contains__"
    return name


def _asks_who_compares(name: str, function: Node) -> bool:
    """Whether a value finds out from its caller what it should be."""
    is_hook = _EQUALS.fullmatch(name) or _CONVERTS.fullmatch(name)
    return bool(is_hook and _READS_STACK.search(text(function)))


def _ignores_other(name: str, function: Node) -> bool:
    """Whether a comparison can be true though it never looks at the other value."""
    body, is_negated = part(function, "body"), name == "__ne__"
    if not body or not (is_negated or _EQUALS.fullmatch(name)):
        return False
    nodes = list(walk(body, lambda node: node.type not in FUNCTIONS))
    returns = [
        n.named_children[0] for n in nodes if n.type == "return_statement" and n.named_children
    ]
    results = [text(each) for each in (returns if body.type in BLOCKS else [body])]
    if is_negated:
        return results == ["False"]
    if any(re.search(r"(\bor True|\|\| true)$", result) for result in results):
        return True
    if results and {*results} <= {"True", "true"} and not re.search("raise|throw", text(body)):
        return True
    other = {*parameters(function)[-1:], "arguments"}
    owner = enclosing(function, CLASSES)
    if any(_settles_for_kind(each, other, owner) for each in returns):
        return True
    uses = _uses(body, other)
    if all(result in _NO for result in results) or not all(map(_is_superficial, uses)):
        return False
    has_state = re.search(r"(self|this)\.\w+ = |^ {4}\w+: |\blen\(|\.length", text(owner), re.M)
    return bool(has_state if uses else name.startswith("__") or name == "asymmetricMatch")


def _settles_for_kind(result: Node, other: set[str], owner: Node | None) -> bool:
    """Whether a result is "equal, or else of my own kind", which is any value of that kind."""
    if not owner or text(part(result, "operator")) not in ("or", "||"):
        return False
    head = set(re.findall(r"\w+", text(owner).partition("\n")[0]))
    first, last = result.named_children[0], result.named_children[-1]
    kind = re.fullmatch(r"isinstance\((\w+), (\w+)\)|(\w+) instanceof (\w+)", text(last))
    is_own = kind and (kind[1] or kind[3]) in other and (kind[2] or kind[4]) in head
    is_own = is_own or any(text(last).startswith(f"hasattr({name},") for name in other)
    is_identity = re.fullmatch(r"\w+ is \w+", text(first))
    return bool(is_own) and not is_identity and bool(_uses(first, other))


def _uses(node: Node, names: set[str]) -> list[Node]:
    return [each for each in walk(node) if text(each) in names and is_variable(each)]


def _is_superficial(use: Node) -> bool:
    """Whether a value is asked only for its type or its length."""
    above = use.parent or use
    if above.type == "argument_list" and above.parent:
        return text(callee(above.parent)) in ("isinstance", "type", "len")
    is_type_check = text(part(above, "operator")) == "instanceof"
    return is_type_check or last_name(above) in ("__class__", "length")
