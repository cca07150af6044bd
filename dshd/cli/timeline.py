"""A session's events as lines of text, for `run`, `attach` and `log`."""

import json
import sys
from collections.abc import Iterator

from dshd.cli.terminal import say, say_lines
from dshd.client import Client
from dshd.client.client import Item
from dshd.presentation.asks import ask_lines
from dshd.presentation.calls import result_lines, title_of
from dshd.presentation.events import Narrator
from dshd.presentation.masking import Masker
from dshd.presentation.text import Line, count, lines_of, local_time
from dshd.wire.api import Notice
from dshd.wire.chunks import Chunk, ReasoningDelta, TextDelta
from dshd.wire.events import Event, Payload, known_event, loop, policy
from dshd.wire.views import CurrentStep

_MESSAGE_LINES = 20
# An ask is shown even when all else is quiet, so its answer must be too.
_ASKING = (policy.ApprovalAsked, policy.ApprovalDecided)


def message_lines(message: loop.UserMessage) -> Iterator[Line]:
    """What a person sent. It may hold a whole log, so only its start is shown."""
    lines = lines_of(message.text.strip())
    yield from ((f"> {line}", "bold") for line in lines[:_MESSAGE_LINES])
    if len(lines) > _MESSAGE_LINES:
        yield f"> … {count(len(lines) - _MESSAGE_LINES, 'more line')}", "dim"


class Timeline:
    def __init__(
        self,
        session: str,
        *,
        with_input: bool = False,
        with_steps: bool = True,
        quiet: bool = False,
        err: bool = False,
    ) -> None:
        """`with_input` repeats each turn's task, and `with_steps` shows calls and their results.

        A `quiet` one shows only progress and asks. With `err`, all but replies go to stderr.
        """
        self._narrator = Narrator(session)
        self._with_input = with_input
        self._with_steps = with_steps
        self._quiet = quiet
        self._err = err
        self._calls: dict[str, loop.ToolCall] = {}
        self._last_shown: Payload | None = None
        self._step = CurrentStep()
        self._mid_line = self._thinking = False

    def show(self, item: Item) -> None:
        if isinstance(item, Event):
            self._step.apply(item)
        match item:
            case Notice(kind="progress", text=text):
                say(text, "dim", err=True)
            case Event(data=loop.StepStart()):
                self._thinking = False
            case Event(data=loop.AssistantChunk() as run):
                if not (self._quiet or self._step.is_aside):
                    self._stream(run)
            case Event(data=data) if not self._quiet or isinstance(data, _ASKING):
                if isinstance(data, loop.AssistantMessage):
                    self._end_line()
                if lines := [*self._step_lines(data), *self._narrator.lines(data)]:
                    self._end_line()
                    say_lines(lines, err=self._err or self._quiet)
                    self._last_shown = data

    def _stream(self, run: loop.AssistantChunk) -> None:
        for chunk in run.chunks:
            if isinstance(chunk, TextDelta) and chunk.text:
                say(chunk.text, newline=False)
                self._mid_line = not chunk.text.endswith("\n")
            elif isinstance(chunk, ReasoningDelta) and not self._thinking:
                self._thinking = True
                self._end_line()
                say("(thinking)", "dim")

    def _end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            say()

    def _step_lines(self, data: Payload) -> Iterator[Line]:
        match data:
            case _ if not self._with_steps:
                pass
            case loop.UserMessage(origin="user") if self._with_input or data.step > 1:
                yield from message_lines(data)
            case loop.ToolCall() as call:
                self._calls[call.call_id] = call
                yield f"→ {title_of(call)}", "cyan"
            case loop.ToolResult() as result if result.call_id in self._calls:
                call = self._calls.pop(result.call_id)
                if self._last_shown is not call:  # say whose result it is
                    yield f"← {title_of(call)}", "dim"
                yield from ((f"  {text}", style) for text, style in result_lines(call, result))


def show_log(name: str, *, follow: bool) -> None:
    """Print a whole session. Credentials are masked unless it goes to a terminal."""
    client = Client()
    session = client.session(name).id
    timeline = Timeline(session, with_input=True)
    if sys.stdout.isatty():
        items = client.events(session, until="idle" if follow else "now")
    else:
        items = _masked_events(client, session, follow=follow)
    for item in items:
        timeline.show(item)
        match item:
            case Event(data=loop.TurnStart(turn=turn)):
                say(f"── turn {turn} · {local_time(item.time)}", "dim")
            case Event(data=policy.ApprovalAsked() as ask):
                say_lines(ask_lines(ask))
            case Event(data=loop.TurnEnd(reason=reason)):
                say(f"── {reason.kind}{f': {reason.message}' if reason.message else ''}", "dim")


def _masked_events(client: Client, session: str, *, follow: bool) -> Iterator[Item]:
    """The events without their credentials. Each reply is one chunk, so that none is cut in two."""
    masker = Masker(client.env)

    def masked(events: list[Event[Payload]]) -> Iterator[Event[Payload]]:
        whole = [json.loads(e.to_json()) for e in events if e.type != loop.AssistantChunk.type]
        for event in filter(None, map(known_event, masker.mask(whole))):
            if isinstance(reply := event.data, loop.AssistantMessage):
                thought = [ReasoningDelta(text=reply.reasoning)] if reply.reasoning else []
                chunks: tuple[Chunk, ...] = (*thought, TextDelta(text=reply.text))
                run = loop.AssistantChunk(turn=reply.turn, step=reply.step, chunks=chunks)
                yield Event(event.seq, event.time, run)
            yield event

    past = [item for item in client.events(session) if isinstance(item, Event)]
    yield from masked(past)
    for item in client.events(session, past[-1].seq + 1, "idle") if follow else ():
        yield from masked([item]) if isinstance(item, Event) else [item]
