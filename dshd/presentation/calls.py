"""A tool call and its result, in a few lines."""

import json
import re
from collections.abc import Iterator, Sequence

from dshd.presentation.text import Line, count, diff_lines, lines_of, one_line
from dshd.wire.events.loop import CallKind, Display, ToolCall, ToolResult

_WIDTH = 160
_OUTPUT_LINES = 8
_DIFF_LINES = 24
_PATCHED = re.compile(r"^\*\*\* (?:\w+ File|Move to): (.*\S)", re.MULTILINE)
_TODO_MARKS: dict[str, Line] = {
    "pending": ("[ ]", None),
    "in_progress": ("[>]", "bold"),
    "completed": ("[x]", "dim"),
}
# 0.1.0 logged no `kind` with a call, so its tools are known by their names.
_UNLOGGED_KINDS: dict[str, CallKind] = {
    **dict.fromkeys(("read", "skill"), "read"),
    **dict.fromkeys(("glob", "grep"), "search"),
    **dict.fromkeys(("write", "edit"), "edit"),
    "bash": "execute",
    "ask_user": "question",
}


def kind_of(call: ToolCall) -> CallKind:
    return call.kind or _UNLOGGED_KINDS.get(call.name, "other")


def title_of(call: ToolCall) -> str:
    return call_title(call.understood.name, call.understood.arguments, call.title_arguments)


def call_title(name: str, arguments: str, chosen: Sequence[str] | None = None) -> str:
    return one_line(f"{name} {call_detail(arguments, chosen)}".rstrip(), _WIDTH)


def call_detail(arguments: str, chosen: Sequence[str] | None) -> str:
    """The values of the `chosen` arguments.

    Where the tool or an older log chose none, it is the one-line texts, or else the first text.
    """
    try:
        values = json.loads(arguments)
        if chosen is not None:
            return " ".join(_shown(str(values[key])) for key in chosen if values.get(key))
        texts = [value for value in values.values() if isinstance(value, str) and value]
    except (ValueError, AttributeError, RecursionError):
        return arguments
    return " ".join([text for text in texts if "\n" not in text] or texts[:1])


def _shown(value: str) -> str:
    """A patch is known by the files that it names."""
    is_patch = value.lstrip().startswith("*** Begin Patch")
    return " ".join(_PATCHED.findall(value)) if is_patch else value


def is_lookup(call: ToolCall) -> bool:
    """Whether its output is for the model's eyes, so that a person gets only its length."""
    return kind_of(call) in ("read", "search", "fetch")


def outcome_label(result: ToolResult) -> Line:
    """How a call ended, in a word or two. Only a success is green."""
    if result.memory_killed:
        return "out of memory", "red"
    if result.outcome in ("ok", "error") and (result.signal or result.exit_code):
        return f"signal {result.signal}" if result.signal else f"exit {result.exit_code}", "red"
    failed = result.outcome in ("error", "denied", "timeout")
    style = "green" if result.outcome == "ok" else "red" if failed else "yellow"
    return result.outcome.replace("-", " "), style


def result_lines(call: ToolCall, result: ToolResult) -> Iterator[Line]:
    lines = lines_of(result.content)
    if shown := [*display_lines(result.display)]:
        yield from shown
    elif result.outcome == "ok" and is_lookup(call) and len(lines) > 1:
        yield count(len(lines), "line"), "dim"
    elif result.concluded:
        yield from ((line, None) for line in lines)
    elif result.outcome != "ok" or kind_of(call) != "question":  # the answer has just been shown
        yield from last_lines(lines)
    if result.outcome != "ok":
        yield f"✗ {outcome_label(result)[0]}", "red"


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
    body = diff[2:] if display.path and diff and diff[0].startswith("--- ") else diff
    yield from diff_lines([one_line(line, _WIDTH) for line in body[:_DIFF_LINES]])
    if len(body) > _DIFF_LINES:
        yield f"… {count(len(body) - _DIFF_LINES, 'more line')}", "dim"
