"""Calls the plugins at each hook. One that raises is logged, and what it guards does not happen."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache

import anyio
from pydantic import NonNegativeFloat, TypeAdapter

from dshd.agent.endings import Halt
from dshd.agent.extensions.plugins import Batches, Choice, Plugin, Reject, Tighten, Where
from dshd.llm import ModelError
from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.log.summary import Summary
from dshd.policy import Decision
from dshd.wire.chunks import Finish
from dshd.wire.events import parse_event
from dshd.wire.events.loop import EndKind, PluginError, RequestError, ToolCall, ToolOutput
from dshd.wire.events.policy import Ruling
from dshd.wire.messages import Route

_logger = logging.getLogger(__name__)
_adapter = cache(TypeAdapter)

# Fields of a request's body that say what the model reads, in any dialect.
_NOT_SETTINGS = frozenset(
    {"messages", "input", "system", "instructions", "tools", "conversation", "previous_response_id"}
)


class PluginFailed(Halt):
    pass


class HookRunner:
    def __init__(self, plugins: Mapping[str, Plugin], log: SessionLog) -> None:
        self._plugins = plugins
        self._log = log

    async def pre_step(self, inputs: Sequence[str]) -> Sequence[str] | Reject:
        for name, plugin in self._at("pre_step"):
            with self._guard(name, "agent/pre-step", "blocked"):
                answer = await plugin.pre_step(self._where(ahead=1), tuple(inputs))
                if isinstance(answer, Reject):
                    return Reject(f"The plugin {name} rejected the input: {answer.why}")
                inputs = _adapter(list[str]).validate_python(answer)
        return inputs

    async def request(self, route: Route) -> Choice:
        chosen = Choice()
        for name, plugin in self._at("request"):
            with self._guard(name, "agent/request"):
                choice = await plugin.request(self._where(ahead=1), route.model_copy(deep=True))
                if choice is not None:
                    model = _adapter(str | None).validate_python(choice.model)
                    options = {**chosen.options, **choice.options}
                    if taken := _NOT_SETTINGS.intersection(options):
                        raise ValueError(f"not a setting: {', '.join(sorted(taken))}")
                    json.dumps(options, allow_nan=False)  # it must be fit to log
                    chosen = Choice(model or chosen.model, options)
        return chosen

    def stream(self, batches: Batches) -> Batches:
        for name, plugin in self._at("stream"):
            batches = self._checked(name, plugin, batches)
        return batches

    async def _checked(self, name: str, plugin: Plugin, batches: Batches) -> Batches:
        finished = False
        with self._guard(name, "llm/stream"):
            async for batch in plugin.stream(self._where(), batches):
                for chunk in batch:
                    if finished or chunk.kind not in ("text", "reasoning", "call", "finish"):
                        raise ValueError(f"{chunk!r} breaks the chunk protocol")
                    finished = isinstance(chunk, Finish)
                yield batch
            if not finished:
                raise ValueError("the stream ended with no Finish")

    async def request_error(self, failure: RequestError) -> RequestError:
        """The failure, with the wait that the plugins chose."""
        for name, plugin in self._at("request_error"):
            wait = None
            with suppress(PluginFailed), self._guard(name, "agent/request-error"):
                answer = await plugin.request_error(self._where(), failure)
                wait = (
                    None if answer is None else _adapter(NonNegativeFloat).validate_python(answer)
                )
            failure = failure.model_copy(update={"retry_in": wait})
        return failure

    async def pre_execute(self, call: ToolCall, decision: Decision) -> Decision:
        for name, plugin in self._at("pre_execute"):
            try:
                with self._guard(name, "tools/pre-execute"):
                    answer = await plugin.pre_execute(self._where(), call)
                    tighten = None if answer is None else Tighten(answer.verdict, str(answer.why))
            except PluginFailed as error:
                tighten = Tighten("deny", error.cause)
            if tighten and decision.verdict != "deny":
                ruling = Ruling(
                    kind="tool",
                    target=call.name,
                    verdict="ask" if tighten.verdict == "ask" else "deny",
                    rule=f"plugin {name}",
                    why=tighten.why,
                )
                decision = Decision(ruling.verdict, (*decision.rulings, ruling))
        return decision

    async def post_execute(self, call: ToolCall, output: ToolOutput) -> ToolOutput:
        for name, plugin in self._at("post_execute"):
            try:
                with self._guard(name, "tools/post-execute"):
                    content = await plugin.post_execute(self._where(), call, output)
                    if not isinstance(content, str):
                        raise TypeError("the content is not a string")
            except PluginFailed as error:
                withheld = f"The call ran, but its result is withheld. {error.cause}"
                return ToolOutput(outcome="error", content=withheld)
            if content != output.content:
                output = output.model_copy(update={"content": content})
        return output

    async def turn_stopping(self) -> list[str]:
        inputs = []
        for name, plugin in self._at("turn_stopping"):
            with self._guard(name, "agent/turn-stopping"):
                answer = await plugin.turn_stopping(self._where())
                if text := _adapter(str | None).validate_python(answer):
                    inputs.append(text)
        return inputs

    @property
    def observed(self) -> bool:
        return bool(self._at("observe"))

    async def observe(self, lines: Sequence[str]) -> None:
        for name, plugin in self._at("observe"):
            for event in map(parse_event, lines):
                if isinstance(event.data, PluginError):
                    continue  # or one that always raises would feed itself for ever
                with suppress(PluginFailed), self._guard(name, "session/event"):
                    await anyio.to_thread.run_sync(
                        plugin.observe,
                        self._log.id,
                        event,
                        abandon_on_cancel=True,
                        limiter=anyio.CapacityLimiter(1),  # a stuck one takes no shared thread
                    )

    def _at(self, method: str) -> list[tuple[str, Plugin]]:
        return [
            (name, plugin)
            for name, plugin in self._plugins.items()
            if getattr(type(plugin), method) is not getattr(Plugin, method)
        ]

    def _where(self, ahead: int = 0) -> Where:
        now = self._log.view(Progress)
        project = self._log.view(Summary).start.project
        return Where(self._log.id, project, now.turn, now.step + ahead)

    @contextmanager
    def _guard(self, name: str, seam: str, ending: EndKind = "error") -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if seam == "llm/stream" and isinstance(error, ModelError | PluginFailed):
                raise  # from further in
            _logger.exception("The plugin %s raised at %s", name, seam)
            self._log.append(PluginError(plugin=name, seam=seam, message=repr(error)))
            raise PluginFailed(
                ending,
                f"The plugin {name} failed at {seam}.",
                "Mend it, or take it out of `plugins` in your config.",
            ) from error
