"""Commands that read the log."""

import json
import sys
import time
from pathlib import Path

import click

from dshd.cli import options
from dshd.cli.completion import complete_session
from dshd.cli.prompt import show_ask
from dshd.cli.share import print_html
from dshd.cli.text import count, one_line, say, say_table
from dshd.cli.timeline import Timeline
from dshd.client import Client
from dshd.client.connection import LATEST, session_path
from dshd.wire.api import Stats, Until
from dshd.wire.events import Event
from dshd.wire.events.loop import TurnEnd, TurnStart
from dshd.wire.events.policy import ApprovalAsked

_EVERY = 2**31


@click.command()
@click.option("-a", "--all", "everywhere", is_flag=True, help="Of every project.")
@click.option("-n", "--limit", type=click.IntRange(1, _EVERY), default=50, help="How many [50].")
@options.json_flag
def ls(everywhere: bool, limit: int, as_json: bool) -> None:
    """List this project's sessions, newest first."""
    sessions = Client().sessions(everywhere=everywhere, limit=limit)
    if as_json:
        say(json.dumps([info.model_dump() for info in sessions]))
    elif not sessions:
        say("No sessions yet." if everywhere else "No sessions here. `dshd ls -a` lists all.")
    else:
        rows: list[tuple[str, ...]] = [("SESSION", "STATE", "TURNS", "UPDATED", "PROJECT", "TASK")]
        rows += [
            (
                info.id,
                (info.reason or "idle") if info.status == "idle" else info.status,
                str(info.turns),
                _when(info.updated),
                Path(info.project).name,
                one_line(info.title, 60),
            )
            for info in sessions
        ]
        say_table(rows)


@click.command()
@options.session_argument
@options.json_flag
@click.option("--html", is_flag=True, help="Print the timeline as one web page, to share.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the session is idle.")
@click.option(
    "--request", type=click.IntRange(min=1), metavar="N", help="The N-th request as sent."
)
@click.option("--stats", is_flag=True, help="Count turns, steps, attempts, tokens and outcomes.")
def log(
    session: str, html: bool, as_json: bool, follow: bool, request: int | None, stats: bool
) -> None:
    """Show all that happened in a session.

    \b
    Examples:
      dshd log -f
      dshd log 3f2a --stats
      dshd log --json | jq 'select(.type == "tool/call").data'
    """
    client = Client()
    until: Until = "idle" if follow else "now"
    if html:
        print_html(client, session)
    elif request:
        body = client.request_body(request, session)
        say(body.decode()) if sys.stdout.isatty() else click.echo(body, nl=False)
    elif stats:
        counted = client.stats(session)
        say(json.dumps(counted.model_dump())) if as_json else _show_stats(counted)
    elif as_json:
        stream = client.stream("GET", session_path(session, "/events"), query={"until": until})
        for name, line in stream:
            if not name:
                print(line, flush=follow)  # ASCII, as stored
        sys.stdout.flush()
    else:
        _show_log(client, client.session(session).id, until)


@click.command()
@click.argument("sessions", nargs=-1, shell_complete=complete_session)
@click.option("-a", "--all", "everywhere", is_flag=True, help="Every session of every project.")
def audit(sessions: tuple[str, ...], everywhere: bool) -> None:
    """Check that a session's log keeps every invariant."""
    client = Client()
    if everywhere:
        sessions = tuple(info.id for info in client.sessions(everywhere=True, limit=_EVERY))
    sound = True
    for session in sessions or (() if everywhere else (LATEST,)):
        audited = client.audit(session)
        verdict = count(len(audited.violations), "violation") if audited.violations else "ok"
        say(f"{audited.session}: {count(audited.events, 'event')}, {verdict}")
        for violation in audited.violations:
            say(f"  {violation}", "red")
            sound = False
    sys.exit(0 if sound else 1)


def _when(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))


def _show_log(client: Client, session: str, until: Until) -> None:
    timeline = Timeline(session, with_input=True)
    for item in client.events(session, 0, until):
        timeline.show(item)
        match item:
            case Event(data=TurnStart(turn=turn)):
                say(f"── turn {turn} · {_when(item.time)}", "dim")
            case Event(data=ApprovalAsked() as ask):
                show_ask(ask)
            case Event(data=TurnEnd(reason=reason)):
                say(f"── {reason.kind}{f': {reason.message}' if reason.message else ''}", "dim")


def _show_stats(stats: Stats) -> None:
    def apart(counts: dict[str, int]) -> str:
        return ", ".join(f"{number:,} {name}" for name, number in counts.items())

    usage = stats.usage
    rows = {
        "turns": f"{stats.turns:,} ({apart(stats.reasons) or 'none ended'})",
        "steps": f"{stats.steps:,}",
        "attempts": f"{stats.attempts:,} ({stats.failed_attempts:,} failed)",
        "tokens": f"{usage.input_tokens:,} in, {usage.output_tokens:,} out",
        "cache hits": count(usage.cached_tokens, "token"),
        "cost": "unknown" if stats.cost is None else f"${stats.cost:.4f}",
        "calls": apart(stats.outcomes) or "none",
    }
    for name, value in rows.items():
        say(f"{name:<12}{value}")
