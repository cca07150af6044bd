"""A session's events as lines of text, for `run`, `attach` and `log`."""

from collections.abc import Iterator

from dshd.cli.calls import Line, call_title, result_lines
from dshd.cli.happenings import describe
from dshd.cli.text import count, lines_of, say
from dshd.client.typed import Item
from dshd.wire.chunks import ReasoningDelta, TextDelta
from dshd.wire.events import Event, Payload, loop, policy
from dshd.wire.notices import Notice

_MESSAGE_LINES = 20
# An ask is shown even when all else is quiet, so its answer must be too.
_ASKING = (policy.ApprovalAsked, policy.ApprovalDecided)


def message_lines(message: loop.UserMessage) -> Iterator[Line]:
    """What a person sent. It may hold a whole log, so only its start is shown."""
    lines = lines_of(message.text.strip())
    yield from ((f"> {line}", "bold") for line in lines[:_MESSAGE_LINES])
    if len(lines) > _MESSAGE_LINES:
        yield f"> … {count(len(lines) - _MESSAGE_LINES, 'more line')}", "dim"


class Narrator:
    """`describe`, but for the closing of a question, which is no approval or denial."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._questions: set[str] = set()

    def lines(self, data: Payload) -> Iterator[Line]:
        if isinstance(data, policy.ApprovalAsked) and data.kind == "question":
            self._questions.add(data.id)
        if not (isinstance(data, policy.ApprovalDecided) and data.id in self._questions):
            yield from describe(data, self._session)
        elif data.why or data.closing == "approved":
            yield f"  Answered: {data.why or 'yes'}", "green"
        elif data.closing in ("unattended", "timeout", "denied"):
            yield "  No answer, so the model goes on by its own judgement.", "yellow"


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
        self._narrator = Narrator(session)
        self._with_input = with_input
        self._with_steps = with_steps
        self._quiet = quiet
        self._err = err
        self._calls: dict[str, loop.ToolCall] = {}
        self._last_shown: Payload | None = None
        self._mid_line = self._aside = self._thinking = False

    def show(self, item: Item) -> None:
        match item:
            case Notice(kind="progress", text=text):
                say(text, "dim", err=True)
            case Event(data=loop.StepStart(aside=aside)):
                self._aside, self._thinking = bool(aside), False
            case Event(data=loop.AssistantChunk() as run) if not (self._quiet or self._aside):
                self._stream(run)
            case Event(data=data) if not self._quiet or isinstance(data, _ASKING):
                if isinstance(data, loop.AssistantMessage):
                    self._end_line()
                lines = [*self._step_lines(data), *self._narrator.lines(data)]
                for text, style in lines:
                    self._end_line()
                    say(text, style, err=self._err or self._quiet)
                if lines:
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
                yield f"→ {call_title(call.name, call.arguments)}", "cyan"
            case loop.ToolResult() as result if result.call_id in self._calls:
                call = self._calls.pop(result.call_id)
                if self._last_shown is not call:  # say whose result it is
                    yield f"← {call_title(call.name, call.arguments)}", "dim"
                yield from ((f"  {text}", style) for text, style in result_lines(call.name, result))
