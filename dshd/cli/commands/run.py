"""`run`, `exec` and `test`. `run` and `test` send their request before any heavy import."""

import json
import shlex
import sys
from itertools import chain
from typing import Any

import click

from dshd.cli import options
from dshd.cli.attachments import attach_file, text_or_stdin, with_attachments
from dshd.cli.interrupts import Interrupts
from dshd.cli.terminal import complain, say
from dshd.client.connection import LATEST, LATEST_CONVERSATION, NEW, Connection, session_path
from dshd.client.launch import start_daemon_early
from dshd.wire.errors import UsageError


@click.command()
@click.argument("task", nargs=-1, required=True, metavar="TASK", callback=options.in_quotes)
@click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(readable=False),
    metavar="PATH",
    help="Add a text file or an image to the task. Repeatable.",
)
@options.session_options
@options.sandbox_options
@options.attempt_options
@options.branch_option
@click.option("--detach", is_flag=True, help="Print the session's id and return at once.")
@options.json_flag
def run(
    task: str,
    files: tuple[str, ...],
    session: str | None,
    continued: bool,
    models: tuple[str, ...],
    agents: tuple[str, ...],
    attempts: int | None,
    first_verified: bool,
    detach: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Hand TASK to the model, and land its changes here.

    With - as TASK, it is read from standard input. Ctrl-C cancels.

    \b
    Exit codes: 0 done, 1 error, 2 usage, 3 the tests do not vouch for it,
    4 blocked or could not land, 5 over budget, 130 cancelled.

    \b
    Examples:
      dshd run "fix the free-shipping boundary"
      dshd run -c "now add a test for it"
      dshd run --detach --branch fix-rounding "round fees to whole cents"
      dshd run --file build.log --file screenshot.png "why is the page blank?"
      dshd run --attempts 4 --first-verified "make the flaky upload test reliable"
      dshd run --detach --apply never - < task.md
    """
    flags |= options.spread_attempts(models, agents, attempts, first_verified)
    path = session_path(options.chosen_session(session, continued, LATEST_CONVERSATION), "/inbox")
    attached = [attach_file(name, complain) for name in files]
    body = with_attachments(text_or_stdin(task), attached)
    connection = Connection()
    interrupts = Interrupts(connection)
    settings = connection.settings(options.turn_options(flags, detached=detach))
    accepted = connection.call("POST", path, body | {"settings": settings})
    interrupts.aim_at(accepted["session"])
    if detach:
        say(json.dumps({"session": accepted["session"]}) if as_json else accepted["session"])
        return

    from dshd.cli.watch import watch_input
    from dshd.wire.api import Accepted

    sys.exit(watch_input(Accepted.model_validate(accepted), interrupts, as_json=as_json))


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@options.session_options
@options.sandbox_options
def execute(command: tuple[str, ...], session: str | None, continued: bool, **flags: Any) -> None:
    """Run one command in the sandbox, with no model.

    It passes the same policy, log and landing as a model's call. Its output and exit code are
    passed on. A single argument is read as a shell line.

    \b
    Examples:
      dshd exec -- ruff format .
      dshd exec -- 'make generate && git diff --stat'
    """
    line = command[0] if len(command) == 1 else shlex.join(command)
    try:
        line.encode()
    except UnicodeEncodeError:
        raise UsageError(
            "The command has bytes that are not UTF-8.",
            r"Write them as escapes in one shell line, such as $'caf\xe9'.",
        ) from None
    chosen = options.chosen_session(session, continued, LATEST)
    start_daemon_early()
    from dshd.cli.watch import relay_command, tell_of_wait
    from dshd.client import Client

    client = Client()
    interrupts = Interrupts(client)
    info = client.create() if chosen == NEW else client.session(chosen)
    tell_of_wait(info)
    chosen_options = options.parsed_options(flags)
    sys.exit(relay_command(client, info.id, line, chosen_options, interrupts))


@click.command("test")
@options.testing_options
@click.option("--fresh", is_flag=True, help="Run them even if these files were tested before.")
@options.json_flag
def isolated_tests(fresh: bool, as_json: bool, **flags: Any) -> None:
    """Run the tests on a copy of your files, in a fresh container.

    \b
    Exit codes: 0 they pass, 1 error, 2 usage, 3 they do not pass, 130 cancelled.

    \b
    Examples:
      dshd test
      dshd test --test "pytest tests/api" --json
    """
    connection = Connection()
    settings = connection.settings(options.turn_options(flags))
    frames = connection.stream("POST", "/tests", settings, {"fresh": fresh})
    first = next(frames)

    from dshd.cli.test_results import show_test_run

    sys.exit(show_test_run(chain([first], frames), as_json=as_json))
