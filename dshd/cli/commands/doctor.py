"""`dshd doctor`: checks of the engine, the model and the rest that dshd needs."""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from dshd import __version__
from dshd.cli import options
from dshd.cli.terminal import say
from dshd.client.connection import Connection
from dshd.config.startup import PYTHON_MODULE
from dshd.wire.errors import DshdError

if TYPE_CHECKING:
    from dshd.wire.api import Check

_DAEMON_SECONDS = 30
_MARKS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "failed": ("✗", "red")}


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
        say(json.dumps([check.model_dump() for check in checks]))
    sys.exit(any(check.status == "failed" for check in checks))


def _checks(flags: dict[str, str | None]) -> Iterator["Check"]:
    from dshd.wire.api import Check

    # In a process of its own, so that they need no daemon.
    command = [*PYTHON_MODULE, "dshd.maintenance.doctor", json.dumps(flags)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        yield from (Check.model_validate(json.loads(line)) for line in process.stdout or ())
    if process.returncode:
        raise DshdError("The checks could not be finished.", "Install dshd again.")
    yield _check_daemon()


def _check_daemon() -> "Check":
    from dshd.wire.api import Check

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
