"""Commands that reach into a session's sandbox: `shell` for a terminal, `forward` for a port."""

import sys
from contextlib import suppress

import click

from dshd.cli import options
from dshd.cli.terminal import say
from dshd.client.connection import LATEST
from dshd.presentation.text import one_line


@click.command()
@options.session_argument(LATEST)
def shell(session: str) -> None:
    """Open a terminal in a session's sandbox.

    What you change there is held with the session's other work, for `dshd apply`.
    """
    from dshd.cli.shell import open_shell

    sys.exit(open_shell(session))


@click.command()
@options.session_then("PORT")
@click.option(
    "--host-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="The port on this machine. Default: the same one. 0 picks a free one.",
)
def forward(words: tuple[str, ...], flagged: str | None, host_port: int | None) -> None:
    """Show a port of the sandbox on 127.0.0.1, until Ctrl-C."""
    from dshd.client import Client

    if len(words) > 2:
        raise click.UsageError("Give one port, and before it at most a session.")
    session = options.one_session(words[0] if len(words) == 2 else None, flagged, LATEST)
    if not (words[-1].isdecimal() and len(words[-1]) <= 5 and 0 < (port := int(words[-1])) < 65536):
        raise click.UsageError(f"{words[-1]!r} is not a port. Give a number from 1 to 65535.")
    with (
        suppress(KeyboardInterrupt),
        Client().forward(session, port, port if host_port is None else host_port) as opened,
    ):
        say(f"http://127.0.0.1:{opened.port} leads to port {port} of the sandbox. Ctrl-C ends it.")
        for miss in opened.misses:
            say(one_line(miss), "yellow", err=True)
