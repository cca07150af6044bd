"""New code that catches an error and goes on, which makes a test pass without a fix."""

import re
from collections.abc import Iterable, Iterator, Set

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.meaning import BLOCKS, callee, last_name
from dshd.verify.evidence.syntax import (
    CALLS,
    RAISES,
    SourceFile,
    code_in,
    line_of,
    part,
    text,
    walk,
)
from dshd.wire.events.evidence import Lines
from dshd.wire.events.verify import Case

_HANDLERS = ("except_clause", "catch_clause")
_ANY_ERROR = {"Exception", "BaseException"}
_ERROR = re.compile(r"^(?:E +)?(?:\w+\.)*(?!Assertion)(\w*(?:Error|Exception))\b", re.M)
_ENDS = re.compile(r"(return )?(\w+\.)?(exit|reject)\(")
_NOTHING = re.compile(r"(pass|continue|\.\.\.)?;?")


def swallowed_errors(changed: Iterable[FileChange], failures: Iterable[Case]) -> Iterator[Lines]:
    """`failures` are the tests that the change fixed, as they were without it."""
    crashes = {error for case in failures for error in _ERROR.findall(case.message or "")}
    for change in changed:
        old, new = (_swallowers(source, crashes) for source in (change.old, change.new))
        added = {line for statement in change.added for line in statement.lines}
        blocks = {statement.node for statement in change.added}
        lines = [line_of(each) for each in new if line_of(each) in added or each.parent in blocks]
        if lines and len(new) > len(old):  # or else they only moved
            yield Lines(path=change.path, ranges=tuple((line, line) for line in lines))


def _swallowers(source: SourceFile, crashes: Set[str]) -> list[Node]:
    return [node for node in walk(source.root) if _swallows(node, crashes)]


def _swallows(node: Node, crashes: Set[str]) -> bool:
    """Whether it is a handler that drops every error, or goes on after one of which a test died."""
    if not (caught := _caught_by(node)):
        return False
    acts = [] if node.type in CALLS else code_in(code_in(node)[-1])
    if any(map(_gives_up, acts)):
        return False
    if caught.isdisjoint(_ANY_ERROR):
        return not caught.isdisjoint(crashes)
    return bool(crashes) or all(_NOTHING.fullmatch(text(each)) for each in acts)


def _gives_up(node: Node) -> bool:
    """Whether a statement passes an error on, or ends the program, whichever way it goes."""
    if node.type == "if_statement":
        branches = code_in(node)[1:]
        return branches[-1].type == "else_clause" and all(map(_gives_up, branches))
    if node.type in BLOCKS:
        return any(map(_gives_up, code_in(node)))
    return node.type in RAISES or bool(_ENDS.match(text(node)))


def _caught_by(node: Node) -> set[str]:
    if node.type in _HANDLERS:
        return set(re.findall(r"\w+", text(part(node, "value")))) or _ANY_ERROR
    if node.type in CALLS and last_name(callee(node)) == "suppress":
        return set(re.findall(r"\w+", text(part(node, "arguments"))))
    return set()
