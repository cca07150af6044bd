"""A person's terminal, joined to a shell in the sandbox."""

import codecs
import os
import re
import select
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from dshd.cli.terminal import complain, styled
from dshd.cli.timeline import Timeline
from dshd.client import Client
from dshd.client.client import Output
from dshd.presentation.asks import ask_lines
from dshd.presentation.events import describe
from dshd.presentation.text import one_line
from dshd.wire.api import TurnReport
from dshd.wire.errors import DshdError, UsageError
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.policy import ApprovalAsked

# Moving the cursor, colours and modes. Not the window's controls, which end in "t", nor anything
# that carries a string: those can write the clipboard, set titles and send files.
_DRAWING = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,2}[@-hj-su-~]|[()][0-B]|[78=>DEHMc])"
_STRING = r"\x1b[\]PX^_k][^\x07\x1b]{0,4096}"
_PIECE = re.compile(rf"({_DRAWING})|{_STRING}(?:\x07|\x1b\\)|\x1b\[[0-?]*[it]|[\x05\x1b\x80-\x9f]")
_UNFINISHED = re.compile(rf"(?:{_STRING}\x1b?|\x1b(?:\[[0-?]{{0,64}}[ -/]{{0,2}}|[()])?)\Z")

# Plain text, a visible cursor, and no reports of pastes or the mouse.
_USUAL_MODES = "\x1b[0m\x1b[?25h\x1b[?1;1000;1002;1003;1004;1006;2004l"
_LOOK_SECONDS = 0.1


class ScreenFilter:
    """Passes on a shell's output without the escape codes that do more than draw."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""

    def feed(self, data: bytes) -> str:
        text = self._rest + self._decoder.decode(data)
        end = unfinished.start() if (unfinished := _UNFINISHED.search(text)) else len(text)
        self._rest = text[end:]
        return _PIECE.sub(lambda piece: piece[1] or "", text[:end])


def open_shell(name: str) -> int:
    """Gives the shell's exit code."""
    client = Client()
    session = client.session(name).id
    if not (os.isatty(0) and os.isatty(1)):
        cure = f"In a script, use `dshd exec -s {session} COMMAND`."
        raise UsageError("`dshd shell` needs a terminal.", cure)
    return _run_shell(client, session)


def _run_shell(client: Client, session: str) -> int:
    timeline, screen = Timeline(session, with_steps=False), ScreenFilter()
    code, typing = 1, False
    with ExitStack() as terminal:
        for item in client.shell(session, _size()):
            match item:
                case Output(data=drawn):
                    if not typing:
                        typing = True
                        terminal.enter_context(_typing_into(client, session))
                    print(screen.feed(drawn), end="", flush=True)
                case Event(data=ToolResult() as result):
                    terminal.close()
                    code, typing = _exit_code(result), False
                case Event(data=data) if typing or isinstance(data, ApprovalAsked):
                    _interject(data, session)
                case TurnReport(message=str(message)):
                    complain(message)
                    code = code or 1
                case _:
                    timeline.show(item)
    return code


def _exit_code(result: ToolResult) -> int:
    if result.exit_code is None:
        complain(result.content)
        return 1
    return result.exit_code


def _interject(data: Payload, session: str) -> None:
    """Print an event over the shell's screen. The shell has the keyboard, so nothing is asked."""
    lines = [*describe(data, session)]
    if isinstance(data, ApprovalAsked):
        how = f"  In another terminal: `dshd approve {data.id}` or `dshd deny {data.id}`"
        lines += [*ask_lines(data), (how, "yellow")]
    if lines:
        shown = (styled(one_line(text), style) for text, style in lines)
        print("", *shown, sep="\r\n", end="\r\n", flush=True)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows, columns


@contextmanager
def _typing_into(client: Client, session: str) -> Iterator[None]:
    done = threading.Event()

    def pass_keys() -> None:
        told = None
        with suppress(DshdError, OSError):  # the shell has ended, and its stream says why
            while not done.is_set():
                ready = select.select([0], [], [], _LOOK_SECONDS)[0] and not done.is_set()
                typed, size = os.read(0, 1 << 16) if ready else b"", _size()
                if ready and not typed:
                    return
                if typed or size != told:
                    client.press(session, typed, None if size == told else size)
                    told = size

    usual = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    threading.Thread(target=pass_keys, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        termios.tcsetattr(0, termios.TCSADRAIN, usual)
        print(_USUAL_MODES, end="", flush=True)
