"""The chat's link to the daemon. It shows only what the log says, so other clients show up too."""

import subprocess
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from prompt_toolkit.application import in_terminal

from dshd.cli.attachments import Attachment, with_attachments
from dshd.cli.chat.scrollback import Scrollback
from dshd.client import Client
from dshd.client.client import Item
from dshd.client.connection import NEW
from dshd.client.threads import in_thread, read_stream
from dshd.config.startup import PYTHON_MODULE
from dshd.presentation.text import Line, count
from dshd.slash.seat import Seat
from dshd.slash.testing import TestRun
from dshd.wire.api import Notice, SessionInfo, TurnReport
from dshd.wire.errors import Conflict, DshdError, NotFound
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import AssistantChunk
from dshd.wire.events.policy import ApprovalAsked
from dshd.wire.events.session import Lane
from dshd.wire.messages import Image
from dshd.wire.options import Options
from dshd.wire.views import SessionState

_RETRY_SECONDS = 0.5
_BEGINNING_SECONDS = 2


def find_session(client: Client, name: str) -> SessionInfo:
    """A session that a person can go on with."""
    if (info := client.session(name)).parent:
        raise Conflict(f"Session {info.id} is a subtask.", f"Use its parent, {info.parent}.")
    return info


class Conversation(Seat):
    def __init__(self, client: Client, options: Options, tasks: TaskGroup) -> None:
        super().__init__(client, options)
        self.session: str | None = None  # until the first message makes one
        self.scrollback = Scrollback()
        self.attached: list[Attachment] = []  # for the next message
        self.testing: TestRun | None = None
        self.own_turns = 0  # such as a `!command`, which ends when the chat does
        self.offline = False
        self.in_order = anyio.Lock()  # what the person does reaches the daemon in that order
        self.on_change: Callable[[], None] = lambda: None
        self._tasks = tasks
        self._following = anyio.CancelScope()
        self._next_seq = 0
        self._resumed: SessionInfo | None = None
        self._model_names: dict[str | None, str] = {}  # by choice, since each frame asks

    @property
    def model_name(self) -> str:
        route, choice = self.state.route, self.in_force.model
        if route and choice == self.state.options.model:
            return route.model
        if choice not in self._model_names:
            try:
                self._model_names[choice] = self.model().route.model
            except DshdError:
                self._model_names[choice] = ""
        return self._model_names[choice]

    @property
    def place(self) -> tuple[Path, str]:
        if self._resumed:
            return Path(self._resumed.project), self._resumed.subfolder
        here = Path(self.client.cwd)
        below_home = (f for f in (here, *here.parents) if not Path.home().is_relative_to(f))
        root = next((folder for folder in below_home if (folder / ".git").exists()), here)
        return root, "/".join(here.relative_to(root).parts)

    @property
    def first_ask(self) -> ApprovalAsked | None:
        asks = self.state.asks | (self.testing.state.asks if self.testing else {})
        return None if self.offline else next(iter(asks.values()), None)

    @property
    def started(self) -> str:
        """The session's id. It is an error to need one before the first message."""
        if self.session is None:
            raise Conflict("Nothing has happened in this chat yet.", "Send a message first.")
        return self.session

    def tell(self, lines: Iterable[Line], *, exactly: bool = False) -> None:
        self.scrollback.tell(lines if exactly else self.scrollback.in_chat(lines), exactly=exactly)

    def other_sessions(self) -> list[SessionInfo]:
        """The project's conversations but this one, newest first."""
        found = (info for info in self.client.sessions() if not info.attempt_of)
        return [info for info in found if info.prompted and info.id != self.session]

    async def send(self, text: str, lane: Lane) -> None:
        body = with_attachments(text, self.attached)
        images = [Image(**image) for image in body["images"]]
        attached, self.attached = self.attached, []
        session = self.session or NEW
        try:
            with self.sending() as options:
                message = body["text"], session, lane, options, images
                accepted = await in_thread(self.client.send, *message)
        except DshdError:
            if attached:  # they may be why it failed
                self.note("The files are no longer attached: /file adds them again.")
            raise
        if self.session is None:
            self.switch_to(accepted.session)

    async def run_turn(self, stream: Callable[[Client, str], Iterator[Item]]) -> None:
        if self.session is None:
            self.switch_to((await in_thread(self.client.create)).id)
        session, begun = self.started, anyio.Event()

        async def run() -> None:
            self.own_turns += 1
            try:  # the chat's own stream shows it
                await read_stream(self.client, lambda c: stream(c, session), lambda _: begun.set())
            finally:
                self.own_turns -= 1
                begun.set()

        self._start(run)
        if self.state.working_since:
            self.note("This starts when the turn ends.")
        else:
            with anyio.move_on_after(_BEGINNING_SECONDS):  # another client's turn may come first
                await begun.wait()

    async def in_terminal(self, command: str, words: Sequence[str]) -> None:
        """In a process of its own, which Ctrl-C ends without ending the chat."""
        argv = [*PYTHON_MODULE, "dshd.cli", command, "-s", self.started, *words]
        if self.state.working_since:
            raise Conflict(f"/{command} must wait for the turn to end.", "Wait, or press Esc.")
        async with in_terminal():
            print(self.scrollback.take_waiting(), flush=True)
            self._following.cancel()  # the command itself says what it does
            await in_thread(subprocess.run, argv, cwd=self.client.cwd, env=self.client.env)
            self.switch_to(self.started, None)

    async def test(self, options: Options) -> None:
        if self.testing:
            raise Conflict("The tests are running already.", "Wait for them, or press Esc.")
        testing = self.testing = TestRun(partial(self.scrollback.tell, kind="dshd"))

        async def run() -> None:
            try:
                await testing.run(self.client, options)
            finally:
                self.testing = None

        self._start(run)

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        """Long work goes on beside whatever the person types next."""

        async def run() -> None:
            try:
                await work()
            except DshdError as error:
                self.note(str(error), "red")
            self.on_change()

        self._tasks.start_soon(run)

    async def cancel(self) -> None:
        if self.testing:
            self.testing.scope.cancel()
            return
        async with self.in_order:
            if self.session and not self.offline:
                await in_thread(self.client.cancel, self.session)

    def resume(self, info: SessionInfo, *, show_last_turn: bool = True) -> None:
        self._resumed = info
        if show_last_turn and info.turns > 1:
            earlier = count(info.turns - 1, "earlier turn")
            self.scrollback.note(f"`dshd log {info.id}` shows {earlier}.")
        self.switch_to(info.id, info.turn_seq if show_last_turn else None)

    def switch_to(self, session: str | None, start: int | None = 0) -> None:
        """Show a session from seq `start` on, or with None only what is yet to happen."""
        self._following.cancel()
        self.scrollback.end_reply()
        if self.session not in (None, session):
            self.choose(branch=None)  # a branch is one session's
        self.session, self.state, self.offline = session, SessionState(), False
        self._next_seq = 0
        self._resumed = self._resumed if session else None
        if session:
            self.scrollback.begin(session)
            self._following = anyio.CancelScope()
            self._tasks.start_soon(self._follow, session, start, self._following)

    async def _follow(self, session: str, start: int | None, scope: anyio.CancelScope) -> None:
        def stream(client: Client) -> Iterator[Item]:
            return client.events(session, self._next_seq, "never", reports=True)

        complaint = ""
        with scope:
            while True:
                try:
                    if not self._next_seq:
                        await self._catch_up(session, start)
                    await read_stream(self.client, stream, self._see)
                except NotFound:
                    self.scrollback.note(f"Session {session} was removed.", "yellow")
                    self.switch_to(None)
                except DshdError as error:
                    if error.cause != complaint:
                        self.scrollback.note(complaint := error.cause, "red")
                await self._wait_for_daemon()

    async def _catch_up(self, session: str, start: int | None) -> None:
        """Read the past in one go: a thread for each event would cost more than drawing it."""

        def read() -> tuple[list[Event[Payload]], list[Item]]:
            events = (item for item in self.client.events(session) if isinstance(item, Event))
            if start is None:
                return [*events], []
            hidden = [*takewhile(lambda event: event.seq < start, events)]
            return hidden, [*self.client.events(session, start, reports=True)]

        hidden, shown = await in_thread(read)
        for event in hidden:
            self.state.apply(event)
            self._next_seq = event.seq + 1
        for item in shown:
            self._see(item)

    async def _wait_for_daemon(self) -> None:
        """Poll until the daemon runs. Starting it would undo a `dshd daemon stop`."""
        self.on_change()
        while True:
            await anyio.sleep(_RETRY_SECONDS)
            self.offline = not self.client.daemon_runs()
            self.on_change()
            if not self.offline:
                return

    def _see(self, item: Item) -> None:
        if isinstance(item, Event):
            self._next_seq = item.seq + 1
            self.follow(item)
            is_aside = self.state.step.is_aside and isinstance(item.data, AssistantChunk)
            if self.is_news(item.data) and not is_aside:
                self.scrollback.show(item.data)
        elif isinstance(item, Notice):
            self.state.apply_notice(item)
        elif isinstance(item, TurnReport):
            self.scrollback.report(item)
        self.on_change()
