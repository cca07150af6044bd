"""Test runs and verdicts, in words."""

from collections.abc import Iterator

from dshd.cli.calls import Line
from dshd.cli.text import one_line
from dshd.wire.api import TurnReport
from dshd.wire.events import Payload
from dshd.wire.events.verify import HandedBack, Judged, Names, SuiteFinished, SuiteRun, SuiteStarted

HOW_TO_TEST = "No tests were run. Set a test command with `dshd init`, or pass --test CMD."

_LISTED = 10
_OUTPUT_LINES = 12
_WIDTH = 200
_TREES = {
    "final": "the result",
    "baseline": "your files as they were",
    "restored": "the result with your original tests",
}
_COLOURS = {"verified": "green", "exit-ok": None, "failed": "red"}


def of_tests(data: Payload) -> Iterator[Line]:
    match data:
        case SuiteStarted(rerun=True):
            yield "Running them again, in case a test is flaky…", "dim"
        case SuiteStarted(role=role, command=command) if role in _TREES:
            yield f"Testing {_TREES[role]}: {one_line(command, _WIDTH)}", "cyan"
        case SuiteFinished(role=role, run=run, cached=False) if role in _TREES:
            yield f"  {run_summary(run)}", "dim"
            if role != "baseline" and not run.ok and not run.failures:
                lines = run.output.splitlines()[-_OUTPUT_LINES:]
                yield from ((f"  {one_line(line, _WIDTH)}", "dim") for line in lines)
        case Judged() as judged:
            yield from verdict_lines(judged)
        case HandedBack(attempt=attempt, most=most):
            yield f"Handing the failures back to the model ({attempt} of {most}).", "yellow"


def run_summary(run: SuiteRun) -> str:
    if run.problem:
        return run.problem
    if run.counts is None:
        return f"exit code {run.exit_code}, with no per-test report, in {run.seconds:.1f} s"
    parts = [f"{number:,} {status}" for status, number in run.counts if number] or ["no tests"]
    if bool(run.exit_code) != bool(run.counts.failed):
        parts.append(f"exit code {run.exit_code}")
    return f"{', '.join(parts)} in {run.seconds:.1f} s"


def verdict_lines(judged: Judged) -> Iterator[Line]:
    yield f"Verdict: {judged.verdict}. {judged.why}", _COLOURS.get(judged.verdict, "yellow")
    if judged.verdict == "stale":
        return
    yield from _listed("fixed", judged.fixed)
    yield from _listed("broken", judged.broken)
    yield from _listed("added", judged.added)
    yield from _listed("skipped or missing", judged.removed)
    yield from _listed("still failing", judged.still_failing)
    yield from _listed("flaky", judged.flaky)
    yield from _listed("changed tests or settings", judged.edited)
    passes = judged.verdict in ("verified", "no-regressions")
    if passes and not judged.fixed.count and not judged.added.count:
        yield "  No test was fixed or added, so none shows that the task is done.", "yellow"


def verdict_style(report: TurnReport) -> str:
    if report.exit_code:
        return "yellow"
    return "green" if report.verdict == "verified" else "dim"


def _listed(label: str, names: Names) -> Iterator[Line]:
    yield from ((f"  {label}: {one_line(name, _WIDTH)}", None) for name in names.first[:_LISTED])
    if names.count > _LISTED:
        yield f"  {label}: … and {names.count - _LISTED:,} more", "dim"
