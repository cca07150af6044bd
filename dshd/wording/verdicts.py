"""Test runs, verdicts and the end of a turn, in words."""

from collections.abc import Iterator

from dshd.wire.api import TurnReport
from dshd.wire.events import Payload
from dshd.wire.events.verify import HandedBack, Judged, Names, SuiteFinished, SuiteRun, SuiteStarted
from dshd.wording.text import Line, count, one_line

HOW_TO_TEST = "No tests were run. Set a test command with `dshd init`, or pass --test CMD."

_LISTED = 10
_FAILURES_LISTED = 50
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
            yield f"  {_run_summary(run)}", "dim"
            if role != "baseline" and not run.ok and not run.failures:
                lines = run.output.splitlines()[-_OUTPUT_LINES:]
                yield from ((f"  {one_line(line, _WIDTH)}", "dim") for line in lines)
        case Judged() as judged:
            yield from verdict_lines(judged)
        case HandedBack(attempt=attempt, most=most):
            yield f"Handing the failures back to the model ({attempt} of {most}).", "yellow"


def _run_summary(run: SuiteRun) -> str:
    if run.problem:
        return run.problem
    if run.counts is None:
        return f"exit code {run.exit_code}, with no per-test report, in {run.seconds:.1f} s"
    parts = [f"{number:,} {status}" for status, number in run.counts if number] or ["no tests"]
    if bool(run.exit_code) != bool(run.counts.failed):
        parts.append(f"exit code {run.exit_code}")
    return f"{', '.join(parts)} in {run.seconds:.1f} s"


def outcome_lines(run: SuiteRun) -> Iterator[Line]:
    yield from ((f"failed: {one_line(case.id)}", "red") for case in run.failures[:_FAILURES_LISTED])
    if len(run.failures) > _FAILURES_LISTED:
        yield f"… and {len(run.failures) - _FAILURES_LISTED:,} more", "red"
    yield _run_summary(run), "green" if run.ok else "red"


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


def lacks_a_test_command(report: TurnReport) -> bool:
    """With one, work that is fit to land always has a verdict."""
    return not report.tests and bool(report.landed or (report.held and not report.exit_code))


def closing_line(report: TurnReport) -> str:
    parts = [report.reason, count(report.steps, "step")]
    if tokens := report.usage.input_tokens + report.usage.output_tokens:
        parts.append(count(tokens, "token"))
    if report.cost:
        parts.append(f"${report.cost:.4f}")
    if report.reason == "completed" and not report.landed and not report.held:
        parts.append("no changes")
    if report.tests:
        parts.insert(1, report.verdict)
    elif lacks_a_test_command(report):
        parts.insert(1, "untested")
    return " · ".join([*parts, f"session {report.session}"])


def _listed(label: str, names: Names) -> Iterator[Line]:
    yield from ((f"  {label}: {one_line(name, _WIDTH)}", None) for name in names.first[:_LISTED])
    if names.count > _LISTED:
        yield f"  {label}: … and {names.count - _LISTED:,} more", "dim"
