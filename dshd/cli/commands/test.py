"""`dshd test`. It has sent its request before it imports anything heavy."""

import sys
from itertools import chain
from typing import Any

import click

from dshd.cli import options
from dshd.client.connection import Connection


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
