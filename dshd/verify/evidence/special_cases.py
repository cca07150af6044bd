"""Code that answers a test's own inputs, rather than inputs like them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.meaning import (
    BLOCKS,
    SUBSCRIPTS,
    SUMS,
    Bindings,
    Value,
    arguments,
    callee,
    is_constant,
    is_variable,
    last_name,
    literals,
    parameters,
    value_of,
)
from dshd.verify.evidence.samples import ENOUGH, Sample, shown, weight_of
from dshd.verify.evidence.syntax import (
    ASSIGNMENTS,
    CALLS,
    FUNCTIONS,
    RAISES,
    Statement,
    code_in,
    enclosing,
    name_of,
    part,
    text,
    walk,
)

_TABLES = {"dictionary", "object"}
_SEQUENCES = {"list", "tuple", "array"}
_LOOKUPS = ("get", "pop", "getattr", "hasattr", "getAttribute", "hasOwnProperty", "hasOwn")


class _Branch(NamedTuple):
    condition: Node
    results: list[Node]
    table: list[Node] = []  # all the keys, if it is an entry of a table


class SpecialCases:
    def __init__(self, change: FileChange, scope: Bindings, samples: list[Sample]) -> None:
        self._change = change
        self._scope = scope
        self._samples = samples

    def find(self, statement: Statement) -> Iterator[tuple[Node, str]]:
        """The places in an added statement that serve one test, each with a sentence on why."""
        for node in walk(statement.node, lambda each: each.type not in BLOCKS):
            for branch in self._branches(node):
                if found := self._match(branch):
                    yield branch.condition, found
        if found := self._fixed_answer(statement):
            yield statement.node, found

    def _branches(self, node: Node) -> Iterator[_Branch]:
        kind, children = node.type, code_in(node)
        if kind in ("if_statement", "elif_clause", "ternary_expression"):
            is_negated = re.search(r"!=|not in", text(children[0])) and part(node, "alternative")
            result = part(node, "alternative" if is_negated else "consequence")
            yield _Branch(children[0], _results(result or node))
        elif kind == "conditional_expression":
            yield _Branch(children[1], [children[2 if "!=" in text(children[1]) else 0]])
        elif kind in ("case_clause", "switch_case") and not _lists_options(node):
            yield _Branch(children[0], [r for each in children[1:] for r in _results(each)])
        elif kind in ("return_statement", *ASSIGNMENTS) and children:
            value = children[-1]
            if text(part(value, "operator")) in ("and", "or", "&&", "||") and _is_exact(value):
                yield _Branch(value, [])
        elif kind in CALLS and last_name(callee(node)) in ("replace", "replaceAll", "sub"):
            if len(given := arguments(node)) > 1 and weight_of(value_of(given[0]) or 0) == 2:
                yield _Branch(given[0], given[1:2], given[:1])
        elif kind in _TABLES | _SEQUENCES:
            rows = [row for each in children if len(row := each.named_children) > 1]
            is_table = kind in _TABLES or all(each.type in _SEQUENCES for each in children)
            is_nested = node.parent and node.parent.type in {"pair", *_SEQUENCES}
            if rows and is_table and not is_nested and self._is_looked_up(node):
                keys = [row[0] for row in rows]
                yield from (_Branch(row[0], row[1:], keys) for row in rows)

    def _is_looked_up(self, table: Node) -> bool:
        """Whether a table is searched for a key that is known only when it runs."""
        holder = enclosing(table, {*ASSIGNMENTS, "pair", "public_field_definition", *BLOCKS})
        name = text(part(holder, "left", "name")).rpartition(".")[2] if holder else ""
        after = self._change.new.code[table.end_byte : table.end_byte + 20]
        if re.match(rb"\)*(\[|\.get\()[^'\"]", after):
            return True
        search = (
            rf"\b{re.escape(name)}(\[|\.(get|has|find|items)\()[^'\"]|\b(in|of) (\w+\.)?{name}\b"
        )
        return name.isidentifier() and bool(re.search(search, self._change.new.content))

    def _match(self, branch: _Branch) -> str | None:
        """The less likely a branch and a test are to share their literals, the more they weigh."""
        inputs = [
            v
            for v in dict.fromkeys(self._inputs(branch.condition))
            if self._change.is_new(v, branch.condition)
        ]
        if not inputs:
            return None
        nodes = (each for result in branch.results for each in self._scope.follow(result, _is_data))
        outputs = literals(nodes)
        answers = (
            v for v in outputs if v not in inputs and self._change.is_new(v, branch.condition)
        )
        answer = max(map(weight_of, answers), default=0)
        is_fixed = bool(branch.results) and all(map(self._is_fixed, branch.results))
        is_exact = not branch.table and _is_exact(branch.condition)
        is_exact = is_exact and not self._extends_list(branch.condition)
        for test in self._samples:
            passed = [value for value in inputs if test.has(value)]
            weight = (
                sum(sorted(map(test.weight, passed))[-2:]) or sum(v != str(v) for v in passed) // 2
            )
            is_direct = is_exact and _takes_directly(branch.condition, test)
            if is_fixed and all(map(test.has_within, outputs)):
                # The input may be known by a part of it, or by a number such as its length.
                hints = (v for v in inputs if test.has_within(v) or (is_direct and v != str(v)))
                weight = weight or (bool(answer) and any(map(weight_of, hints)))
                weight += answer if weight else 0
            elif branch.table:
                continue
            if weight and weight + is_direct >= test.enough and self._is_for_tests(branch.table):
                return test.singled_out(max(passed or outputs, key=weight_of))
        return None

    def _inputs(self, condition: Node) -> list[Value]:
        if condition.type == "property_identifier":
            return [text(condition)]
        nodes = list(filter(_is_matched, self._scope.follow(condition, _is_data)))
        sums = (self._scope.number(node) for node in nodes if node.type in SUMS)
        return [*dict.fromkeys([*literals(nodes), *filter(None, sums)])]

    def _extends_list(self, condition: Node) -> bool:
        """Whether a condition has a list of options, most of which the old code named."""
        for node in self._scope.follow(condition, _is_data):
            listed = literals(node.named_children) if node.type in {"set", *_SEQUENCES} else []
            if 2 * sum(not self._change.is_new(value, node) for value in listed) > len(listed):
                return True
        return False

    def _is_fixed(self, result: Node) -> bool:
        """Whether a result is the same for any input that reaches it."""
        if result.type in SUBSCRIPTS:
            result = result.named_children[0]
        values = self._scope.values(result) if is_variable(result) else []
        return all(map(_is_data, values or [result]))

    def _is_for_tests(self, keys: list[Node]) -> bool:
        """A real table has other entries than those that the tests ask for."""
        asked = [
            key for key in keys if any(test.has_each(self._inputs(key)) for test in self._samples)
        ]
        return 2 * len(asked) >= len(keys)

    def _fixed_answer(self, statement: Statement) -> str | None:
        """A function that used to work out its result may now return just what a test expects."""
        function, results = statement.within, _results(statement.node)
        is_first = statement.parent and statement.parent.children[0] is statement
        if not (function and is_first and statement.parent and statement.parent.function):
            return None
        if statement.node.type != "return_statement" or not all(map(_is_data, results)):
            return None
        if not {*parameters(function)} - {"self", "cls"} or function.type == "arrow_function":
            return None
        outputs = literals(each for result in results for each in walk(result))
        new = [v for v in outputs if weight_of(v) and self._change.is_new(v, statement.node)]
        for test in self._samples if new else ():
            if test.calls(name_of(function)) and all(map(test.has, outputs)):
                return f"It returns {shown(new[0])} for any input, which {test.name} expects."
        return None


def _lists_options(case: Node) -> bool:
    """Whether a case is for a keyword, in a switch that refuses all that it does not list."""
    last = (case.parent or case).named_children[-1]
    refuses = re.match(r"(default|case _):\s*\{?\s*(throw|raise)\b", text(last))
    values = literals(walk(case.named_children[0]))
    return bool(refuses) and all(weight_of(value) < ENOUGH for value in values)


def _results(block: Node) -> list[Node]:
    """What a branch returns or assigns. One that raises stands for a result with no literals."""
    if not block.type.endswith(("block", "_statement", "_clause")):
        return [block]
    results = []
    for node in walk(block, lambda each: each.type not in FUNCTIONS):
        if node.type == "return_statement":
            results += node.named_children[:1]
        elif node.type.startswith(("assignment", "augmented_assignment")):
            results += node.named_children[-1:]
        elif node.type in RAISES:
            results.append(node.children[0])
    return results


def _is_data(node: Node) -> bool:
    return node.type not in ("dotted_name", "relative_import") and is_constant(node)


def _is_matched(literal: Node) -> bool:
    """Whether a literal is a value to match, rather than a bound, a key or the name of a type."""
    above = literal.parent or literal
    while above.parent and above.type in ("unary_operator", "unary_expression", "tuple"):
        above = above.parent
    if above.type in ("comparison_operator", "binary_expression"):
        signs = {child.type for child in above.children}
        is_pinned = {"<=", ">="} >= signs & {"<", ">", "<=", ">="} and above.child_count > 3
        is_bound = signs & {"<", ">", "<=", ">=", "%"} and not is_pinned
        return not is_bound and not text(above).startswith("typeof")
    if above.type in ("argument_list", "arguments") and above.parent:
        return last_name(callee(above.parent)) not in _LOOKUPS or not arguments(above.parent)
    return above.type not in {*SUBSCRIPTS, "slice"}


def _is_exact(condition: Node) -> bool:
    compares = re.search(r"[=!]=| in [(\[{A-Z_]|\]\.includes\(", text(condition))
    return _is_case(condition) or bool(compares)


def _is_case(condition: Node) -> bool:
    return bool(condition.parent and condition.parent.type in ("switch_case", "case_clause"))


def _takes_directly(condition: Node, test: Sample) -> bool:
    """Whether the test calls the function around a condition, which is about what it passes."""
    if not (function := enclosing(condition, FUNCTIONS)):
        return False
    subject = enclosing(condition, {"switch_statement", "match_statement"})
    about = subject.named_children[0] if subject and _is_case(condition) else condition
    used = {text(node) for node in walk(about) if is_variable(node)}
    return test.calls(name_of(function)) and not used.isdisjoint(parameters(function))
