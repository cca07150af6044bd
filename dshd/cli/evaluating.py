"""The work of `dshd eval`: running a suite of tasks, and printing its results."""

import json
import os
import signal
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from dshd.cli.terminal import say, say_table
from dshd.config.files import write_atomically
from dshd.evaluation import trials
from dshd.evaluation.comparison import (
    METHOD,
    Comparison,
    Entrant,
    compare,
    findings,
    score_table,
    summary_table,
)
from dshd.evaluation.page import html_page
from dshd.evaluation.results import TaskResult
from dshd.evaluation.suite import read_suite
from dshd.evaluation.trials import Trial
from dshd.presentation.masking import Masker
from dshd.presentation.text import count, one_line
from dshd.wire.errors import UsageError
from dshd.wire.options import Options

_WIDTH = 300  # of a reason


def run_suite(
    suite: Path,
    entrants: Sequence[Options],
    repeats: int,
    jobs: int,
    out: Path | None,
    *,
    fresh: bool,
    as_json: bool,
) -> int:
    """Gives the exit code."""
    tasks, out = read_suite(suite), out or trials.default_out(suite)
    if out.is_relative_to(suite.resolve()):
        raise UsageError(
            "The results would lie inside the suite.", "Name another folder with --out."
        )
    planned = trials.plan(tasks, entrants, repeats, out)
    is_single = len(planned) == len(tasks)
    with trials.sole_use_of(out):
        results = _gather(planned, jobs, out, fresh=fresh, is_single=is_single)
        by_entrant: defaultdict[str, list[TaskResult]] = defaultdict(list)
        for trial in planned:
            by_entrant[trial.entrant].append(results[trial])
        comparison = compare(by_entrant)
        first = comparison.entrants[0]
        report = json.dumps((first.results if is_single else comparison).model_dump())
        write_atomically(out / "report.json", report.encode())
        page = html_page(suite.resolve().name, comparison, Masker(os.environ))
        write_atomically(out / "report.html", page.encode())
    if as_json:
        say(report)
    else:
        _show(first) if is_single else _show_side_by_side(comparison)
        say(f"As a page: {out / 'report.html'}", "dim", err=True)
    unjudged = {result.outcome for result in results.values() if not result.judged}
    return 130 if "cancelled" in unjudged else 1 if unjudged else 0


def _gather(
    planned: Sequence[Trial], jobs: int, out: Path, *, fresh: bool, is_single: bool
) -> dict[Trial, TaskResult]:
    """Take the results that are saved, and run the other trials."""
    results = {} if fresh else {t: saved for t in planned if (saved := t.runner.saved(t.task))}
    size = count(len(planned), "task" if is_single else "run")
    say(f"{size}, {len(results)} already judged. Results: {out}", "dim", err=True)

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        trials.stop(planned)

    def note(trial: Trial, result: TaskResult) -> None:
        results[trial] = result
        if result.outcome != "cancelled":  # thousands may be, at once
            which = result.task if is_single else f"{trial.entrant}, {result.task}"
            why = "" if result.judged else f". {one_line(result.why, _WIDTH)}"
            say(f"[{len(results)}/{len(planned)}] {which}: {result.outcome}{why}", err=True)

    signal.signal(signal.SIGINT, stop)
    trials.run([trial for trial in planned if trial not in results], jobs, out, note)
    return results


def _show_side_by_side(comparison: Comparison) -> None:
    heading = ("Task", *(entrant.name for entrant in comparison.entrants))
    by_task = [(task, *map(str, row)) for task, row in score_table(comparison).items()]
    for table in ([heading, *by_task], summary_table(comparison)):
        say_table(table)
        say()
    for sentence in findings(comparison):
        say(sentence, "bold")
    say(METHOD, "dim")
    for entrant in comparison.entrants:
        reasons = Counter(run.why for run in entrant.results.tasks if not run.judged)
        for why, runs in reasons.items():
            which = f"{count(runs, 'run')} of {entrant.name}"
            say(f"Not judged, {which}: {one_line(why, _WIDTH)}", "yellow")


def _row(result: TaskResult) -> tuple[str, ...]:
    return (
        result.task,
        result.outcome,
        result.reason or "-",
        result.verdict or "-",
        *(f"{number:,}" for number in (result.files_changed, result.steps, result.attempts)),
        f"{result.tokens:,}" if result.tokens else "-",
        f"${result.cost:.4f}" if result.cost else "-",
    )


def _show(entrant: Entrant) -> None:
    suite = entrant.results
    heading = ("TASK", "RESULT", "TURN", "VERDICT", "FILES", "STEPS", "REQUESTS", "TOKENS", "COST")
    say_table([heading, *map(_row, suite.tasks)])
    say()
    for result in suite.tasks:
        if result.outcome != "pass":
            say(f"{result.task}: {one_line(result.why, _WIDTH)}", "dim")
    if rate := entrant.rate:
        say(f"Passed {suite.passed} of {suite.judged} judged ({rate.value:.0%}).", "bold")
        say(f"The 95% confidence interval for such tasks is {rate.low:.0%} to {rate.high:.0%}.")
        say(
            f"`completed` was wrong in {suite.completed_but_wrong} of {suite.completed}, "
            f"and `verified` in {suite.verified_but_wrong} of {suite.verified}."
        )
    if suite.judged < len(suite.tasks):
        say(
            f"Not judged: {suite.interrupted} interrupted, {suite.cancelled} cancelled, "
            f"{suite.errors} failed to run. The same command runs those again.",
            "yellow",
        )
    spent = [count(suite.steps, "step"), count(suite.attempts, "request")]
    if tokens := sum(result.tokens for result in suite.tasks):  # some servers report none
        spent.append(count(tokens, "token"))
    say(f"In all: {', '.join([*spent, f'${suite.cost:.4f}'] if suite.cost else spent)}.")
