"""Commands for those who write policy files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dshd.cli import options
from dshd.cli.attachments import text_or_stdin
from dshd.cli.terminal import say
from dshd.client.connection import Connection
from dshd.presentation.text import count

if TYPE_CHECKING:
    from dshd.wire.api import Explanation

_STYLES = {"allow": "green", "ask": "yellow", "deny": "red"}


@click.group()
def policy() -> None:
    """Check a policy, or see what it decides."""


@policy.command()
@click.argument("file", required=False, callback=options.policy_choice)
@options.policy_option
def check(file: str | None, policy: str | None) -> None:
    """Load every layer, and run their [test] lines."""
    connection = Connection()
    if file and _is_a_layer(connection, file):
        file = None  # as the base too, it would count twice and stand on no preset
    if file and policy:
        raise click.UsageError("Give FILE or --policy, not both.")
    checked = connection.call("POST", "/policy/check", {"policy": file or policy})
    for path in checked["files"]:
        say(f"  {path}", "dim")
    _warn(checked["warnings"])
    say(f"The policy is valid ({checked['hash'][:12]}).", "green")


@policy.command()
@click.argument("line")
@options.policy_option
@options.json_flag
def explain(line: str, policy: str | None, as_json: bool) -> None:
    """Show each effect of a command LINE, and the rule that decides it.

    The line is never run. With - as LINE, it is read from standard input.

    \b
    Example:
      dshd policy explain --policy guarded 'cd api && git push'
    """
    from dshd.client import Client

    explained = Client().explain(text_or_stdin(line), policy)
    if as_json:
        say(json.dumps(explained.model_dump()))
        return
    _warn(explained.warnings)
    say(explained.verdict, _STYLES[explained.verdict])
    _show_effects(explained)


@policy.command()
@options.sessions_argument
@options.policy_option
@options.json_flag
def replay(sessions: tuple[str, ...], policy: str | None, as_json: bool) -> None:
    """List the past calls that would now be decided otherwise.

    With no SESSION, it reads all of this project's.
    """
    from dshd.client import Client
    from dshd.presentation.calls import call_title

    changed = Client().replay(sessions, policy)
    if as_json:
        say(json.dumps([call.model_dump() for call in changed]))
        return
    for call in changed:
        title = call_title(call.name, call.arguments)
        say(
            f"{call.was} → {call.verdict}  {call.session}:{call.seq}  {title}",
            _STYLES[call.verdict],
        )
        _show_effects(call)
    say(f"{count(len(changed), 'call')} would be decided otherwise.")


@click.command()
@click.option("--revoke", is_flag=True, help="Stop trusting them.")
def trust(revoke: bool) -> None:
    """Accept this project's .dshd/ files, exactly as they are now."""
    from dshd.config import trust as trusted

    connection = Connection()
    root = Path(connection.project())
    found = [
        trusted.read_project_file(connection.home, root, name) for name in trusted.PROJECT_FILES
    ]
    for file in filter(None, found):
        if revoke:
            trusted.revoke(connection.home, file.path)
        elif not file.trusted:
            for line in file.content.decode("utf-8-sig", "replace").splitlines():
                say(f"  │ {line}", "dim")
            trusted.accept(connection.home, file.path, file.content)
        say(f"{'No longer trusted' if revoke else 'Trusted'}: {file.path}")
    if not any(found):
        connection.call("POST", "/policy/check", {})  # it names a misplaced or misnamed file
        say(f"There is nothing to trust: {root} has no {' or '.join(trusted.PROJECT_FILES)}.")


def _is_a_layer(connection: Connection, file: str) -> bool:
    from dshd.config.trust import POLICY_FILE

    layers = (connection.home.policy_file, Path(connection.project(), POLICY_FILE))
    return any(layer.is_file() and layer.resolve() == Path(file).resolve() for layer in layers)


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        say(warning, "yellow", err=True)


def _show_effects(explained: "Explanation") -> None:
    for ruling in explained.effects:
        say(f"  {ruling.describe()}")
