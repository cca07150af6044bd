"""The agent that is another program: it runs in the sandbox, and dshd is its ACP client."""

from dataclasses import dataclass, field

import anyio

from dshd.agent.agents import Agent
from dshd.agent.context import TurnContext
from dshd.agent.endings import ABORTED, COMPLETED, Halt
from dshd.agent.external.conversation import Conversation
from dshd.agent.external.launch import launched
from dshd.agent.external.link import AgentFailed, Link
from dshd.agent.external.recorder import Recorder
from dshd.agent.model.instructions import ToldNotes
from dshd.agent.model.intake import Intake, take_input
from dshd.agent.model.invocation import add_instructions
from dshd.agent.model.prompt import briefing
from dshd.agent.model.turn import CHECKPOINT_SECONDS, FileMonitor
from dshd.config.access import Access, NoKey
from dshd.config.agents import AgentConfig
from dshd.config.models import NoModel
from dshd.egress.model_server import ModelConnector
from dshd.egress.relay import NotNow, relaying
from dshd.llm import ModelError
from dshd.sandbox import Sandbox
from dshd.sandbox.channel import when_set
from dshd.wire.errors import UsageError, ungrouped
from dshd.wire.events.agent import AgentStarted
from dshd.wire.events.loop import ContextDropped, EndReason, RequestHeader
from dshd.wire.messages import Image, Route, Usage
from dshd.wire.views import Inbox

MOST_FAILURES = 20

_CANCEL_SECONDS = 3  # for the agent to answer a cancel
_LAG_SECONDS = 0.5  # by which its report of a call's end may trail its next request
_SUBSCRIPTION_TOKEN = "sk-ant-oat"
_ENDINGS = {
    "end_turn": COMPLETED,
    "max_tokens": EndReason(kind="max-tokens", message="A reply reached its limit of tokens."),
    "max_turn_requests": EndReason(kind="budget", message="The agent reached its own limit."),
    "refusal": EndReason(kind="blocked", message="The agent refused to go on. Reword the task."),
    "cancelled": EndReason(kind="error", message="The agent broke off its work unasked."),
}


@dataclass
class ExternalAgent(Agent):
    """Its process lasts for one `run`, so none is at work while its files are saved and tested."""

    context: TurnContext
    name: str
    config: AgentConfig
    route: Route
    access: Access
    briefing: str
    recorder: Recorder
    tested = "always"

    @classmethod
    async def start(cls, context: TurnContext) -> Agent:
        config = context.config
        assert config.agent
        name = str(config.options.agent)
        if config.options.loop != "default":
            raise UsageError(f"{name} has a loop of its own.", "Leave out --loop or --agent.")
        try:
            access = await config.model().access()
            if (access.key or "").startswith(_SUBSCRIPTION_TOKEN):
                raise NoKey(
                    "Anthropic forbids passing on a subscription's token.", "Use an API key."
                )
        except (NoModel, NoKey) as error:
            cure = f"The input stays queued for `dshd resume {context.log.id}`."
            raise Halt("blocked", str(error), cure) from error
        route, told = config.model().route, await briefing(context)
        return cls(context, name, config.agent, route, access, told, Recorder(context, name))

    async def run(self, feedback: str | None) -> EndReason:
        context, recorder = self.context, self.recorder
        recorder.notes += filter(None, [feedback])
        with context.cancellation.interruptible():
            if (intake := await take_input(context)) is None:
                return COMPLETED
            context.budget.check(self.route)
            context.show_progress(f"Starting {self.name}.")
            sandbox = await context.sandbox()
        if context.cancellation.requested:
            return ABORTED
        context.log.append(RequestHeader(route=self.route, system="", tools=()))
        try:
            async with launched(
                self.name, self.config, self.route, sandbox, context.cwd, recorder
            ) as link:
                return await _Run(self, sandbox, link).supervise(intake)
        finally:
            recorder.end_step()

    def can_repair(self) -> bool:
        try:
            self.context.budget.check(self.route)
        except Halt:
            return False
        return True


@dataclass
class _Run:
    """One process of an agent, from its first prompt to its last. It is the relay's `Ledger`."""

    agent: ExternalAgent
    sandbox: Sandbox
    link: Link
    outcome: EndReason | Exception | None = None
    model_error: ModelError | None = None  # of the latest request to end
    failures: int = 0  # of requests in a row, which cost no step
    is_over: anyio.Event = field(default_factory=anyio.Event)
    answered: anyio.Event | None = None  # while a prompt is open

    def __post_init__(self) -> None:
        self.context, self.recorder = self.agent.context, self.agent.recorder
        self.files = FileMonitor(self.context.workspace)

    async def supervise(self, intake: Intake) -> EndReason:
        context, cancellation = self.context, self.context.cancellation
        connector = ModelConnector(
            context.gate, context.config.env, context.services.tasks, cancellation.interruptible
        )
        model, access = context.config.model(), self.agent.access
        with ungrouped():
            async with (
                relaying(context.proxy, self.sandbox, connector, model, access, self),
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(self._work, intake)
                tasks.start_soon(self._keep_watch)
                with cancellation.interruptible(), anyio.move_on_after(context.budget.seconds_left):
                    await self.is_over.wait()
                if cancellation.requested:
                    self._end(ABORTED)
                    with anyio.CancelScope() as waiting:  # with `--wait`, calls may finish
                        async with when_set(cancellation.stop, waiting.cancel):
                            await self.recorder.calls_end()
                elif self.outcome is None:
                    self._check_budget()
                await self._interrupt()
                tasks.cancel_scope.cancel()
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome or ABORTED

    async def open(self, body: bytes) -> int:
        if self.answered and not self.sandbox.durable:  # it may vanish with the last step's work
            await self._save_files()
        if self._input_waits and await self._is_between_calls() and await self._interrupt():
            raise NotNow("There is new input for the agent.")
        if not self.answered or self.context.cancellation.requested:
            raise NotNow("The agent has no task at present.")
        self._check_budget()
        if self.outcome:
            raise NotNow("The turn is ending.")
        return self.recorder.request(body)

    def close(self, number: int, usage: Usage | None, error: ModelError | None) -> None:
        if usage:
            self.context.budget.charge(usage, self.agent.route)
        self.recorder.reply(number, usage, error)
        self.model_error = error
        self.failures = self.failures + 1 if error else 0
        is_final = error and error.kind in ("auth", "quota") and not error.retryable
        if error and (is_final or self.failures >= MOST_FAILURES):
            self._end(error)  # some agents would try again for ever

    async def _work(self, intake: Intake) -> None:
        try:
            await self._begin()
            self._end(await self._converse(intake))
        except Exception as error:
            self._end(error)

    async def _begin(self) -> None:
        agent, log = self.agent, self.context.log
        earlier = log.view(Conversation).kept_by(agent.name, agent.route.name, self.sandbox.id)
        resumed = await self.link.begin(agent.config, self.context.cwd, earlier)
        if not resumed:
            self.recorder.notes[:0] = [agent.briefing, *log.view(Conversation).recap()]
        elif agent.briefing not in log.view(ToldNotes).seqs:
            self.recorder.notes.insert(0, agent.briefing)
        started = AgentStarted(
            turn=self.context.number,
            agent=agent.name,
            model=agent.route.name,
            container=self.sandbox.id,
            conversation=self.link.conversation,
            resumed=resumed,
        )
        log.append(started)

    async def _converse(self, intake: Intake | None) -> EndReason:
        """Prompt the agent until it stops with no input left to read."""
        while intake and not self.outcome:
            text, images = await self._deliver(intake)
            self.model_error, self.answered = None, (answered := anyio.Event())
            try:
                reason = await self.link.prompt(text, images)
            except AgentFailed as failure:
                raise self.model_error or failure from None
            finally:
                self.answered = None
                answered.set()
            if reason == "end_turn" and self.model_error:  # it tells of that as if it were done
                raise self.model_error
            if reason == "end_turn" and not self._input_waits:
                self.recorder.notes += await self.context.hooks.turn_stopping()
            if reason not in ("end_turn", "cancelled") or not self._input_waits:
                return _ENDINGS[reason]
            intake = await take_input(self.context)
        return COMPLETED

    async def _deliver(self, intake: Intake) -> tuple[str, list[Image]]:
        """Log the input in a new step, and give it as a prompt."""
        context, log = self.context, self.context.log
        self.recorder.begin_prompt()
        since = log.length
        intake.deliver(context, self.recorder.notes)
        said = [item.text for item, _ in intake.messages if item.origin == "user"]
        await add_instructions(context, said, self.link.takes_images)
        messages = log.view(Conversation).input
        images = [image for message in messages for image in message.images]
        if images and not self.link.takes_images:
            why, images = f"{self.agent.name} takes no images.", []
            log.append(ContextDropped(turn=context.number, what="images", since=since, why=why))
        await log.sync()
        return "\n\n".join(message.text for message in messages), images

    @property
    def _input_waits(self) -> bool:
        return bool(self.recorder.notes or self.context.log.view(Inbox).for_next_step())

    async def _is_between_calls(self) -> bool:
        with anyio.move_on_after(_LAG_SECONDS):
            await self.recorder.calls_end()
            return True
        return False

    async def _interrupt(self) -> bool:
        """Have the agent answer its prompt now, which is ACP's only way to give it more input."""
        if answered := self.answered:
            with anyio.move_on_after(_CANCEL_SECONDS):
                await self.link.cancel()
                await answered.wait()
        return answered is None or answered.is_set()

    async def _keep_watch(self) -> None:
        while True:
            await anyio.sleep(CHECKPOINT_SECONDS)
            await self._save_files()
            try:
                if self.answered:
                    self.recorder.check_silence()
            except AgentFailed as failure:
                self._end(failure)

    async def _save_files(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.files.take_checkpoint()

    def _check_budget(self) -> None:
        try:
            self.context.budget.check(self.agent.route)
        except Halt as halt:
            self._end(halt)

    def _end(self, outcome: EndReason | Exception) -> None:
        self.outcome = self.outcome or outcome
        self.is_over.set()
