"""What another agent has said of one of its calls, as dshd's own events have it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import anyio
from acp import schema

from dshd.agent.external import diffs
from dshd.policy.actions import WORKSPACE
from dshd.sandbox import Sandbox
from dshd.sandbox.worker.excerpt import Excerpt
from dshd.tools.base import relative
from dshd.tools.reported import TITLE_ARGUMENTS, understand
from dshd.tools.shell import with_note
from dshd.wire.base import to_json
from dshd.wire.events import Event
from dshd.wire.events.loop import CallKind, Display, ToolCall, ToolOutput
from dshd.wire.messages import Call

_KINDS: dict[str | None, CallKind] = {
    **dict.fromkeys(("edit", "delete", "move"), "edit"),
    **{kind: kind for kind in ("read", "search", "execute", "think", "fetch")},
}
_FACTS = ("kind", "title", "name", "raw_input", "locations")
_FENCED = re.compile(r"(`{3,9})\w*\n(.*)\n\1\n?", re.DOTALL)

Update = schema.ToolCall | schema.ToolCallUpdate


class ReportedCall:
    def __init__(self, call_id: str) -> None:
        self.id = call_id
        self.event: Event[ToolCall] | None = None  # once it is logged
        self.is_over = False
        self.began = anyio.current_time()
        self._facts: dict[str, Any] = {}
        self._sizes: dict[str, int] = {}  # of each fact, and of the changes
        self._changes: Sequence[schema.Diff] = []
        self._diff_in_place = ""
        self._printed = Excerpt()
        self._said = ""
        self._exit_code: int | None = None

    @property
    def has_input(self) -> bool:
        return "raw_input" in self._facts

    @property
    def size(self) -> int:
        """About how many bytes are kept of it."""
        return sum(self._sizes.values()) + len(self._said) + len(self._printed.kept)

    def take(self, update: Update) -> str:
        """Each update has only what has changed. Gives any new output of a command."""
        news = {name: value for name in _FACTS if (value := getattr(update, name))}
        self._facts |= news
        self._sizes |= {name: len(str(value)) for name, value in news.items()}
        content, meta = update.content or [], update.field_meta or {}
        if changes := [each for each in content if isinstance(each, schema.Diff)]:
            self._changes, self._sizes["changes"] = changes, len(str(changes))
        # ACP has no place for a command's output and exit code, so each agent has its own.
        raw = update.raw_output
        said = "\n".join(_texts(content)) or _first(
            str, raw, *_at(raw, "formatted_output", "output")
        )
        self._said = _shortened(said) if said else self._said
        codes = *_at(meta.get("terminal_exit"), "exit_code"), *_at(raw, "exit_code")
        code = _first(int, *codes, *_at(_first(dict, *_at(raw, "metadata")), "exit"))
        self._exit_code = self._exit_code if code is None else code
        streams = _at(meta, "terminal_output", "terminal_output_delta")
        printed = _first(str, *_at(_first(dict, *streams), "data")) or ""
        self._printed.add(printed.encode(errors="replace"))
        return printed

    def as_event(self, agent: str, turn: int, step: int, cwd: str) -> ToolCall:
        facts = self._facts
        given, name = facts.get("raw_input", {}), facts.get("name") or facts.get("kind", "other")
        call = Call(id=self.id, name=name, arguments=to_json(given))
        paths = [each.path for each in (*facts.get("locations", ()), *self._changes)]
        kind = _KINDS.get(facts.get("kind"), "other")
        meant, kind = understand(call, kind, given, paths, facts.get("title", ""), cwd)
        return ToolCall(
            turn=turn,
            step=step,
            call_id=self.id,
            name=call.name,
            arguments=call.arguments,
            kind=kind,
            title_arguments=TITLE_ARGUMENTS,
            understood_as=meant,
            reported_by=agent,
        )

    async def place_changes(self, sandbox: Sandbox, cwd: str) -> None:
        """Find where in the files its changes go, before it has made them."""
        self._diff_in_place = await diffs.in_place(self._changes, sandbox, cwd)
        self._sizes["diff"] = len(self._diff_in_place)

    def diff(self) -> str:
        return self._diff_in_place or diffs.as_reported(self._changes)

    def output(self, *, failed: bool) -> ToolOutput:
        diff = "" if failed else self.diff()
        paths = {relative(each.path, WORKSPACE) for each in self._changes}
        path = paths.pop() if len(paths) == 1 else None
        content = self._printed.text() or self._said
        if self._exit_code:  # as dshd's own `bash` says it, since a terminal shows only this text
            note = f"Exit code {self._exit_code}"
            content = with_note(content.removeprefix(f"{note}\n"), f"{note}.")
        return ToolOutput(
            outcome="error" if failed and not self._exit_code else "ok",
            content=content,
            exit_code=self._exit_code,
            display=Display(path=path, diff=diff) if diff else None,
        )


def _texts(content: list[Any]) -> Iterator[str]:
    for each in content:
        if isinstance(each, schema.Content) and isinstance(each.content, schema.TextContent):
            fenced = _FENCED.fullmatch(each.content.text)
            yield fenced[2] if fenced else each.content.text


def _at(fields: Any, *names: str) -> list[Any]:
    return [fields.get(name) for name in names] if isinstance(fields, dict) else []


def _first(kind: type, *values: Any) -> Any:
    return next((value for value in values if type(value) is kind), None)


def _shortened(text: str) -> str:
    excerpt = Excerpt()
    excerpt.add(text.encode(errors="replace"))
    return excerpt.text()
