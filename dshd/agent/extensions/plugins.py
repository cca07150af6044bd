"""What a plugin is. Each hook's types let it do its own job and nothing more."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from dshd.llm import Dialect
from dshd.tools.base import Tool
from dshd.wire.chunks import Chunk
from dshd.wire.errors import DshdError
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import EndReason, RequestError, ToolCall, ToolOutput
from dshd.wire.messages import Route

Batches = AsyncIterator[list[Chunk]]


@dataclass(frozen=True)
class Where:
    session: str
    project: str
    turn: int
    step: int


@dataclass(frozen=True)
class Reject:
    why: str


@dataclass(frozen=True)
class Choice:
    """`model` is what `--model` takes. `options` are further fields of the request's body."""

    model: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Tighten:
    verdict: Literal["ask", "deny"]
    why: str


class Plugin:
    """Override what you need. One instance serves every session."""

    tools: Sequence[Tool[Any]] = ()
    dialects: Mapping[str, Dialect] = {}
    loops: Mapping[str, Callable[[Any], Awaitable[EndReason]]] = {}  # each is given a `Turn`

    async def pre_step(self, where: Where, inputs: Sequence[str]) -> Sequence[str] | Reject:
        """`agent/pre-step`: accept, rewrite or reject what people sent for this step."""
        return inputs

    async def request(self, where: Where, route: Route) -> Choice | None:
        """`agent/request`: choose another model, or other settings, for this step."""
        return None

    def stream(self, where: Where, batches: Batches) -> Batches:
        """`llm/stream`: wrap a reply's chunks. They must still end with one `Finish`."""
        return batches

    async def request_error(self, where: Where, failure: RequestError) -> float | None:
        """`agent/request-error`: the seconds to wait before another attempt, or None to give up."""
        return failure.retry_in

    async def pre_execute(self, where: Where, call: ToolCall) -> Tighten | None:
        """`tools/pre-execute`: be stricter than policy was."""
        return None

    async def post_execute(self, where: Where, call: ToolCall, output: ToolOutput) -> str:
        """`tools/post-execute`: the content that is logged, and that the model reads."""
        return output.content

    async def turn_stopping(self, where: Where) -> str | None:
        """`agent/turn-stopping`: input for the model, so that the turn goes on."""
        return None

    def observe(self, session: str, event: Event[Payload]) -> None:
        """`session/event`: see a copy of each committed event, in order, in a thread."""


LOADED: dict[str, Plugin] = {}


def load_plugins(names: Sequence[str]) -> dict[str, Plugin]:
    for name in names:
        if name not in LOADED:
            LOADED[name] = _instantiate(name)
    return {name: LOADED[name] for name in names}


def _instantiate(name: str) -> Plugin:
    from importlib.metadata import entry_points

    installed = entry_points(group="dshd.plugins")
    if name not in installed.names:
        raise DshdError(
            f"Your config names the plugin {name!r}, which is not installed.",
            "Install it where dshd is, or take it out of `plugins`.",
        )
    try:
        plugin = installed[name].load()()
        if not isinstance(plugin, Plugin):
            raise TypeError("its entry point is not a subclass of Plugin")
    except (Exception, SystemExit) as error:
        raise DshdError(
            f"The plugin {name!r} cannot be loaded: {error!r}.",
            "Mend it, or take it out of `plugins` in your config.",
        ) from error
    return plugin
