"""What a command needs of the client that it was typed in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dshd.client import Client
from dshd.client.client import Item
from dshd.config.models import Model
from dshd.config.settings import load_user_config
from dshd.config.skills import DiskFiles, Skill, find_invocable
from dshd.presentation.text import Line
from dshd.wire.events import Event, Payload
from dshd.wire.events.policy import ApprovalDecided
from dshd.wire.events.session import Lane
from dshd.wire.events.workspace import Held
from dshd.wire.options import Options
from dshd.wire.views import SessionState


def _model(client: Client, agent: str | None, choice: str | None) -> Model:
    return load_user_config(client.home).model_for(agent, choice, client.env)


def check_model(client: Client, options: Options) -> None:
    """Raise `NoModel` or `NoKey` if no turn could start with these options."""
    _model(client, options.agent, options.model).keyring.check()


class Seat(ABC):
    """A person's place at a session: the chat, or one thread of an editor."""

    def __init__(self, client: Client, options: Options) -> None:
        self.client = client
        self.options = options  # only those that were chosen here are set
        self.state = SessionState()
        self.planning = False  # turns begin with a plan, until one is approved

    @property
    @abstractmethod
    def started(self) -> str:
        """The session's id. It is an error if there is none yet."""

    @abstractmethod
    def tell(self, lines: Iterable[Line], *, exactly: bool = False) -> None:
        """Say what the session's events do not. A diff is told `exactly`, and never rewrapped."""

    @abstractmethod
    async def send(self, text: str, lane: Lane) -> None: ...

    @abstractmethod
    async def run_turn(self, stream: Callable[[Client, str], Iterator[Item]]) -> None:
        """Have the session take a turn with no input. `stream` starts it, given the session."""

    @abstractmethod
    async def test(self, options: Options) -> None: ...

    @abstractmethod
    async def in_terminal(self, command: str, words: Sequence[str]) -> None:
        """Run a command of `dshd` on the session, where it can ask the person."""

    def note(self, text: str, style: str = "dim") -> None:
        self.tell([(text, style)])

    def follow(self, event: Event[Payload]) -> None:
        if isinstance(decided := event.data, ApprovalDecided) and decided.closing == "approved":
            ask = self.state.asks.get(decided.id)
            self.planning &= not (ask and ask.kind == "plan")
        self.state.apply(event)

    def is_news(self, data: Payload) -> bool:
        """Between turns, only an `apply` that met a conflict holds work, and it says so itself."""
        return not (isinstance(data, Held) and self.state.working_since is None)

    def choose(self, **options: object) -> None:
        self.options = self.options.model_copy(update=options)

    @property
    def in_force(self) -> Options:
        """The options of the next turn: those chosen here, or else the session's own."""
        return self.options.continuing(self.state.options)

    @contextmanager
    def sending(self) -> Iterator[Options]:
        """The options of a message. Once it has gone, those that are for one turn are dropped."""
        yield self.options.model_copy(update={"loop": "plan"} if self.planning else {})
        if self.options.models[1:] or self.options.agents[1:]:
            self.choose(model=None, agent=None)  # the session goes on with the best attempt's
        self.options = self.options.alone()
        self.choose(trust=False)  # it covered the files as they were

    def take_options(self) -> Options:
        """The options of a command that runs with no model."""
        options = self.options.alone()
        self.choose(trust=False)
        return options

    def model(self, choice: str | None = None) -> Model:
        """The model that `choice` names, or else that of the next turn."""
        return _model(self.client, self.in_force.agent, choice or self.in_force.model)

    def choose_model(self, choice: str) -> None:
        self.model(choice).keyring.check()
        self.choose(model=choice)

    def skills(self) -> dict[str, Skill]:
        """For showing and completing. The daemon reads its own copy when one is called."""
        root, subfolder = self.place
        return find_invocable(DiskFiles(root), subfolder, self.client.home.config)

    @property
    @abstractmethod
    def place(self) -> tuple[Path, str]:
        """The project's root, and the folder below it where the session works."""
