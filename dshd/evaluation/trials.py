"""An evaluation's runs: each task, for each model or agent, as often as was asked."""

import fcntl
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dshd.client import Client
from dshd.config.paths import Home
from dshd.evaluation.comparison import entrant_name
from dshd.evaluation.projects import TaskProjects
from dshd.evaluation.results import TaskResult
from dshd.evaluation.runner import Runner, digest
from dshd.evaluation.suite import Task
from dshd.wire.errors import DshdError, UsageError
from dshd.wire.options import Options


class Trial(NamedTuple):
    task: Task
    entrant: str
    runner: Runner


def default_out(suite: Path) -> Path:
    """A folder in dshd's state that is this suite's own."""
    return Home.find().state / "evals" / f"{suite.resolve().name}-{digest(suite.resolve())}"


@contextmanager
def sole_use_of(out: Path) -> Iterator[None]:
    """Two evaluations in one folder would overwrite each other's projects and results."""
    cure = "Name another folder with --out."
    with ExitStack() as stack:
        try:
            out.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((out / ".lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DshdError(f"Another `dshd eval` is at work in {out}.", cure) from None
        except OSError as error:
            raise DshdError(f"Results cannot be kept in {out}: {error.strerror}.", cure) from error
        yield


def plan(
    tasks: Sequence[Task], entrants: Sequence[Options], repeats: int, out: Path
) -> list[Trial]:
    """Entrants take turns, so that a provider's bad hour or an early stop falls on all alike."""
    named = {entrant_name(options): options for options in entrants}
    if len(named) < len(entrants):
        raise UsageError("A model or agent is given twice.", "To run it again, use --repeats.")
    trials = []
    for repeat in range(1, repeats + 1):
        runners = {
            name: Runner(out if len(named) * repeats == 1 else _folder(out, name, repeat), options)
            for name, options in named.items()
        }
        trials += [Trial(task, name, runner) for task in tasks for name, runner in runners.items()]
    return trials


def stop(trials: Sequence[Trial]) -> None:
    """Start no more, and cancel what runs."""
    running = [session for runner in {each.runner for each in trials} for session in runner.stop()]
    for session in running:
        with suppress(DshdError):
            Client().cancel(session)


def run(
    trials: Sequence[Trial], jobs: int, out: Path, on_result: Callable[[Trial, TaskResult], None]
) -> None:
    counts = Counter(trial.task for trial in trials)
    projects = {task: TaskProjects(task, out, runs) for task, runs in counts.items()}
    pool = ThreadPoolExecutor(jobs)
    try:
        begun = {pool.submit(trial.runner.run, projects[trial.task]): trial for trial in trials}
        for future in as_completed(begun):
            on_result(begun[future], future.result())
    finally:
        stop(trials)  # after a failure, such as a full disk, the rest would be paid for in vain
        pool.shutdown()
        for each in projects.values():
            each.remove()


def _folder(out: Path, entrant: str, repeat: int) -> Path:
    readable = re.sub(r"\W+", "-", entrant, flags=re.ASCII)[:60]
    return out / f"{readable}-{digest(entrant)}" / str(repeat)
