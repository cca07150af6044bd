"""Test runs, verdicts and the end of a turn, in words."""

from collections.abc import Iterator, Sequence

from dshd.presentation.sessions import verdict_colour
from dshd.presentation.text import Line, count, lines_of, one_line
from dshd.wire.api import TurnReport
from dshd.wire.events.evidence import Evidence, Lines, Mutations, Names, line_count
from dshd.wire.events.verify import Judged, SuiteRun, Verdict
from dshd.wire.messages import Usage

HOW_TO_TEST = "No tests were run. Set a test command with `dshd init`, or pass --test CMD."

TESTS_LISTED = 10
_FAILURES_LISTED = 50
_WIDTH = 200
_CHECKS: dict[str, Line] = {
    "passed": ("check passes", None),
    "broken": ("check fails", "red"),
    "still-failing": ("check failed before too", "dim"),
}


def run_summary(run: SuiteRun) -> str:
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
    yield run_summary(run), "green" if run.ok else "red"


def verdict_lines(judged: Judged) -> Iterator[Line]:
    """Only the verdict that ends a turn is announced as one."""
    colour = verdict_colour(judged.verdict)
    if judged.verdict == "stale":
        yield f"That verdict is now stale. {judged.why}", colour
        return
    if judged.handed_back:
        yield judged.why, "yellow"
    else:
        nothing = "Nothing was changed. " if judged.unchanged else ""
        yield f"Verdict: {judged.verdict}. {nothing}{judged.why}", colour
    if judged.unchanged and judged.verdict not in ("failed", "suspect"):
        yield from _listed("still failing", judged.still_failing)
        return
    for label, names in named_tests(judged).items():
        yield from _listed(label, names)
    if judged.evidence:
        yield from evidence_lines(judged.evidence)
    passes = judged.verdict in ("verified", "no-regressions")
    shown = judged.fixed.count or (judged.evidence and judged.evidence.fail_without.count)
    if passes and not shown and not judged.added.count:
        yield "  No test was fixed or added, so none shows that the task is done.", "yellow"


def named_tests(judged: Judged) -> dict[str, Names]:
    evidence = judged.evidence or Evidence()
    idle, proving = evidence.assert_nothing, evidence.fail_without
    crashing = tuple(name for name in idle.first if name in proving.first)
    return {
        "does not parse": judged.syntax_errors,
        "fixed": judged.fixed,
        "broken": judged.broken,
        "added": judged.added,
        "added, not run here": judged.added_skipped,
        "passes only as updated": judged.updated,
        "renamed or moved": judged.renamed,
        "removed or skipped": judged.removed,
        "still failing": judged.still_failing,
        "flaky": judged.flaky,
        "changed tests or settings": judged.edited,
        "passes without the change too": evidence.pass_either_way,
        "asserts nothing": _without(idle, crashing),
        "shows only that an error is gone": Names(first=crashing, count=len(crashing)),
    }


def evidence_lines(evidence: Evidence) -> Iterator[Line]:
    for each in evidence.suspicions[:TESTS_LISTED]:
        yield f"  {one_line(each.path)}:{each.line}: {one_line(each.why, _WIDTH)}", "red"
        yield f"    {one_line(each.text.strip(), _WIDTH)}", None
    if (proving := _without(evidence.fail_without, evidence.assert_nothing.first)).first:
        more = f" and {proving.count - 1:,} more" if proving.count > 1 else ""
        yield f"  fails without the change: {one_line(proving.first[0], _WIDTH)}{more}", None
    lines = evidence.coverage
    if lines.not_run:
        ran, total = line_count(lines.ran), line_count([*lines.ran, *lines.not_run])
        yield f"  The tests ran {ran:,} of the {count(total, 'line')} of changed statements.", None
    elif lines.ran and not lines.unmeasured.count:
        yield "  The tests ran every changed line.", None
    yield from _places("no test runs", lines.not_run)
    yield from _places("deleted, and no test ran", lines.deleted_not_run)
    yield from _places("catches an error and goes on", evidence.swallowed_errors)
    yield from _mutation_lines(evidence.mutations)
    for left in evidence.untouched[:TESTS_LISTED]:
        place = f"{one_line(left.path, _WIDTH)}:{left.line}"
        yield f"  not changed: {place}: {one_line(left.why, 2 * _WIDTH)}", "yellow"
    for check in evidence.checks:
        label, style = _CHECKS[check.status]
        yield f"  {label}: {one_line(check.command, _WIDTH)}", style
        if check.status == "broken":
            yield from ((f"    {one_line(t, _WIDTH)}", "dim") for t in lines_of(check.output)[-8:])
    yield from (
        (f"  not measured: {one_line(gap, _WIDTH)}", "dim") for gap in evidence.not_measured
    )


def _mutation_lines(mutations: Mutations) -> Iterator[Line]:
    for each in mutations.unchecked:
        tests = "all tests" if each.all_tests else "the change's own tests"
        rest = "" if each.all_tests else " (no others were run)"
        place, how = f"{one_line(each.path, _WIDTH)}:{each.line}", one_line(each.how, _WIDTH)
        yield f"  unchecked: {place}: {tests} also pass {how}{rest}", "yellow"
    planned = count(mutations.planned, "small alteration")
    if untried := mutations.planned - mutations.tried:
        yield f"  not measured: Whether tests notice {untried} of {planned} to the change.", "dim"
    elif mutations.planned and not mutations.unchecked:
        yield f"  The tests noticed {mutations.tried} of {planned} to the change.", None


def _without(names: Names, others: Sequence[str]) -> Names:
    kept = tuple(name for name in names.first if name not in others)
    return Names(first=kept, count=names.count - len(names.first) + len(kept))


def _places(label: str, files: Sequence[Lines]) -> Iterator[Line]:
    def place(file: Lines) -> str:
        spans = (f"{first}-{last}" if last > first else f"{first}" for first, last in file.ranges)
        return f"{file.path}:{', '.join(spans)}"

    names = Names(first=tuple(map(place, files[:TESTS_LISTED])), count=len(files))
    yield from ((text, style or "yellow") for text, style in _listed(label, names))


def exit_lines(report: TurnReport) -> Iterator[Line]:
    """Why a turn that completed has an exit code other than 0."""
    if report.exit_why:
        yield f"Exit code {report.exit_code}. {one_line(report.exit_why, 2 * _WIDTH)}", "yellow"


def verdict_style(report: TurnReport) -> str:
    if report.exit_code:
        return "yellow"
    return "green" if report.verdict == "verified" else "dim"


def lacks_a_test_command(report: TurnReport) -> bool:
    """Whether work that was fit to land has no verdict, as happens only without a command."""
    return not report.tests and bool(report.landed or (report.held and not report.exit_code))


def verdict_label(verdict: Verdict) -> Line:
    return verdict if "test" in verdict else f"tests: {verdict}", verdict_colour(verdict)


def spending(usage: Usage, cost: float | None) -> Iterator[str]:
    if tokens := usage.input_tokens + usage.output_tokens:
        yield count(tokens, "token")
    if cost:
        yield f"${cost:.4f}"


def closing_line(report: TurnReport) -> str:
    parts = [report.reason, count(report.steps, "step"), *spending(report.usage, report.cost)]
    if report.reason == "completed" and not report.landed and not report.held:
        made = any(group.why not in ("litter", "set-aside") for group in report.left_behind)
        parts.append("nothing landed" if made else "no changes")
    if report.tests:
        parts.insert(1, report.verdict)
    elif lacks_a_test_command(report):
        parts.insert(1, "untested")
    return " · ".join([*parts, f"session {report.session}"])


def _listed(label: str, names: Names) -> Iterator[Line]:
    for name in names.first[:TESTS_LISTED]:
        yield f"  {label}: {one_line(name, _WIDTH)}", None
    if names.count > TESTS_LISTED:
        yield f"  {label}: … and {names.count - TESTS_LISTED:,} more", "dim"
