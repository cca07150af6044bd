"""Commands that read the log."""

import json
import sys
from typing import Any

import click

from dshd.cli import options
from dshd.cli.session_table import show_sessions
from dshd.cli.terminal import say
from dshd.client.connection import LATEST, MOST_SESSIONS, Connection, session_path
from dshd.presentation.text import count
from dshd.wire.errors import UsageError


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@click.option("-a", "--all", "everywhere", is_flag=True, help="List the sessions of every project.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, MOST_SESSIONS), default=50, help="How many [50]."
)
@options.json_flag
def ls(words: tuple[str, ...], everywhere: bool, limit: int, as_json: bool) -> None:
    """List this project's sessions, with those that need you first.

    Each WORD must be in a session's task, state, verdict, branch, project or id. Runs of
    `dshd test` are listed only when a word finds them.

    \b
    Examples:
      dshd ls
      dshd ls -a held
      dshd ls failed checkout
    """
    query = {"everywhere": everywhere, "limit": limit, "triage": True, "words": " ".join(words)}
    listing = Connection().fetch("GET", "/sessions", query=query)
    if as_json:
        click.echo(listing)  # ASCII
    elif sessions := json.loads(listing):
        show_sessions(sessions, with_projects=everywhere)
    elif words:
        say("No session has those words." + ("" if everywhere else " `dshd ls -a` looks further."))
    else:
        say("No sessions yet." if everywhere else "No sessions here. `dshd ls -a` lists all.")


@click.command()
@options.session_argument(LATEST)
@options.json_flag
@click.option("--html", is_flag=True, help="Print the timeline as one web page, to share.")
@click.option("--summary", is_flag=True, help="Print Markdown for a pull request.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the session is idle.")
@click.option(
    "--request", type=click.IntRange(min=1), metavar="N", help="The N-th request as sent."
)
@click.option("--stats", is_flag=True, help="Count turns, steps, attempts, tokens and outcomes.")
def log(
    session: str,
    html: bool,
    summary: bool,
    as_json: bool,
    follow: bool,
    request: int | None,
    stats: bool,
) -> None:
    """Show all that happened in a session.

    \b
    Examples:
      dshd log -f
      dshd log 3f2a --stats
      dshd log --summary | gh pr create --fill --body-file -
      dshd log --json | jq 'select(.type == "tool/call").data'
    """
    if sum((html, summary, bool(request), stats, follow)) > 1 or (as_json and (html or summary)):
        raise click.UsageError(
            "Give only one of --html, --summary, --request, --stats and -f, "
            "and no --json with the first two."
        )
    connection = Connection()
    if html:
        _print_html(connection, session)
    elif summary:
        from dshd.cli.pull_request import print_summary

        print_summary(connection, session)
    elif request:
        body = connection.fetch("GET", session_path(session, f"/requests/{request}"))
        say(body.decode()) if sys.stdout.isatty() else click.echo(body, nl=False)
    elif stats:
        counted = connection.call("GET", session_path(session, "/stats"))
        say(json.dumps(counted)) if as_json else _show_stats(counted)
    elif as_json:
        query = {"until": "idle" if follow else "now"}
        for name, line in connection.stream("GET", session_path(session, "/events"), query=query):
            if not name:
                print(line, flush=follow)  # ASCII, as stored
        sys.stdout.flush()
    else:
        from dshd.cli.timeline import show_log

        show_log(session, follow=follow)


def _print_html(connection: Connection, session: str) -> None:
    from dshd.web.export import export_html

    if sys.stdout.isatty():
        raise UsageError("This would print a whole web page.", "Add `> session.html` to save it.")
    page, masked = export_html(connection, session)
    click.echo(page, nl=False)
    say(masked, "dim", err=True)


def _show_stats(stats: dict[str, Any]) -> None:
    def apart(counts: dict[str, int]) -> str:
        return ", ".join(f"{number:,} {name}" for name, number in counts.items())

    usage = stats["usage"]
    rows = {
        "turns": f"{stats['turns']:,} ({apart(stats['reasons']) or 'none ended'})",
        "steps": f"{stats['steps']:,}",
        "attempts": f"{stats['attempts']:,} ({stats['failedAttempts']:,} failed)",
        "tokens": f"{usage['inputTokens']:,} in, {usage['outputTokens']:,} out",
        "cache hits": count(usage["cachedTokens"], "token"),
        "cost": "unknown" if stats["cost"] is None else f"${stats['cost']:.4f}",
        "calls": apart(stats["outcomes"]) or "none",
    }
    for name, value in rows.items():
        say(f"{name:<12}{value}")
