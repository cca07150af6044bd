"""A session's events as the updates that an editor draws. It does no I/O."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema
from pydantic import TypeAdapter

from dshd.bridges.acp.content import Content, edits, text_block, verbatim
from dshd.policy.actions import WORKSPACE
from dshd.presentation.asks import ask_subject, ask_title, grounds
from dshd.presentation.calls import kind_of, title_of
from dshd.presentation.events import as_text
from dshd.presentation.text import encodable, exact, fenced, is_diff
from dshd.slash.wording import with_slashes
from dshd.wire.api import Notice, SessionInfo
from dshd.wire.chunks import ReasoningDelta, TextDelta
from dshd.wire.events import Event, Payload, loop
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided, PolicyDecision
from dshd.wire.events.session import InboxQueued
from dshd.wire.views import CurrentStep, SessionState

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.ConfigOptionUpdate
    | schema.UsageUpdate
)

_ASK_KINDS: dict[str, schema.ToolKind] = {"landing": "edit", "net": "fetch", "plan": "switch_mode"}
_LIVE_OUTPUT = 8000  # characters; each update replaces the last
_OBJECT = TypeAdapter(dict[str, Any])


@dataclass
class _Row:
    """A call as the editor lists it. A model may use one call id again in a later step."""

    id: str
    title: str
    output: str = ""


class Updates:
    def __init__(self, session: SessionInfo) -> None:
        self._session = session
        self._calls: dict[str, _Row] = {}  # those that are open, by call id
        self._asks: dict[str, _Row] = {}  # each open ask's call, or a row of its own
        self._step = CurrentStep()
        self._gap = ""  # goes between the last message and the next

    def of_event(self, event: Event[Payload]) -> Iterator[Update]:
        self._step.apply(event)
        match data := event.data:
            case InboxQueued(origin="user"):
                yield from self._input(data)
            case loop.AssistantChunk() if not self._step.is_aside:
                yield from self._chunks(data)
            case loop.AssistantMessage(text=text) if text and not self._step.is_aside:
                self._gap = "\n\n"
            case loop.ToolCall():
                yield self._start(f"call-{event.seq}", data)
            case loop.ToolResult():
                yield from self._end(data)
            case _:
                yield from self._of_decisions(data)

    def of_notice(self, notice: Notice) -> Iterator[Update]:
        if notice.kind == "progress":
            yield schema.AgentThoughtChunk(content=text_block(f"{notice.text}\n\n"))
        elif row := self._calls.get(notice.call_id or ""):
            row.output = (row.output + notice.text)[-_LIVE_OUTPUT:]
            yield schema.ToolCallProgress(tool_call_id=row.id, content=[verbatim(row.output)])

    def remark(self, text: str, *, exactly: bool = False) -> Update:
        """dshd's own words, set apart from the model's."""
        self._gap = "\n\n"
        text = text if exactly else with_slashes(text, self._session.id, at_terminal=False)
        block = fenced(text, "diff" if is_diff(text) else "")
        return schema.AgentMessageChunk(content=text_block(f"\n\n{block}"))

    def to_approve(self, ask: ApprovalAsked) -> schema.ToolCallUpdate:
        """The editor's dialog for an ask. It has the whole subject, never cut."""
        language = "diff" if is_diff(ask.subject) else ""
        content: list[Any] = [verbatim(ask_subject(ask), language)]
        if lines := grounds(ask):
            content.append(verbatim("\n".join(lines)))
        row = self._asks[ask.id]
        return schema.ToolCallUpdate(tool_call_id=row.id, title=row.title, content=content)

    def _input(self, data: InboxQueued) -> Iterator[Update]:
        self._gap = ""
        yield schema.UserMessageChunk(content=text_block(data.text))
        for image in data.images:
            block = schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
            yield schema.UserMessageChunk(content=block)

    def _chunks(self, data: loop.AssistantChunk) -> Iterator[Update]:
        if thought := "".join(c.text for c in data.chunks if isinstance(c, ReasoningDelta)):
            yield schema.AgentThoughtChunk(content=text_block(thought))
        if text := "".join(c.text for c in data.chunks if isinstance(c, TextDelta)):
            yield self._say(text)

    def _say(self, text: str) -> Update:
        gap, self._gap = self._gap, ""
        return schema.AgentMessageChunk(content=text_block(gap + text))

    def _start(self, row_id: str, call: loop.ToolCall) -> Update:
        title, kind = exact(title_of(call)), kind_of(call)
        self._calls[call.call_id] = _Row(row_id, title)
        arguments = _parsed(call.understood.arguments)
        path = self._on_host(arguments.get("path"))
        return schema.ToolCallStart(
            tool_call_id=row_id,
            title=title,
            kind="other" if kind == "question" else kind,
            status="pending",
            locations=[schema.ToolCallLocation(path=encodable(str(path)))] if path else None,
            raw_input=arguments,
        )

    def _end(self, result: loop.ToolResult) -> Iterator[Update]:
        if not (row := self._calls.pop(result.call_id, None)):
            return
        well = result.outcome == "ok" and not result.exit_code
        ended = schema.ToolCallProgress(
            tool_call_id=row.id, status="completed" if well else "failed"
        )
        display = result.display or loop.Display()
        content: list[Content] = []
        changed = display.path and posixpath.join(WORKSPACE, display.path)  # none if several were
        if display.diff and (path := self._on_host(changed)):
            content, line = edits(path, display.diff)
            ended.locations = [schema.ToolCallLocation(path=encodable(str(path)), line=line)]
        if not result.concluded:
            ended.content = list(content or [verbatim(result.content)])
        yield ended
        if result.concluded and result.content:
            yield self._say(result.content)
        if display.todos is not None:
            yield schema.AgentPlanUpdate(
                entries=[
                    schema.PlanEntry(
                        content=encodable(todo.text), status=todo.status, priority="medium"
                    )
                    for todo in display.todos
                ]
            )

    def _of_decisions(self, data: Payload) -> Iterator[Update]:
        match data:
            case PolicyDecision(verdict="allow", call_id=call_id) if call_id in self._calls:
                row_id = self._calls[call_id].id
                yield schema.ToolCallProgress(tool_call_id=row_id, status="in_progress")
            case ApprovalAsked():
                yield from self._asked(data)
            case ApprovalDecided(id=ask, closing=closing):
                yield from self._decided(ask, approved=closing == "approved")
            case _ if told := as_text(data, self._session.id):
                yield self.remark(told)

    def _asked(self, ask: ApprovalAsked) -> Iterator[Update]:
        if ask.kind == "question":
            yield self._say(ask_subject(ask))
            self._gap = "\n\n"
        elif ask.kind == "call" and ask.call_id in self._calls:
            self._asks[ask.id] = self._calls[ask.call_id]
        else:
            row = self._asks[ask.id] = _Row(f"ask-{ask.id}", ask_title(ask))
            kind = _ASK_KINDS.get(ask.kind, "other")
            yield schema.ToolCallStart(
                tool_call_id=row.id, title=row.title, kind=kind, status="pending"
            )

    def _decided(self, ask: str, *, approved: bool) -> Iterator[Update]:
        row = self._asks.pop(ask, None)
        if row and row.id == f"ask-{ask}":
            status: schema.ToolCallStatus = "completed" if approved else "failed"
            yield schema.ToolCallProgress(tool_call_id=row.id, status=status)
        elif row and approved:
            yield schema.ToolCallProgress(tool_call_id=row.id, status="in_progress", content=[])

    def _on_host(self, path: object) -> Path | None:
        """Where a path of the sandbox is for the editor, if it is in the project."""
        if not isinstance(path, str) or "\0" in path:
            return None
        whole = Path(posixpath.normpath(posixpath.join(WORKSPACE, self._session.subfolder, path)))
        if not whole.is_relative_to(WORKSPACE):
            return None
        return self._session.project / whole.relative_to(WORKSPACE)


def usage_of(state: SessionState) -> schema.UsageUpdate | None:
    """How full the context is, and what the session has cost, once a model has replied."""
    if not (state.route and state.context):
        return None
    dollars = state.totals.cost
    cost = None if dollars is None else schema.Cost(amount=dollars, currency="USD")
    return schema.UsageUpdate(used=state.context, size=state.route.context_window, cost=cost)


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        return _OBJECT.validate_json(encodable(arguments))
    except ValueError:
        return {}
