"""Commands that free what dshd has stored, and that check its health."""

import json
import subprocess
import sys
from collections.abc import Iterator

import click

from dshd import __version__
from dshd.cli import options
from dshd.cli.completion import complete_session
from dshd.cli.text import complain, count, one_line, say
from dshd.client import Client
from dshd.client.connection import LATEST, Connection
from dshd.client.launch import PYTHON_MODULE
from dshd.wire.base import to_json
from dshd.wire.errors import Conflict, DshdError, NotFound, UsageError
from dshd.wire.upkeep import KEPT_DAYS, Check, Freed

_DAEMON_SECONDS = 30
_MARKS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "failed": ("✗", "red")}

_force = click.option(
    "-f",
    "--force",
    is_flag=True,
    help=f"Even with held or unsaved work, or undo data under {KEPT_DAYS} days old.",
)
_dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only say what would go.")


@click.command()
@click.argument("sessions", nargs=-1, metavar="[SESSION]...", shell_complete=complete_session)
@_force
@_dry_run
def rm(sessions: tuple[str, ...], force: bool, dry_run: bool) -> None:
    """Delete sessions, with their containers and snapshots.

    With no SESSION, it is the latest one here. Your files stay as they are.
    """
    client, failed = Client(), False
    for session in sessions or [LATEST]:
        try:
            freed = client.remove(session, force=force, dry_run=dry_run)
        except (Conflict, NotFound, UsageError) as error:
            complain(str(error))
            failed = True
        else:
            _show(freed, dry_run)
    sys.exit(failed)


@click.command()
@click.option(
    "--older-than",
    type=click.FloatRange(min=0, max=1e6),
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
    freed = Client().collect(older_than, force=force, dry_run=dry_run)
    if as_json:
        say(to_json(freed))
    else:
        _show(freed, dry_run)
    sys.exit(bool(freed.warnings))


@click.command()
@options.policy_option
@click.option("--image", help="Check this image.")
@click.option("--model", help="Check this profile or model.")
@options.json_flag
def doctor(as_json: bool, **flags: str | None) -> None:
    """Check all that dshd needs, and say how to mend it.

    It sends the model one short request. The exit code is 1 if a check fails.
    """
    checks = []
    for check in _checks(flags):
        checks.append(check)
        if not as_json:
            mark, style = _MARKS[check.status]
            say(f"{mark} {check.name:<7} {check.found}", style)
            if check.cure:
                say(f"          {check.cure}")
    if as_json:
        say(to_json(checks))
    sys.exit(any(check.status == "failed" for check in checks))


def _checks(flags: dict[str, str | None]) -> Iterator[Check]:
    # In a process of its own, so that they need no daemon.
    command = [*PYTHON_MODULE, "dshd.upkeep.doctor", json.dumps(flags)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        yield from (Check.model_validate(json.loads(line)) for line in process.stdout or ())
    if process.returncode:
        raise DshdError("The checks could not be finished.", "Install dshd again.")
    yield _check_daemon()


def _check_daemon() -> Check:
    connection = Connection(timeout=_DAEMON_SECONDS)
    try:
        status = connection.call("GET", "/daemon")
    except DshdError as error:
        return Check(name="daemon", status="failed", found=error.cause, cure=error.cure)
    found = f"dshd {status['version']} runs as process {status['pid']}."
    if status["version"] == __version__:
        return Check(name="daemon", status="ok", found=found)
    cure = f"This command is dshd {__version__}. `dshd daemon stop` makes way for it."
    return Check(name="daemon", status="note", found=found, cure=cure)


def _show(freed: Freed, dry_run: bool) -> None:
    named = len(freed.sessions) == 1
    amounts = {
        "session": 0 if named else len(freed.sessions),
        "container": freed.containers,
        "image": freed.images,
        "grant": freed.grants,
    }
    parts = [f"session {freed.sessions[0]}"] if named else []
    parts += [count(number, noun) for noun, number in amounts.items() if number]
    places = {"on the engine": freed.engine_bytes, "of log and snapshots": freed.state_bytes}
    sizes = " and ".join(f"{size / 1e6:,.1f} MB {at}" for at, size in places.items() if size >= 5e4)
    removed, frees = ("Would remove", "That would free") if dry_run else ("Removed", "That freed")
    done = f"{removed} {', '.join(parts)}." if parts else "There is nothing to remove."
    say(f"{done} {frees} {sizes}." if parts and sizes else done)
    for spared in freed.spared:
        say(f"Kept: {one_line(spared.why)}", "yellow")
    for warning in freed.warnings:
        complain(warning)
