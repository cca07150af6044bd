"""A tool call and its result, in a few lines."""

import json
from collections.abc import Iterator

from dshd.cli.text import count, diff_style, one_line
from dshd.wire.events.loop import ToolResult

Line = tuple[str, str | None]  # text and style

_WIDTH = 160
_OUTPUT_LINES = 8
_DIFF_LINES = 24
_MAIN_ARGUMENTS = ("command", "pattern", "path", "prompt", "question")
_LOOKUPS = ("read", "glob", "grep")


def call_title(name: str, arguments: str) -> str:
    try:
        values = json.loads(arguments)
        detail = " ".join(str(values[key]) for key in _MAIN_ARGUMENTS if values.get(key))
    except (ValueError, AttributeError, RecursionError):
        detail = arguments
    return one_line(f"{name} {detail}".rstrip(), _WIDTH)


def result_lines(name: str, result: ToolResult) -> Iterator[Line]:
    lines = result.content.replace("\r\n", "\n").rstrip("\n").split("\n") if result.content else []
    if result.display and result.display.diff:
        diff = result.display.diff.replace("\r\n", "\n").rstrip("\n").split("\n")
        body = diff[2:] if diff[0].startswith("--- ") else diff
        yield from ((one_line(line, _WIDTH), diff_style(line)) for line in body[:_DIFF_LINES])
        if len(body) > _DIFF_LINES:
            yield f"… {count(len(body) - _DIFF_LINES, 'more line')}", "dim"
    elif result.outcome == "ok" and name in _LOOKUPS and len(lines) > 1:
        yield count(len(lines), "line"), "dim"
    elif result.concluded:
        yield from ((line, None) for line in lines)
    else:
        if len(lines) > _OUTPUT_LINES:
            yield f"… {count(len(lines) - _OUTPUT_LINES, 'earlier line')}", "dim"
        yield from ((one_line(line, _WIDTH), "dim") for line in lines[-_OUTPUT_LINES:])
    if result.outcome != "ok":
        yield f"✗ {result.outcome}", "red"
