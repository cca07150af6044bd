"""One session as an editor has it open. It follows the log, so it shows other clients' work too."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import acp
import anyio
from acp import schema
from anyio.abc import TaskGroup

from dshd.bridges.acp.content import as_input, as_words, begins_with_text
from dshd.bridges.acp.menu import MENU, TAKES_PATHS, on_offer
from dshd.bridges.acp.pickers import Pickers
from dshd.bridges.acp.updates import Update, Updates, usage_of
from dshd.bridges.asks import answer, chosen_scope, how_to_answer, ways_to_allow
from dshd.client import Client
from dshd.client.client import Item
from dshd.client.threads import each, in_thread, read_stream
from dshd.presentation.text import Line, visible
from dshd.slash.seat import Seat, check_model
from dshd.slash.testing import TestRun
from dshd.wire.api import Notice, SessionInfo, TurnReport
from dshd.wire.errors import Conflict, DshdError, NotFound, UsageError, ungrouped
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import AssistantChunk, EndKind
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from dshd.wire.events.session import Lane
from dshd.wire.messages import Image
from dshd.wire.options import Options

# Not "refusal" for a blocked turn: it tells the editor that the prompt has left the history.
_STOPS: dict[EndKind, schema.StopReason] = {
    "aborted": "cancelled",
    "max-tokens": "max_tokens",
    "budget": "max_turn_requests",
}
_REPLAYED_AT_ONCE = 500
_DENY = schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once")


@dataclass
class _Prompt:
    """A prompt that is being answered."""

    images: list[Image] = field(default_factory=list)
    tasks: TaskGroup = field(default_factory=anyio.create_task_group)
    cancelled: anyio.Event = field(default_factory=anyio.Event)
    told: list[tuple[str, bool]] = field(default_factory=list)  # by a command, and if exactly
    testing: TestRun | None = None
    report: TurnReport | None = None


class Thread(Seat):
    def __init__(
        self, editor: acp.Client, client: Client, session: SessionInfo, options: Options
    ) -> None:
        super().__init__(client, options)
        self.id = session.id
        self.preface = ""  # said before the next reply
        self.pickers = Pickers(self)
        self._editor = editor
        self._session = session
        self._updates = Updates(session)
        self._next_seq = 0
        self._own_input: int | None = None  # which the editor has shown already
        self._shown: dict[str, anyio.CancelScope] = {}  # the asks that the editor has a dialog for
        self._last: dict[str, Update] = {}  # of each kind of update that replaces the one before
        self._prompt: _Prompt | None = None

    @property
    def started(self) -> str:
        return self.id

    @property
    def place(self) -> tuple[Path, str]:
        return Path(self._session.project), self._session.subfolder

    async def catch_up(self) -> None:
        events = (i for i in self.client.events(self.id, self._next_seq) if isinstance(i, Event))
        while batch := await in_thread(lambda: list(islice(events, _REPLAYED_AT_ONCE))):
            for event in batch:
                await self._show(event)

    async def offer_commands(self) -> None:
        await self._renew(await in_thread(on_offer, self))

    async def show_choices(self) -> None:
        await self._renew(schema.CurrentModeUpdate(current_mode_id=self.pickers.chosen["mode"]))
        await self._renew(schema.ConfigOptionUpdate(config_options=self.pickers.options()))

    async def prompt(self, blocks: Sequence[object]) -> schema.StopReason:
        if self._prompt:
            raise Conflict("This session is still answering a prompt.", "Wait, or cancel that.")
        prompt = self._prompt = _Prompt()
        try:
            text, prompt.images = await in_thread(as_input, blocks, self.place[0])
            text = as_words(blocks) if TAKES_PATHS.match(text) else text
            with ungrouped():
                async with prompt.tasks:
                    prompt.tasks.start_soon(self._cancel_when, prompt.cancelled)
                    await self._answer(prompt, text, is_typed=begins_with_text(blocks))
                    prompt.tasks.cancel_scope.cancel()
        finally:
            self._prompt = None
        await self.offer_commands()
        if prompt.cancelled.is_set():
            return "cancelled"
        return await self._stop_reason(prompt.report)

    async def cancel(self) -> None:
        if self._prompt:
            self._prompt.cancelled.set()
            if self._prompt.testing:
                self._prompt.testing.scope.cancel()
        else:
            await in_thread(self.client.cancel, self.id)

    def tell(self, lines: Iterable[Line], *, exactly: bool = False) -> None:
        if told := visible("\n".join(text for text, _ in lines)):
            self._open_prompt.told.append((told, exactly))

    async def send(self, text: str, lane: Lane) -> None:
        check_model(self.client, self.in_force)
        await self.show_choices()
        images = self._open_prompt.images
        with self.sending() as options:
            accepted = await in_thread(self.client.send, text, self.id, lane, options, images)
        self._own_input = accepted.seq
        await self._follow()

    async def run_turn(self, stream: Callable[[Client, str], Iterator[Item]]) -> None:
        if (await in_thread(self.client.session, self.id)).status != "idle":
            raise Conflict("The session is in a turn.", "Answer its question, or wait for its end.")
        begun = anyio.Event()
        # Only the session's own stream is shown, since it has what other clients did before.
        own = partial(read_stream, self.client, lambda client: stream(client, self.id))
        self._open_prompt.tasks.start_soon(own, lambda _: begun.set())
        await begun.wait()
        await self._follow()

    async def test(self, options: Options) -> None:
        """The run has a session of its own, for which the editor could show no dialog."""
        run = self._open_prompt.testing = TestRun(self.tell)
        await run.run(self.client, options.model_copy(update={"ask": "deny"}))

    async def in_terminal(self, command: str, words: Sequence[str]) -> None:
        typed = shlex.join(["dshd", command, self.id, *words])
        self.tell([(f"That needs a terminal. Run `{typed}` in one.", None)], exactly=True)

    @property
    def _open_prompt(self) -> _Prompt:
        assert self._prompt, "only a prompt runs a command"
        return self._prompt

    async def _cancel_when(self, cancelled: anyio.Event) -> None:
        await cancelled.wait()
        with anyio.CancelScope(shield=True):  # or it could reach the next turn
            await in_thread(self.client.cancel, self.id)

    async def _answer(self, prompt: _Prompt, text: str, *, is_typed: bool) -> None:
        """A prompt is a command, the answer to an open question, or else the next task."""
        if preface := self.preface:
            self.preface = ""
            await self._send([self._updates.remark(preface)])
        question = self._question
        await self.catch_up()
        may_be_command = is_typed and (not question or MENU.runs_here(text))
        if may_be_command and await self._run_command(prompt, text):
            return
        if not (question and await answer(self.client, question.id, "once", text)):
            await self.send(text, "followup")
        elif prompt.images:
            await self.send("These images go with my answer.", "steer")
        else:
            await self._follow()

    async def _run_command(self, prompt: _Prompt, text: str) -> bool:
        """A command that is refused is an answer like any other, and no fault of the protocol."""
        try:
            if not await MENU.submit(self, text):
                return False
        except (UsageError, Conflict, NotFound) as error:
            self.note(str(error))
        await self.catch_up()
        await self._send(self._updates.remark(told, exactly=exact) for told, exact in prompt.told)
        await self.show_choices()
        return True

    @property
    def _question(self) -> ApprovalAsked | None:
        return next((ask for ask in self.state.asks.values() if ask.kind == "question"), None)

    async def _follow(self) -> None:
        """Show events until the session is idle, or the model asks the user a question."""
        prompt = self._open_prompt
        if self._question and await self._is_open(self._question):
            return
        for ask in self.state.asks.values():
            prompt.tasks.start_soon(self._request_permission, ask)
        async for item in each(self.client.events(self.id, self._next_seq, "idle", reports=True)):
            match item:
                case Event(data=ApprovalAsked() as ask):
                    await self._show(item)
                    if ask.kind == "question" and await self._is_open(ask):
                        prompt.report = None
                        return
                    prompt.tasks.start_soon(self._request_permission, ask)
                case Event():
                    await self._show(item)
                case Notice():
                    await self._send(self._updates.of_notice(item))
                case TurnReport():
                    prompt.report = item

    async def _show(self, event: Event[Payload]) -> None:
        self._next_seq, was_planning = event.seq + 1, self.planning
        self.follow(event)
        if isinstance(event.data, ApprovalDecided) and event.data.id in self._shown:
            self._shown.pop(event.data.id).cancel()
        updates = list(self._updates.of_event(event))
        if self.is_news(event.data) and event.seq != self._own_input:
            await self._send(updates)
        if not isinstance(event.data, AssistantChunk) and (usage := usage_of(self.state)):
            await self._renew(usage)
        if self.planning != was_planning:
            await self.show_choices()

    async def _renew(self, update: Update) -> None:
        if self._last.get(update.session_update) != update:
            self._last[update.session_update] = update
            await self._send([update])

    async def _is_open(self, ask: ApprovalAsked) -> bool:
        """Whether the ask still waits. Its event may be from another client's earlier turn."""
        waiting = await in_thread(self.client.approvals)
        return ask.id in self.state.asks and any(other.id == ask.id for other in waiting)

    async def _request_permission(self, ask: ApprovalAsked) -> None:
        if ask.kind == "question" or not await self._is_open(ask):
            return
        options = [
            schema.PermissionOption(
                option_id=scope,
                name=label,
                kind="allow_once" if scope == "once" else "allow_always",
            )
            for scope, label in ways_to_allow(ask).items()
        ]
        dialog = self._shown[ask.id] = anyio.CancelScope()
        with dialog:
            try:
                reply = await self._editor.request_permission(
                    session_id=self.id,
                    tool_call=self._updates.to_approve(ask),
                    options=[*options, _DENY],
                )
            except (acp.RequestError, ValueError):
                await self._send([self._updates.remark(how_to_answer(ask))])
                return
            if isinstance(reply.outcome, schema.AllowedOutcome):  # any option, Deny too
                await answer(self.client, ask.id, chosen_scope(ask, reply.outcome.option_id))
            else:
                await self.cancel()

    async def _stop_reason(self, report: TurnReport | None) -> schema.StopReason:
        if report and report.reason in ("error", "interrupted"):
            raise DshdError(report.message or "The daemon stopped during the turn.")
        if report and report.message:
            await self._send([self._updates.remark(report.message)])
        return _STOPS.get(report.reason, "end_turn") if report else "end_turn"

    async def _send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            with suppress(ConnectionError):  # the editor has gone, and this process is ending
                await self._editor.session_update(session_id=self.id, update=update)
