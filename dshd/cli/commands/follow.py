"""Commands that follow a turn to its end."""

import sys

import click

from dshd.cli import options
from dshd.cli.interrupts import Interrupts
from dshd.client.connection import LATEST_CONVERSATION, LATEST_RUNNING


@click.command()
@options.session_argument(LATEST_RUNNING)
@options.json_flag
def attach(session: str, as_json: bool) -> None:
    """Watch a session's turn, and answer its asks.

    It ends with the exit code of `run`. Ctrl-C leaves the turn running.

    \b
    Examples:
      dshd attach
      dshd attach "$(dshd run --detach 'upgrade to Django 5')"
    """
    from dshd.cli.watch import watch
    from dshd.client import Client

    client = Client()
    info = client.session(session)
    events = client.events(info.id, info.turn_seq, "idle", reports=True)
    sys.exit(watch(client, info.id, events, as_json=as_json, past=True))


@click.command()
@options.session_argument(LATEST_CONVERSATION)
@options.json_flag
def resume(session: str, as_json: bool) -> None:
    """Run input left queued by a cancel, a crash or a missing key."""
    from dshd.cli.watch import watch_input
    from dshd.client import Client

    client = Client()
    interrupts = Interrupts(client)
    accepted = client.resume(session)
    interrupts.aim_at(accepted.session)
    sys.exit(watch_input(accepted, interrupts, as_json=as_json))


@click.command()
@options.session_argument(LATEST_CONVERSATION)
def compact(session: str) -> None:
    """Replace the conversation so far with a summary."""
    from dshd.cli.watch import tell_of_wait, watch
    from dshd.client import Client

    client = Client()
    info = client.session(session)
    tell_of_wait(info)
    sys.exit(watch(client, info.id, client.compact(info.id)))
