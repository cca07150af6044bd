"""Who does a turn's work. The model's agent is in `model/`; those here act for a client."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from dshd.agent.calls import run_calls
from dshd.agent.context import TurnContext, tell_model
from dshd.agent.endings import ABORTED, COMPLETED
from dshd.agent.testing import RunTests
from dshd.agent.turn_config import tools_of
from dshd.log.progress import Progress
from dshd.tools.base import Relay
from dshd.tools.terminal import Terminal
from dshd.tools.toolbox import Toolbox
from dshd.wire.api import Notice
from dshd.wire.events.loop import EndReason
from dshd.wire.messages import Call


class Agent(ABC):
    """Works in a turn's context. It knows nothing of how its work is tested or landed."""

    tested: Literal["always", "if-changed", "never"] = "never"
    hold: str | None = None  # why none of its work is to be tested or landed
    starts_before_copy = False  # it has work to do while a large project's files come in

    @abstractmethod
    async def run(self, feedback: str | None) -> EndReason:
        """Work, and say why it stopped. `feedback` says why its last result failed."""

    def can_repair(self) -> bool:
        """Whether it could run again, with feedback."""
        return False


StartAgent = Callable[[TurnContext], Awaitable[Agent]]


@dataclass
class DirectCallAgent(Agent):
    """Makes one tool call for a client, such as `dshd exec` or another agent over MCP."""

    context: TurnContext
    toolbox: Toolbox
    name: str
    arguments: str = "{}"
    relay: Relay | None = None
    hold: str | None = None
    shared: bool = False  # with the model

    def __post_init__(self) -> None:
        if self.context.config.options.apply == "verified":  # a client's call is not tested unasked
            self.tested = "if-changed"

    async def run(self, feedback: str | None) -> EndReason:
        context, only_reads = self.context, self.toolbox.only_reads(self.name)
        call = Call(id=f"direct-{context.number}", name=self.name, arguments=self.arguments)
        with context.open_step():
            (result,) = await run_calls(
                context, self.toolbox, [call], relay=self.relay, only_reads=only_reads
            )
        if self.shared:
            made = f"The user called `{self.name}` in your sandbox, with {self.arguments}."
            tell_model(context.log, f"{made} The result:\n{result.content}")
        return ABORTED if context.cancellation.requested else COMPLETED


async def start_call(
    name: str,
    arguments: str,
    relay: Relay | None,
    context: TurnContext,
    *,
    shared: bool = False,
    tested: bool = False,
) -> Agent:
    toolbox = Toolbox([*tools_of(context.config.plugins), RunTests(context.tests)])
    # A look at the model's held work must not land it.
    holds = context.log.view(Progress).had_model and (await context.changes.pending()).deltas
    hold = "The session already held work of the model's." if holds else None
    agent = DirectCallAgent(context, toolbox, name, arguments, relay, hold, shared)
    if tested:
        agent.tested = "always"
    return agent


async def start_shell(terminal: Terminal, context: TurnContext) -> Agent:
    tell_model(context.log, "The user opened a shell in your sandbox, and may have changed files.")
    hold = "Changes from `dshd shell` wait until you apply them."
    return DirectCallAgent(context, Toolbox([terminal]), terminal.name, hold=hold)


@dataclass
class HostTests(Agent):
    """Runs the tests on the user's own files, for `dshd test`."""

    context: TurnContext
    fresh: bool

    @classmethod
    async def start(cls, context: TurnContext, *, fresh: bool) -> Agent:
        return cls(context, fresh)

    async def run(self, feedback: str | None) -> EndReason:
        context = self.context
        with context.cancellation.interruptible():
            await context.tests.of_host(
                lambda text: context.feed.publish(Notice(kind="output", text=text)), self.fresh
            )
        return ABORTED if context.cancellation.requested else COMPLETED
