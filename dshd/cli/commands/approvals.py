"""Commands that answer asks, and manage the answers that were remembered."""

import json

import click

from dshd.cli import options
from dshd.cli.prompt import show_ask
from dshd.cli.text import say, say_table
from dshd.client import Client
from dshd.wire.events.policy import Scope


@click.command()
@options.json_flag
def approvals(as_json: bool) -> None:
    """List what waits for your answer, in every session."""
    asks = Client().approvals()
    if as_json:
        say(json.dumps([ask.model_dump() for ask in asks]))
        return
    for ask in asks:
        show_ask(ask)
        say(f"  session {ask.session} in {ask.project}\n", "dim")
    say("Answer with `dshd approve ID` or `dshd deny ID`." if asks else "Nothing waits for you.")


@click.command()
@click.argument("ask", metavar="ID")
@click.option(
    "--for",
    "scope",
    type=click.Choice(["once", "session", "project"]),
    default="once",
    help="Remember the narrowest rule that covers it, for the session or the project.",
)
@click.option("--answer", metavar="TEXT", help="Your answer, if the model asked a question.")
def approve(ask: str, scope: Scope, answer: str | None) -> None:
    """Say yes to an ask.

    \b
    Examples:
      dshd approve 9c41d07e
      dshd approve 9c41d07e --for project
      dshd approve 9c41d07e --answer "use PostgreSQL"
    """
    Client().answer(ask, approve=True, scope=scope, why=answer)
    say("Approved." if scope == "once" else f"Approved for the {scope}. See `dshd grants`.")


@click.command()
@click.argument("ask", metavar="ID")
@click.option("--why", metavar="TEXT", help="A reason, which the model is told.")
def deny(ask: str, why: str | None) -> None:
    """Say no to an ask.

    \b
    Examples:
      dshd deny 9c41d07e --why "use the vendored copy"
    """
    Client().answer(ask, approve=False, why=why)
    say("Denied.")


@click.group(invoke_without_command=True)
@options.json_flag
@click.pass_context
def grants(context: click.Context, as_json: bool) -> None:
    """List the answers that were remembered, or revoke one."""
    if context.invoked_subcommand:
        return
    stored = Client().grants()
    if as_json:
        say(json.dumps([grant.model_dump() for grant in stored]))
    elif stored:
        rows = [(g.id, g.kind, g.pattern, g.session or "all", g.project) for g in stored]
        say_table([("ID", "KIND", "ALLOWS", "SESSION", "PROJECT"), *rows])
    else:
        say("No answers are remembered.")


@grants.command()
@click.argument("grant", metavar="ID")
def revoke(grant: str) -> None:
    """Forget a grant, in running sessions too."""
    revoked = Client().revoke(grant)
    say(f"Revoked: {revoked.kind} {revoked.pattern}")
