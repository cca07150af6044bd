"""A tool call and its result, in a few lines."""

import json
from collections.abc import Iterator, Sequence

from dshd.wire.events.loop import Display, ToolResult
from dshd.wording.text import Line, count, diff_style, lines_of, one_line

_WIDTH = 160
_OUTPUT_LINES = 8
_DIFF_LINES = 24
# The arguments that a call's title shows, and the tools whose output is only counted.
MAIN_ARGUMENTS = ("command", "pattern", "path", "prompt", "question", "name", "job")
LOOKUPS = ("read", "glob", "grep", "skill")
_TODO_MARKS: dict[str, Line] = {
    "pending": ("[ ]", None),
    "in_progress": ("[>]", "bold"),
    "completed": ("[x]", "dim"),
}


def call_title(name: str, arguments: str) -> str:
    try:
        values = json.loads(arguments)
        detail = " ".join(str(values[key]) for key in MAIN_ARGUMENTS if values.get(key))
    except (ValueError, AttributeError, RecursionError):
        detail = arguments
    return one_line(f"{name} {detail}".rstrip(), _WIDTH)


def result_lines(name: str, result: ToolResult) -> Iterator[Line]:
    lines = lines_of(result.content)
    if shown := [*display_lines(result.display)]:
        yield from shown
    elif result.outcome == "ok" and name in LOOKUPS and len(lines) > 1:
        yield count(len(lines), "line"), "dim"
    elif result.concluded:
        yield from ((line, None) for line in lines)
    elif result.outcome != "ok" or name != "ask_user":  # the answer has just been shown
        yield from last_lines(lines)
    if result.outcome != "ok":
        yield f"✗ {result.outcome}", "red"


def last_lines(lines: Sequence[str]) -> Iterator[Line]:
    if len(lines) > _OUTPUT_LINES:
        yield f"… {count(len(lines) - _OUTPUT_LINES, 'earlier line')}", "dim"
    yield from ((one_line(line, _WIDTH), "dim") for line in lines[-_OUTPUT_LINES:])


def display_lines(display: Display | None) -> Iterator[Line]:
    """The todo list or the diff that a result has for a person."""
    if display is None:
        return
    for todo in display.todos or ():
        mark, style = _TODO_MARKS[todo.status]
        yield one_line(f"{mark} {todo.text}", _WIDTH), style
    diff = lines_of(display.diff or "")
    body = diff[2:] if diff and diff[0].startswith("--- ") else diff
    yield from ((one_line(line, _WIDTH), diff_style(line)) for line in body[:_DIFF_LINES])
    if len(body) > _DIFF_LINES:
        yield f"… {count(len(body) - _DIFF_LINES, 'more line')}", "dim"
