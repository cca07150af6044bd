"""Turns, steps, requests and tool calls."""

from typing import Any, Literal

from dshd.wire.base import Wire
from dshd.wire.chunks import Chunk, FinishReason
from dshd.wire.events.base import Payload
from dshd.wire.events.session import Origin
from dshd.wire.events.verify import Verdict
from dshd.wire.messages import Call, Image, Route, ToolSpec, Usage
from dshd.wire.options import Options

Outcome = Literal[
    "ok",
    "error",
    "denied",
    "rejected",
    "timeout",
    "interrupted",
    "cancelled-before-dispatch",
    "not-started",
    "unknown",
]
CallKind = Literal["read", "search", "edit", "execute", "fetch", "think", "question", "other"]
EndKind = Literal["completed", "blocked", "aborted", "error", "max-tokens", "budget", "interrupted"]

LONG_WAIT_SECONDS = 60  # while a retry waits this long, the sandbox is stopped


class InTurn(Payload):
    turn: int


class InStep(InTurn):
    step: int


class TurnStart(InTurn):
    """The session woke. A `direct` turn does what a client asked, and claims no input."""

    type = "turn/start"
    options: Options
    direct: bool | None = None


class TurnCancel(InTurn):
    """Someone cancelled the turn, or just one call of it."""

    type = "turn/cancel"
    call_id: str | None = None


class StepStart(InStep):
    """One model reply and its tool calls begin. Steps count from 1 in each turn.

    An `aside`, such as a request for a summary, neither sees the conversation nor joins it.
    """

    type = "step/start"
    aside: bool | None = None


class UserMessage(InStep):
    """Text for the model, from a person or from dshd itself. It cites the input it came from."""

    type = "user/message"
    text: str
    images: tuple[Image, ...] = ()
    origin: Origin = "user"


class RequestHeader(Payload):
    """All of a request but its messages. It holds until the next one."""

    type = "request/header"
    route: Route
    system: str
    tools: tuple[ToolSpec, ...]


class RequestStart(InStep):
    """One attempt is about to leave. `digest` is the SHA-256 of its body.

    A `relayed` one is another agent's. Its body is not in the log, and others may overlap it.
    """

    type = "request/start"
    attempt: int
    digest: str
    relayed: bool | None = None


class RequestError(InStep):
    """An attempt failed. `retryIn` is the wait in seconds, if there will be another."""

    type = "request/error"
    attempt: int
    kind: str
    message: str
    status: int | None = None
    retry_in: float | None = None


class AssistantChunk(InStep):
    """A run of chunks, as they arrived."""

    type = "assistant/chunk"
    chunks: tuple[Chunk, ...]


class AssistantMessage(InStep):
    """A reply, citing its chunks. The calls of an `interrupted` one never run."""

    type = "assistant/message"
    text: str
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    reasoning_field: str | None = None
    echo: dict[str, Any] | None = None
    finish: FinishReason | None = None
    usage: Usage | None = None
    interrupted: bool = False


class ToolCall(InStep):
    """A call, with its arguments as the model wrote them. It is on disk before it runs.

    The tool declares its `kind`, and the `titleArguments` whose values make the call's title.
    A call in another harness's names or shapes is judged and run as `understoodAs`.
    One that is `reportedBy` another agent is that agent's own word: dshd did not run it.
    """

    type = "tool/call"
    call_id: str
    name: str
    arguments: str
    kind: CallKind | None = None
    title_arguments: tuple[str, ...] | None = None
    understood_as: Call | None = None
    reported_by: str | None = None

    @property
    def understood(self) -> "ToolCall":
        """The call with the name and the arguments that it is judged and run with."""
        if (meant := self.understood_as) is None:
            return self
        return self.model_copy(update={"name": meant.name, "arguments": meant.arguments})


class Todo(Wire):
    text: str
    status: Literal["pending", "in_progress", "completed"]


class Display(Wire):
    """What a person is shown of a result. The model never sees it."""

    path: str | None = None
    diff: str | None = None
    todos: tuple[Todo, ...] | None = None  # the whole list, which replaces the one before


class Seen(Wire):
    """A version of a file that a call showed or made. `digest` stands for all of its bytes."""

    path: str
    digest: str
    how: Literal["shown", "edited", "written"]
    lines: tuple[int, int, int] | None = None  # the first and last shown, and how many it has
    before: str | None = None  # the digest of the version that was edited
    verbatim: bool = False  # it was written with just the bytes that the call gave


class ToolOutput(Wire):
    """What came of a call. `content` is what the model reads."""

    outcome: Outcome = "ok"
    content: str
    images: tuple[Image, ...] | None = None
    exit_code: int | None = None
    signal: int | None = None
    memory_killed: bool | None = None
    concluded: bool | None = None
    display: Display | None = None
    seen: tuple[Seen, ...] | None = None


class ToolResult(ToolOutput, InStep):
    """The one result of the `tool/call` that it cites. Results keep the model's order.

    Those that are `reportedBy` another agent come in any order.
    """

    type = "tool/result"
    call_id: str
    duration_ms: int | None = None
    reported_by: str | None = None


class StepEnd(InStep):
    """The step is over."""

    type = "step/end"


class ContextCompacted(InTurn):
    """Messages logged before seq `before` are replaced by `summary` in later requests.

    With no summary they stay, and only their tool output is dropped. About `tokens` are left.
    """

    type = "context/compacted"
    before: int
    summary: str | None = None
    tokens: int


class ContextDropped(InTurn):
    """The provider refused `what`, so messages logged from seq `since` until now go without it."""

    type = "context/dropped"
    what: Literal["images", "reasoning"]
    since: int
    why: str


class ModelNotice(InTurn):
    """News for the user of the model, its cache or a skill's settings, or from another agent."""

    type = "model/notice"
    kind: Literal["chosen", "fallback", "uncached", "skill", "agent"]
    message: str


class TaskStarted(InTurn):
    """The `task` call `callId` runs as the session `child`, whose `session/start` points back."""

    type = "task/started"
    call_id: str
    child: str


class TaskEnded(InTurn):
    """What the session `child` spent, which counts as this turn's. With no price, no `cost`."""

    type = "task/ended"
    child: str
    steps: int
    attempts: int
    failed_attempts: int
    usage: Usage
    cost: float | None = None


class PluginError(Payload):
    """A plugin raised at a seam. What it was guarding did not go ahead."""

    type = "plugin/error"
    plugin: str
    seam: str
    message: str


class EndReason(Wire):
    kind: EndKind
    message: str | None = None


class TurnEnd(InTurn):
    """The turn is over, and its work has landed or is held."""

    type = "turn/end"
    reason: EndReason
    verdict: Verdict = "untested"


class McpUnavailable(Payload):
    """A server could not be started, and the turn goes on without its tools."""

    type = "mcp/unavailable"
    server: str
    message: str
