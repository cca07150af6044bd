"""Another agent's process in the sandbox, and the Agent Client Protocol spoken with it.

What it sends is untrusted. It can report its work and ask for permission, and nothing else is
served: neither files nor terminals, which would be the host's.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol, TypeVar

import anyio
import anyio.lowlevel
from acp import PROTOCOL_VERSION, WIRE_VALIDATION_CONTEXT, RequestError, schema
from acp.connection import Connection
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import BaseModel, ValidationError

from dshd import __version__
from dshd.config.agents import AgentConfig
from dshd.config.limits import MIB
from dshd.llm.jsontext import MOST_VALUES, Json, dumps, is_crowded, is_shallow, loads
from dshd.sandbox import Process, Refused, Sandbox, SandboxLost
from dshd.sandbox.channel import GRACE_SECONDS
from dshd.tools.shell import explain_ending
from dshd.wire.errors import DshdError, ungrouped
from dshd.wire.messages import Image

LONGEST_MESSAGE = 32 * MIB
START_SECONDS = 120

_LONG_MESSAGE = 1 << 16  # bytes; parsing more could hold up other sessions
_MOST_UNANSWERED = 256
_EXIT_SECONDS = 0.5  # from the end of its input to SIGTERM
_LONGEST_QUOTE = 1000

R = TypeVar("R", bound=BaseModel)

# Without these, an agent gives its warnings as its model's words, and tells neither of a
# subagent's calls nor of a command's output and exit code.
_CAPABILITIES = {"session": {"notices": {}}, "subagents": {}, "_meta": {"terminal_output": True}}
# What is shown of a subagent's conversation, and of the agent's own.
_SUBAGENT_UPDATES: dict[str, type[BaseModel]] = {
    "tool_call": schema.ToolCallStart,
    "tool_call_update": schema.ToolCallProgress,
    "subagent_update": schema.SubagentUpdate,
    "notice": schema.Notice,
}
_UPDATES: dict[str, type[BaseModel]] = {
    **_SUBAGENT_UPDATES,
    "agent_message_chunk": schema.AgentMessageChunk,
    "agent_thought_chunk": schema.AgentThoughtChunk,
    "plan": schema.AgentPlanUpdate,
}


class AgentFailed(DshdError):
    """The agent answered with an error, or broke the protocol."""


class Listener(Protocol):
    def update(self, update: Any) -> None: ...

    async def permit(self, call: schema.ToolCallUpdate) -> bool: ...


class _Transport:
    """Carries the SDK's messages, one a line. `fault` says why it ended, if it broke a limit."""

    def __init__(self, process: Process) -> None:
        self.fault: str | None = None
        self._input = process.stdin
        self._output = BufferedByteReceiveStream(process.stdout)
        self._sending = anyio.Lock(fast_acquire=True)
        self._unanswered = 0

    async def send(self, message: Json) -> None:
        async with self._sending:
            with suppress(SandboxLost, anyio.ClosedResourceError):  # `receive` ends too
                await self._input.send(dumps(message) + b"\n")
        self._unanswered -= "method" not in message

    async def receive(self) -> Json | None:
        while self._unanswered <= _MOST_UNANSWERED:
            await anyio.lowlevel.checkpoint()  # the last message is handled before the next is read
            try:
                line = await self._output.receive_until(b"\n", LONGEST_MESSAGE)
            except anyio.DelimiterNotFound:
                self.fault = f"sent a message of more than {LONGEST_MESSAGE // MIB} MB"
                return None
            except (anyio.IncompleteRead, SandboxLost):
                return None
            if is_crowded(line):
                self.fault = f"sent a message with more than {MOST_VALUES:,} values"
                return None
            is_long = len(line) > _LONG_MESSAGE
            if (
                message := await anyio.to_thread.run_sync(_parsed, line)
                if is_long
                else _parsed(line)
            ):
                self._unanswered += message.get("method") is not None and "id" in message
                return message
        self.fault = f"made more than {_MOST_UNANSWERED} requests at once"
        return None

    async def close(self) -> None:
        await self._input.aclose()


class Link:
    """One run of an agent's process, which has one conversation."""

    def __init__(self, name: str, sandbox: Sandbox, process: Process, listener: Listener) -> None:
        self.conversation = ""
        self.takes_images = False
        self._name, self._sandbox, self._process, self._listener = name, sandbox, process, listener
        self._transport = _Transport(process)
        self._connection = Connection(self._handle, self._transport)
        self._stderr = b""
        self._listening = False  # it says all of an old conversation again as it loads that
        self._failure: Exception | None = None

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        name: str,
        sandbox: Sandbox,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        listener: Listener,
    ) -> AsyncIterator["Link"]:
        """Once the block is left, nothing that the agent started is running."""
        with ungrouped():
            async with (
                sandbox.spawn(argv, cwd=cwd, env=env, leaves_nothing=True) as process,
                anyio.create_task_group() as tasks,
            ):
                link = cls(name, sandbox, process, listener)
                tasks.start_soon(link._keep_stderr)
                try:
                    yield link
                finally:
                    with anyio.CancelScope(shield=True), suppress(SandboxLost, Refused):
                        await link._connection.close()
                        await process.stdout.aclose()
                        with anyio.move_on_after(_EXIT_SECONDS):
                            await process.wait()
                        process.stop()
                        await process.wait()

    async def begin(self, agent: AgentConfig, cwd: str, earlier: str | None) -> bool:
        """Go on with the `earlier` conversation or, failing that, begin one. Gives which it did."""
        with anyio.move_on_after(START_SECONDS):
            able = await self._initialize()
            where = {"cwd": cwd, "mcpServers": [], "_meta": agent.meta}
            if earlier and able.load_session:
                with suppress(AgentFailed):
                    await self._call("session/load", {"sessionId": earlier, **where})
                    self.conversation = earlier
            if not (resumed := bool(self.conversation)):
                made = await self._ask("session/new", where, schema.NewSessionResponse)
                self.conversation = made.session_id[:_LONGEST_QUOTE]
            about = {"sessionId": self.conversation}
            if not resumed and able.session_capabilities and able.session_capabilities.title:
                with suppress(AgentFailed):  # without a title, it pays its model to make one up
                    await self._call("session/set_title", about | {"title": "dshd"})
            if agent.mode:
                await self._call("session/set_mode", about | {"modeId": agent.mode})
            return resumed
        raise self._ended(f"did not start within {START_SECONDS} seconds")

    async def prompt(self, text: str, images: Sequence[Image]) -> str:
        """Have it work until it stops, and give its reason."""
        pictures = ({"type": "image", "mimeType": i.media_type, "data": i.data} for i in images)
        params = {
            "sessionId": self.conversation,
            "prompt": [{"type": "text", "text": text}, *pictures],
        }
        self._listening = True
        return (await self._ask("session/prompt", params, schema.PromptResponse)).stop_reason

    async def cancel(self) -> None:
        with suppress(ConnectionError):
            cancel = {"sessionId": self.conversation}
            await self._connection.send_notification("session/cancel", cancel)

    async def _initialize(self) -> schema.AgentCapabilities:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": _CAPABILITIES,
            "clientInfo": {"name": "dshd", "version": __version__},
        }
        answer = await self._ask("initialize", hello, schema.InitializeResponse)
        if answer.protocol_version != PROTOCOL_VERSION:
            raise AgentFailed(f"{self._name} does not speak version {PROTOCOL_VERSION} of ACP.")
        able = answer.agent_capabilities or schema.AgentCapabilities()
        self.takes_images = bool(able.prompt_capabilities and able.prompt_capabilities.image)
        return able

    async def _ask(self, method: str, params: Json, kind: type[R]) -> R:
        try:
            return kind.model_validate(
                await self._call(method, params), context=WIRE_VALIDATION_CONTEXT
            )
        except ValidationError:
            raise AgentFailed(f"The answer of {self._name} to `{method}` is not ACP.") from None

    async def _call(self, method: str, params: Json) -> Any:
        try:
            return await self._connection.send_request(method, params)
        except RequestError as error:
            said = f"{error} {dumps(error.data).decode() if error.data else ''}".strip()
            raise AgentFailed(f"{self._name} failed: {said[:_LONGEST_QUOTE]}") from None
        except ConnectionError:
            raise self._failure or self._ended(await self._how_it_ended()) from None

    async def _how_it_ended(self) -> str:
        if self._transport.fault:
            return self._transport.fault
        with anyio.move_on_after(GRACE_SECONDS):
            try:
                ending = await self._process.wait()
            except Refused as refusal:
                return f"could not be started. {refusal.cause.rstrip('.')}"
            return f"has ended. {explain_ending(ending, self._sandbox.limits) or 'Exit code 0'}"
        return "closed its output"

    def _ended(self, how: str) -> DshdError:
        printed = self._stderr.decode(errors="replace").strip()
        cause = f"{self._name} {how.rstrip('.')}."
        return DshdError(f"{cause} It last printed:\n{printed}" if printed else cause)

    async def _keep_stderr(self) -> None:
        with suppress(SandboxLost):
            async for data in self._process.stderr:
                self._stderr = (self._stderr + data)[-_LONGEST_QUOTE:]

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        try:
            if method == "session/request_permission" and not is_notification:
                return await self._permit(schema.RequestPermissionRequest.model_validate(params))
            if method == "session/update" and (update := self._update_in(params)):
                self._listener.update(update)
        except ValidationError:
            raise RequestError.invalid_params() from None
        except Exception as error:  # the SDK would only log it, and the turn must not go on
            self._failure = error
            await self._connection.close()
        if not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def _update_in(self, params: Any) -> BaseModel | None:
        """The update, if it is well formed and of a kind that dshd shows."""
        with suppress(LookupError, TypeError, ValidationError):
            kinds = _UPDATES if params["sessionId"] == self.conversation else _SUBAGENT_UPDATES
            if self._listening and (kind := kinds.get(params["update"]["sessionUpdate"])):
                return kind.model_validate(params["update"], context=WIRE_VALIDATION_CONTEXT)
        return None

    async def _permit(self, request: schema.RequestPermissionRequest) -> Json:
        """A yes is only ever for this once, or the agent would not ask again."""
        allowed = self._listening and await self._listener.permit(request.tool_call)
        for option in request.options:
            if option.kind == ("allow_once" if allowed else "reject_once"):
                return {"outcome": {"outcome": "selected", "optionId": option.option_id}}
        return {"outcome": {"outcome": "cancelled"}}


def _parsed(line: bytes) -> Json | None:
    """None for what is no message, such as a banner."""
    with suppress(ValueError):
        if isinstance(message := loads(line), dict) and is_shallow(message):
            return message
    return None
