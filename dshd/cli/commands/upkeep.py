"""Commands that check what dshd has stored, and free it."""

import json
import sys

import click

from dshd.cli import options
from dshd.cli.terminal import complain, say
from dshd.client.connection import LATEST, MOST_SESSIONS, Connection, session_path
from dshd.presentation.text import Json, count, one_line
from dshd.wire.errors import Conflict, NotFound, UsageError
from dshd.wire.limits import KEPT_DAYS

_force = click.option(
    "-f",
    "--force",
    is_flag=True,
    help=f"Even with held or unsaved work, or undo data under {KEPT_DAYS} days old.",
)
_dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only say what would go.")


@click.command()
@options.sessions_argument
@_force
@_dry_run
def rm(sessions: tuple[str, ...], force: bool, dry_run: bool) -> None:
    """Delete sessions, with their containers and snapshots.

    With no SESSION, it is the latest one here. Your files stay as they are.
    """
    connection, failed = Connection(), False
    body = {"settings": connection.settings(), "force": force, "dryRun": dry_run}
    for session in sessions or [LATEST]:
        try:
            freed = connection.call("POST", session_path(session, "/remove"), body)
        except (Conflict, NotFound, UsageError) as error:
            complain(str(error))
            failed = True
        else:
            _show(freed, dry_run)
    sys.exit(failed)


@click.command()
@click.option(
    "--older-than",
    type=options.NumberRange(min=0, max=1e6),
    default=KEPT_DAYS,
    metavar="DAYS",
    help=f"Delete the sessions that were last used this long ago [{KEPT_DAYS}].",
)
@_force
@_dry_run
@options.json_flag
def gc(older_than: float, force: bool, dry_run: bool, as_json: bool) -> None:
    """Free old sessions, idle containers, images and snapshots.

    A session whose container goes gets a new one, with the same project files, when it next runs.
    """
    connection = Connection()
    body = {"olderThan": older_than, "force": force, "dryRun": dry_run}
    freed = connection.call("POST", "/gc", body | {"settings": connection.settings()})
    if as_json:
        say(json.dumps(freed))
    else:
        _show(freed, dry_run)
    sys.exit(bool(freed["warnings"]))


def _show(freed: Json, dry_run: bool) -> None:
    named = len(freed["sessions"]) == 1
    amounts = {
        "session": 0 if named else len(freed["sessions"]),
        "container": freed["containers"],
        "image": freed["images"],
        "grant": freed["grants"],
    }
    parts = [f"session {freed['sessions'][0]}"] if named else []
    parts += [count(number, noun) for noun, number in amounts.items() if number]
    places = {"on the engine": freed["engineBytes"], "of log and snapshots": freed["stateBytes"]}
    sizes = " and ".join(f"{size / 1e6:,.1f} MB {at}" for at, size in places.items() if size >= 5e4)
    removed, frees = ("Would remove", "That would free") if dry_run else ("Removed", "That freed")
    done = f"{removed} {', '.join(parts)}." if parts else "There is nothing to remove."
    say(f"{done} {frees} {sizes}." if parts and sizes else done)
    for spared in freed["spared"]:
        say(f"Kept: {one_line(spared['why'])}", "yellow")
    for warning in freed["warnings"]:
        complain(warning)


@click.command()
@options.sessions_argument
@click.option("-a", "--all", "everywhere", is_flag=True, help="Every session of every project.")
def audit(sessions: tuple[str, ...], everywhere: bool) -> None:
    """Check that a session's log keeps every invariant."""
    connection = Connection()
    if everywhere:
        listed = connection.call(
            "GET", "/sessions", query={"everywhere": True, "limit": MOST_SESSIONS}
        )
        sessions = tuple(info["id"] for info in listed)
    sound = True
    for session in sessions or (() if everywhere else (LATEST,)):
        audited = connection.call("GET", session_path(session, "/audit"))
        violations = audited["violations"]
        verdict = count(len(violations), "violation") if violations else "ok"
        say(f"{audited['session']}: {count(audited['events'], 'event')}, {verdict}")
        for violation in violations:
            say(f"  {violation}", "red")
            sound = False
    sys.exit(0 if sound else 1)
