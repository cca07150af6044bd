"""Commands that give a session input, stop it or copy it."""

import re

import click

from dshd.cli import options
from dshd.cli.attachments import text_or_stdin
from dshd.cli.terminal import say
from dshd.client.connection import LATEST_CONVERSATION, LATEST_RUNNING, Connection, session_path

_SESSION = re.compile("[0-9a-fA-F]+|latest.*")


def _input_command(lane: str, summary: str, example: str) -> click.Command:
    stdin = "With - as TEXT, it is read from standard input."
    examples = f'\b\nExamples:\n  dshd {lane} "{example}"\n  dshd {lane} 3f2a - < notes.md'

    @click.command(lane, help=f"{summary}\n\n{stdin}\n\n{examples}")
    @options.session_then("TEXT")
    def command(words: tuple[str, ...], flagged: str | None) -> None:
        named, text = words[0] if len(words) == 2 else None, words[-1]
        if len(words) > (2 if flagged is None else 1) or (named and not _SESSION.fullmatch(named)):
            raise click.UsageError(options.NEEDS_QUOTES)
        connection = Connection()
        if named is None and flagged is None and options.names_a_session(connection, text):
            raise click.UsageError(f"{text} is a session. Give the TEXT for it too.")
        path = session_path(options.one_session(named, flagged, LATEST_CONVERSATION), "/inbox")
        body = {"lane": lane, "text": text_or_stdin(text)}
        accepted = connection.call("POST", path, body | {"settings": connection.settings()})
        say(f"Queued for session {accepted['session']}.")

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
@options.session_argument(LATEST_RUNNING)
@click.option("--call", metavar="ID", help="Stop just this call; the turn goes on.")
@click.option("--wait", is_flag=True, help="Let the calls that have started finish.")
def cancel(session: str, call: str | None, wait: bool) -> None:
    """Stop a session's turn. Its work is held, not rolled back.

    \b
    Examples:
      dshd cancel
      dshd cancel 3f2a --call call_7
    """
    body = {"callId": call, "wait": wait, "drain": call is None}
    cancelled = Connection().call("POST", session_path(session, "/cancel"), body)
    if not cancelled["wasRunning"]:
        say(f"Session {cancelled['session']} is not running.")
    elif call:
        say(f"Cancelled the call {call}.")
    else:
        say(f"Cancelled session {cancelled['session']}.")


@click.command()
@options.session_argument(LATEST_CONVERSATION)
@click.option("--turn", type=click.IntRange(min=1), help="As of this turn's end [the last].")
def fork(session: str, turn: int | None) -> None:
    """Copy a session's history and files, and print the new id.

    \b
    Examples:
      dshd run -s "$(dshd fork --turn 2)" "try it with a queue instead"
    """
    say(Connection().call("POST", session_path(session, "/fork"), {"turn": turn})["id"])
