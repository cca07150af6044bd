"""`chat`, which is also what `dshd` alone does on a terminal."""

import os
import sys
from typing import Any

import click

from dshd.cli import options
from dshd.cli.terminal import at_terminal
from dshd.client.connection import LATEST_CONVERSATION, NEW
from dshd.client.launch import start_daemon_early
from dshd.wire.errors import UsageError


def can_chat() -> bool:
    return at_terminal() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


@click.command()
@click.argument("message", nargs=-1, metavar="[MESSAGE]", callback=options.in_quotes)
@options.session_options
@options.sandbox_options
@options.branch_option
@options.attempt_options
def chat(message: str | None, session: str | None, continued: bool, **flags: Any) -> None:
    """Work with the model in this terminal. So does `dshd` alone.

    Typing while it works steers it, Esc cancels, and /help lists the rest.

    \b
    Examples:
      dshd chat
      dshd chat -c
      dshd chat --policy guarded "why is the build slow?"
    """
    if not can_chat():
        raise UsageError("The chat needs a terminal.", "In a script or a pipe, use `dshd run`.")

    spread = (flags.pop(name) for name in ("models", "agents", "attempts", "first_verified"))
    flags |= options.spread_attempts(*spread)
    chosen = options.chosen_session(session, continued, LATEST_CONVERSATION)
    start_daemon_early()
    import anyio

    from dshd.cli.chat.conversation import find_session
    from dshd.cli.chat.screen import run_chat
    from dshd.client import Client

    client = Client()
    resumed = None if chosen == NEW else find_session(client, chosen)
    chosen_options = options.parsed_options(flags)
    anyio.run(run_chat, client, chosen_options, resumed, message)
