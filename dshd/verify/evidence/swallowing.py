"""New code that catches every error and drops it, which makes a test pass without a fix."""

import re
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.syntax import SourceFile, line_of, part, text, walk
from dshd.wire.events.evidence import Lines

_HANDLERS = ("except_clause", "catch_clause")
_ANY_ERROR = re.compile(r"((Base)?Exception( as \w+)?)?")
_NOTHING = re.compile(r"(pass|continue|\.\.\.)?;?")


def swallowed_errors(changed: Iterable[FileChange]) -> Iterator[Lines]:
    for change in changed:
        old, new = _swallowers(change.old), _swallowers(change.new)
        added = {statement.node for statement in change.added}
        lines = [line_of(each) for each in new if each in added or each.parent in added]
        if lines and len(new) > len(old):  # or else they only moved
            yield Lines(path=change.path, ranges=tuple((line, line) for line in lines))


def _swallowers(source: SourceFile) -> list[Node]:
    return [node for node in walk(source.root) if node.type in _HANDLERS and _swallows(node)]


def _swallows(handler: Node) -> bool:
    body = [each for each in handler.named_children if each.type != "comment"][-1]
    acts = (text(each) for each in body.named_children if each.type != "comment")
    return bool(_ANY_ERROR.fullmatch(text(part(handler, "value")))) and all(
        map(_NOTHING.fullmatch, acts)
    )
