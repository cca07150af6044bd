"""Times whole agent harnesses from outside, on one scripted model and the same shell commands.

A gap runs from the first byte of one reply to the last byte of the next request. It holds all
that a harness does for one step, the command included, and none of the model's time.

Run `setup`, beside this file, once. dshd's base image must be built already, for the race runs
in a network namespace that has only loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

import click
from harnesses import HARNESSES, PEERS, Lane
from rich import box
from rich.console import Console
from rich.table import Table

from dshd.llm.scripted import Exchange, Reply, ScriptedModel

Figures = dict[str, float]


@dataclass(frozen=True)
class Workload:
    about: str
    steps: int
    command: str = "{mark}"
    chunks: int = 0

    def command_of(self, step: int) -> str:
        # Only a shell that really ran the command turns the sum into the mark.
        return self.command.format(mark=f"echo mark-$(({step}+0))", n=step, m=step + 150)


WORKLOADS = {
    "once": Workload("a one-step task", 1),
    "steps": Workload("100 steps of echo", 100),
    "long": Workload("1,000 steps", 1000, "seq {n} {m}; {mark}"),
    "chunks": Workload("replies of 20,000 chunks", 5, chunks=20_000),
    "flood": Workload("169 MB of output a step", 3, "{mark}; seq 20000000; {mark}"),
}


class Course:
    """Plays a workload to one harness."""

    def __init__(self, workload: Workload, harness: str) -> None:
        self.model = ScriptedModel(self._reply)
        self.timed: list[Exchange] = []
        self.is_finished = False
        self._workload = workload
        self._call = HARNESSES[harness].call

    def _reply(self, number: int, request: dict) -> Reply:
        if not request.get("tools"):  # a request for a title or a summary
            return Reply("ok")
        step, exchange = len(self.timed), self.model.exchanges[number]
        exchange.body = b""  # a long run's bodies come to gigabytes
        self.timed.append(exchange)
        if step < self._workload.steps:
            call = self._call(self._workload.command_of(step))
            return Reply(["tok "] * self._workload.chunks, [call])
        self.is_finished = f"mark-{self._workload.steps - 1}" in json.dumps(request)
        return Reply("done")


def measure(workload: Workload, harness: str) -> Figures:
    course = Course(workload, harness)
    with tempfile.TemporaryDirectory(dir=PEERS) as folder, course.model as model:
        home, project = Path(folder, "home"), Path(folder, "project")
        home.mkdir()
        project.mkdir()
        (project / "README").write_text("a project\n")
        lane = Lane(model.url, home, project, os.environ | {"HOME": str(home)})
        with HARNESSES[harness].launch(lane) as argv:
            began = time.perf_counter()
            done = lane.run(*argv)
            ended = time.perf_counter()
    if done.returncode or not course.is_finished:
        raise click.ClickException(
            f"{harness} did not run the commands (exit code {done.returncode}, "
            f"{len(course.timed)} requests):\n{done.stdout[-600:]}{done.stderr[-600:]}"
        )
    gaps = [(b.received - a.answered) * 1000 for a, b in pairwise(course.timed)]
    return {
        "first request, ms": (course.timed[0].received - began) * 1000,
        "median gap, ms": median(gaps),
        "last 20 gaps, ms": median(gaps[-20:]),
        "wall time, s": ended - began,
    }


def table(title: str, rounds: dict[str, list[Figures]]) -> Table:
    """A row for each harness with its medians, then one for each ratio of dshd's to a peer's."""
    medians = {
        harness: {name: median(run[name] for run in runs) for name in runs[0]}
        for harness, runs in rounds.items()
    }
    result = Table("", title=title, title_justify="left", box=box.MARKDOWN)
    for name in next(iter(medians.values())):
        result.add_column(name, justify="right")
    for harness, figures in medians.items():
        result.add_row(harness, *(f"{value:,.2f}" for value in figures.values()))
    ours = [harness for harness in medians if harness.startswith("dshd")]
    for own in ours:
        for peer in (harness for harness in medians if harness not in ours):
            ratios = (value / medians[peer][name] for name, value in medians[own].items())
            result.add_row(f"{own} / {peer}", *(f"{ratio:.2f}" for ratio in ratios))
    return result


def leave_the_network() -> None:
    """Starts this program again with only loopback, so that no harness can call home."""
    if os.environ.get("RACE_IS_ISOLATED"):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return
    as_root = ["--map-root-user"] if os.geteuid() else []
    argv = ["unshare", "--net", *as_root, sys.executable, *sys.argv]
    os.execvpe("unshare", argv, os.environ | {"RACE_IS_ISOLATED": "1"})


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*WORKLOADS, *HARNESSES]))
@click.option("--rounds", type=click.IntRange(1), default=1, help="Take the median of this many.")
def main(names: tuple[str, ...], rounds: int) -> None:
    workloads = [name for name in WORKLOADS if name in names] or list(WORKLOADS)
    harnesses = [name for name in HARNESSES if name in names] or list(HARNESSES)
    if missing := [name for name in harnesses if not HARNESSES[name].program.exists()]:
        setup = Path(__file__).with_name("setup")
        raise click.ClickException(f"Not installed: {', '.join(missing)}. Run {setup}.")
    PEERS.mkdir(exist_ok=True)
    leave_the_network()
    for name in workloads:
        results: dict[str, list[Figures]] = {harness: [] for harness in harnesses}
        for harness in harnesses * rounds:  # in turn, so that a busy spell slows all alike
            results[harness].append(measure(WORKLOADS[name], harness))
        Console(width=100).print(table(f"{name}: {WORKLOADS[name].about}", results))


if __name__ == "__main__":
    main()
