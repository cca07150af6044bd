"""The results of several models or agents on one suite, side by side."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dshd.evaluation import intervals
from dshd.evaluation.intervals import Estimate
from dshd.evaluation.results import SuiteResult, TaskResult, sum_up
from dshd.wire.base import Wire
from dshd.wire.options import Options

Row = tuple[str, ...]

METHOD = (
    "A rate is the mean of each task's share of passes, with its 95% confidence interval. "
    "A difference covers the tasks on which both were judged."
)


class Score(NamedTuple):
    passed: int
    judged: int

    def __str__(self) -> str:
        return f"{self.passed}/{self.judged}" if self.judged else "-"


class Entrant(Wire):
    """One model or agent. Its `results` have every repeat of every task."""

    name: str
    rate: Estimate | None
    against_first: Estimate | None
    results: SuiteResult


class Comparison(Wire):
    entrants: tuple[Entrant, ...]


def entrant_name(options: Options) -> str:
    return " + ".join(filter(None, [options.agent, options.model])) or "default"


def compare(results: Mapping[str, Sequence[TaskResult]]) -> Comparison:
    """`results` are by the entrant's name."""
    shares = {name: _shares(runs) for name, runs in results.items()}
    first = next(iter(shares.values()))
    entrants = []
    for name, own in shares.items():
        gains = [own[task] - first[task] for task in own if task in first and own is not first]
        entrant = Entrant(
            name=name,
            rate=intervals.pass_rate([*own.values()]),
            against_first=intervals.difference(gains),
            results=sum_up(results[name]),
        )
        entrants.append(entrant)
    return Comparison(entrants=tuple(entrants))


def scores(runs: Sequence[TaskResult]) -> dict[str, Score]:
    by_task: defaultdict[str, list[TaskResult]] = defaultdict(list)
    for run in runs:
        by_task[run.task].append(run)
    return {
        task: Score(sum(run.outcome == "pass" for run in own), sum(run.judged for run in own))
        for task, own in by_task.items()
    }


def _shares(runs: Sequence[TaskResult]) -> dict[str, float]:
    return {task: passed / judged for task, (passed, judged) in scores(runs).items() if judged}


def findings(comparison: Comparison) -> Iterator[str]:
    """What the differences show, in words."""
    first, *others = comparison.entrants
    for entrant in others:
        if not (gain := entrant.against_first):
            yield f"No task was judged for both {entrant.name} and {first.name}."
        elif gain.low <= 0 <= gain.high:
            yield f"These runs do not show whether {entrant.name} or {first.name} is better."
        else:
            yield f"{entrant.name} does {'better' if gain.low > 0 else 'worse'} than {first.name}."
    if len({frozenset(_shares(each.results.tasks)) for each in comparison.entrants}) > 1:
        yield "The pass rates are of different tasks, since some runs were not judged."


def show_rate(rate: Estimate | None) -> str:
    return f"{rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})" if rate else "-"


def _show_points(gain: Estimate | None) -> str:
    return "{:+z.0f} ({:+z.0f} to {:+z.0f})".format(*(100 * n for _, n in gain)) if gain else "-"


def summary_table(comparison: Comparison) -> list[Row]:
    """A column for each entrant. The first row is the heading, and no row is empty."""
    columns = [_column(entrant, comparison.entrants[0].name) for entrant in comparison.entrants]
    rows = ((label, *(column[label] or "-" for column in columns)) for label in columns[0])
    return [row for row in rows if any(cell != "-" for cell in row[1:])]


def _column(entrant: Entrant, first: str) -> dict[str, str | None]:
    gain, all_runs = entrant.against_first, entrant.results
    by_task = scores(all_runs.tasks).values()
    # A run that an outage cut short would make its model look cheap.
    judged = [run for run in all_runs.tasks if run.judged]
    costs = [run.cost for run in judged if run.tokens]

    def share(part: int, whole: int) -> str | None:
        return f"{part:,} of {whole:,}" if whole else None

    def mean(figures: Iterable[float | None], form: str) -> str | None:
        total = sum(filter(None, figures))
        return form.format(total / len(judged)) if total else None

    def number(runs: int) -> str | None:
        return f"{runs:,}" if runs else None

    return {
        "": entrant.name,
        "Pass rate": show_rate(entrant.rate),
        f"Points against {first}": _show_points(gain),
        "Tasks judged": share(sum(score.judged > 0 for score in by_task), len(by_task)),
        "Runs passed": share(all_runs.passed, all_runs.judged),
        "Runs not judged": number(len(all_runs.tasks) - all_runs.judged),
        "Stopped by a limit": number(sum(run.reason in ("budget", "max-tokens") for run in judged)),
        "Completed, but wrong": share(all_runs.completed_but_wrong, all_runs.completed),
        "Verified, but wrong": share(all_runs.verified_but_wrong, all_runs.verified),
        "Steps a run": mean((run.steps for run in judged), "{:,.1f}"),
        "Seconds a run": mean((run.seconds for run in judged), "{:,.1f}"),
        "Tokens a run": mean((run.tokens for run in judged), "{:,.0f}"),
        "Cost a run": mean(costs, "${:.4f}") if all(costs) else None,
    }


def score_table(comparison: Comparison) -> dict[str, list[Score]]:
    """For each task, how often each entrant passed it."""
    columns = [scores(entrant.results.tasks) for entrant in comparison.entrants]
    return {task: [column[task] for column in columns] for task in columns[0]}
