"""`dshd eval`."""

import sys
from pathlib import Path
from typing import Any

import click

from dshd.cli import options


@click.command("eval")
@click.argument("suite", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-j", "--jobs", type=click.IntRange(1, 200), default=4, help="Tasks at once [4].")
@click.option(
    "--out",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Where results are kept [a folder in dshd's state].",
)
@click.option("--fresh", is_flag=True, help="Run again the tasks that already have a result.")
@click.option(
    "--repeats", type=click.IntRange(1, 1000), default=1, help="How often each task is run [1]."
)
@options.testing_options
@options.several_model_options
@options.json_flag
def evaluate(
    suite: Path,
    jobs: int,
    out: Path | None,
    fresh: bool,
    repeats: int,
    models: tuple[str, ...],
    agents: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Run a folder of tasks, and judge each by its hidden tests.

    Run it again to resume. The exit code is 0 once every task is judged, pass or fail.

    \b
    Examples:
      dshd eval examples/suite --model deepseek --max-steps 30
      dshd eval examples/suite --model deepseek --model anthropic --repeats 5
    """
    from dshd.cli.evaluating import run_suite

    if flags["ask"] == "wait":
        raise click.UsageError("Nobody is asked in an evaluation. Allow it with --policy instead.")
    flags |= options.spread_attempts(models, agents, None, first_verified=False)
    entrants = options.parsed_options(flags).spread()
    sys.exit(run_suite(suite, entrants, repeats, jobs, out, fresh=fresh, as_json=as_json))
