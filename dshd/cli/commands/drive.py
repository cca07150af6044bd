"""Commands that drive a session."""

import sys

import click

from dshd.cli import options
from dshd.cli.completion import complete_session
from dshd.cli.interrupts import Interrupts
from dshd.cli.text import say
from dshd.cli.watch import tell_of_wait, watch, watch_input
from dshd.client import Client
from dshd.client.connection import LATEST
from dshd.wire.events.session import Lane


@click.command()
@options.session_argument
@options.json_flag
def attach(session: str, as_json: bool) -> None:
    """Watch a session's turn, and answer its asks.

    It ends with the exit code of `run`. Ctrl-C leaves the turn running.

    \b
    Examples:
      dshd attach
      dshd attach "$(dshd run --detach 'upgrade to Django 5')"
    """
    client = Client()
    info = client.session(session)
    events = client.events(info.id, info.turn_seq, "idle", reports=True)
    sys.exit(watch(client, info.id, events, as_json=as_json, past=True))


def _input_command(lane: Lane, summary: str, example: str) -> click.Command:
    stdin = "With - as TEXT, it is read from standard input."
    examples = f'\b\nExamples:\n  dshd {lane} "{example}"\n  dshd {lane} 3f2a - < notes.md'

    @click.command(lane, help=f"{summary}\n\n{stdin}\n\n{examples}")
    @click.argument(
        "words", nargs=-1, required=True, metavar="[SESSION] TEXT", shell_complete=complete_session
    )
    def command(words: tuple[str, ...]) -> None:
        if len(words) > 2:
            raise click.UsageError("TEXT must be one argument: put it in quotes.")
        client = Client()
        session, text = (LATEST, *words)[-2:]
        if len(words) == 1 and options.names_a_session(client, text):
            raise click.UsageError(f"{text} is a session. Give the TEXT for it too.")
        accepted = client.send(options.text_or_stdin(text), session, lane)
        say(f"Queued for session {accepted.session}.")

    return command


followup = _input_command(
    "followup", "Queue input for a session's next turn, and wake it.", "then update the docs"
)
steer = _input_command(
    "steer", "Queue input for a session's next step, and wake it.", "leave the schema alone"
)
inject = _input_command(
    "inject", "Queue input for the next step, without waking.", "I renamed fee.py"
)


@click.command()
@options.session_argument
@options.json_flag
def resume(session: str, as_json: bool) -> None:
    """Run input left queued by a cancel, a crash or a missing key."""
    client = Client()
    interrupts = Interrupts(client)
    accepted = client.resume(session)
    interrupts.aim_at(accepted.session)
    sys.exit(watch_input(accepted, interrupts, as_json=as_json))


@click.command()
@options.session_argument
@click.option("--call", metavar="ID", help="Stop just this call; the turn goes on.")
@click.option("--wait", is_flag=True, help="Let the calls that have started finish.")
def cancel(session: str, call: str | None, wait: bool) -> None:
    """Stop a session's turn. Its work is held, not rolled back.

    \b
    Examples:
      dshd cancel
      dshd cancel 3f2a --call call_7
    """
    client = Client()
    cancelled = client.cancel(session, call, wait=wait)
    if not cancelled.was_running:
        say(f"Session {cancelled.session} is not running.")
    elif call:
        say(f"Cancelled the call {call}.")
    else:
        say(f"Cancelled session {cancelled.session}.")


@click.command()
@options.session_argument
def compact(session: str) -> None:
    """Replace the conversation so far with a summary."""
    client = Client()
    info = client.session(session)
    tell_of_wait(info)
    sys.exit(watch(client, info.id, client.compact(info.id)))


@click.command()
@options.session_argument
@click.option("--turn", type=click.IntRange(min=1), help="As of this turn's end [the last].")
def fork(session: str, turn: int | None) -> None:
    """Copy a session's history and files, and print the new id.

    \b
    Examples:
      dshd run -s "$(dshd fork --turn 2)" "try it with a queue instead"
    """
    say(Client().fork(session, turn).id)
