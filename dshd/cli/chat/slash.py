"""The chat's menu: the commands that editors have too, and those that need a terminal."""

import re
import textwrap

from dshd.cli.attachments import attach_file
from dshd.cli.chat.conversation import Conversation, find_session
from dshd.client.threads import in_thread
from dshd.presentation.text import one_line
from dshd.slash.commands import SHARED
from dshd.slash.menu import Entry, Menu, words_of
from dshd.wire.errors import UsageError

_SKILL_SUMMARY = 80  # characters
_KEYS = {
    "Enter": "Send. While the model works, this steers it.",
    "Alt-Enter": "Start a new line. So does \\ before Enter.",
    "Esc": "Cancel the turn. Its work is held.",
    "Tab": "Answer an open ask, or complete an @path or a /command.",
    "Ctrl-O": "Unfold the latest reasoning or output, then the one before.",
    "Up, Ctrl-R": "Go back through what you have sent, or search it.",
    "Ctrl-D": "Leave. A running turn goes on.",
}


class Leave(Exception):
    """The person is done with the chat."""


class Complete(Exception):
    """A command needs an argument. This text goes in the box, with the choices below it."""


async def _commit(chat: Conversation, argument: str) -> None:
    """[-m TEXT] [PATH...]: Commit what the session landed, and none of your other edits."""
    await chat.in_terminal("commit", words_of(argument))


async def _file(chat: Conversation, paths: str) -> None:
    """PATH...: Add a text file or an image to your next message."""
    if not paths:
        raise UsageError("/file needs a path.", "Name a text file or an image.")
    for path in words_of(paths):
        warnings: list[str] = []
        chat.attached.append(await in_thread(attach_file, path, warnings.append))
        chat.tell((warning, "yellow") for warning in warnings)
        chat.note(f"{path} goes with your next message.")


async def _fork(chat: Conversation, turn: str) -> None:
    """[TURN]: Go on in a copy of the session, as of a turn's end."""
    if not re.fullmatch(r"|[1-9][0-9]{0,8}", turn):
        raise UsageError(f"{turn!r} is not a turn's number.", "Give one such as 2, or none.")
    origin = chat.started
    fork = await in_thread(chat.client.fork, origin, int(turn) if turn else None)
    chat.resume(fork, show_last_turn=False)
    chat.note(f"You are in the fork {fork.id}. /resume {origin} goes back.")


async def _resume(chat: Conversation, session: str) -> None:
    """[SESSION]: Go on with another session of this project."""
    if session:
        left, info = chat.session, await in_thread(find_session, chat.client, session)
        back = f" /resume {left} goes back." if left not in (None, info.id) else ""
        chat.note(f"You are in session {info.id}.{back}")
        chat.resume(info)
    elif await in_thread(chat.other_sessions):
        raise Complete("/resume ")
    else:
        chat.note("This project has no other session.")


async def _new(chat: Conversation, _: str) -> None:
    """: Start a new session."""
    back = f" /resume {chat.session} goes back." if chat.session else ""
    goes_on = " The turn there goes on." if chat.state.working_since else ""
    chat.switch_to(None)
    chat.planning = False
    chat.note(f"This is a new session.{back}{goes_on}")


async def _clear(chat: Conversation, _: str) -> None:
    """: Start a new session, on an empty screen."""
    chat.scrollback.clear()
    await _new(chat, "")


async def _help(chat: Conversation, _: str) -> None:
    """: List the commands and keys."""

    def row(entry: Entry) -> tuple[str, str]:
        does = textwrap.shorten(entry.does, _SKILL_SUMMARY, placeholder="…")
        return f"/{entry.name} {entry.takes}".rstrip(), does

    shell = "!COMMAND", "Run it in the sandbox. The model sees its output."
    chat.scrollback.table([*map(row, MENU.own_entries()), shell])
    chat.scrollback.table(await in_thread(lambda: [*map(row, MENU.skill_entries(chat))]))
    chat.scrollback.table(list(_KEYS.items()))
    chat.note("`dshd help chat` has more.")


async def _exit(chat: Conversation, _: str) -> None:
    """: Leave."""
    raise Leave


MENU = Menu[Conversation].of(*SHARED, _commit, _file, _fork, _resume, _new, _clear, _help, _exit)


async def run_or_send(chat: Conversation, typed: str) -> None:
    """Run what was typed as a command, or else send it."""
    if typed.strip() == "/quit":
        raise Leave
    async with chat.in_order:
        if MENU.runs_here(typed):
            chat.note(f"> {one_line(typed.strip())}", "bold")
        if not await MENU.submit(chat, typed):
            await chat.send(typed, "steer")
