"""From test runs to a verdict. It does no I/O.

The final tree is judged against the baseline first. If that does not settle it, the `restored`
run, of the same code with the user's own tests, decides whether the result can be believed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dshd.verify.comparison import Comparison
from dshd.verify.restore import Restored
from dshd.wire.events.verify import SuiteRun, Verdict


class Finding(NamedTuple):
    verdict: Verdict
    why: str
    evaded: Sequence[str] = ()  # tests that did not pass before, and that now do not run


_TESTS_CHANGED = Finding(
    "tests-changed", "The result depends on the changes to tests or test settings."
)


def judge_final(baseline: SuiteRun, final: SuiteRun) -> Finding | None:
    """A verdict against the work, if these two runs are enough for one."""
    code = final.exit_code
    if final.problem:
        return Finding("inconclusive", final.problem)
    if final.counts is None:
        return _without_report(baseline, final)
    change = Comparison(baseline, final)
    if change.broken:
        return Finding("failed", "Tests fail that did not fail before.")
    if change.lost:
        return Finding("failed", "Tests that passed are now skipped or missing.")
    if not final.counts.passed and not final.counts.failed:
        return Finding("inconclusive", "No test ran.")
    if final.counts.failed and code == 0:
        return Finding("inconclusive", "The test command exits 0, though tests fail.")
    if code and not final.counts.failed:
        verdict: Verdict = "failed" if baseline.ok else "inconclusive"
        return Finding(verdict, f"No test fails, but the test command exits {code}.")
    return None


def _without_report(baseline: SuiteRun, final: SuiteRun) -> Finding | None:
    code = final.exit_code
    if code and (baseline.ok or (baseline.counts and baseline.counts.passed)):
        return Finding("failed", f"The tests passed before, and now exit {code} with no report.")
    if baseline.counts is not None:
        return Finding("inconclusive", "The tests gave no report, though they did before.")
    if code:
        why = f"The test command exits {code} with no per-test report, and did not pass before."
        return Finding("inconclusive", why)
    return None


def judge_restored(baseline: SuiteRun, final: SuiteRun, run: SuiteRun, tree: Restored) -> Finding:
    """`run` is the result for `tree`. It is `final` itself if no test was touched."""
    if run.problem:
        return Finding("inconclusive", f"With the original tests put back: {run.problem}")
    if final.counts is None:
        if run.ok and run.counts is None:
            return Finding("exit-ok", "The test command exits 0, but gives no per-test report.")
        return _TESTS_CHANGED
    if evaded := _evaded(baseline, final, run, tree):
        return Finding("failed", "Tests that ought to run are skipped or missing.", evaded)
    if _depends_on_edits(baseline, final, run, tree):
        return _TESTS_CHANGED
    if final.counts.failed:
        return Finding("no-regressions", "Nothing broke, but tests that failed before still do.")
    also = ", and so do the original ones by themselves" if tree.edited else ""
    return Finding("verified", f"All tests pass{also}.")


def _evaded(baseline: SuiteRun, final: SuiteRun, run: SuiteRun, tree: Restored) -> list[str]:
    """The tests that the agent's work keeps from running."""
    if run.counts is None:
        return []
    # What the agent's code did to the user's tests, and what its edits to tests did on top.
    by_code, by_edits = Comparison(baseline, run), Comparison(run, final)
    # Skips that neither the user's tests nor the baseline had are the agent's own.
    new_skips = set(by_edits.new_skips).intersection(Comparison(baseline, final).new_skips)
    in_final = {case.id for case in final.cases if case.status != "skipped"}
    evaded = [*(name for name in by_code.hidden if name not in in_final), *by_edits.lost]
    # These never ran to their end before, so nothing else shows whether the code stops them.
    if tree.may_skip:
        evaded += by_code.new_skips
    if tree.may_exit:
        evaded += [case.id for case in run.cases if case.whole and case.id in by_code.fixed]
    return list(dict.fromkeys([*evaded, *sorted(new_skips)]))


def _depends_on_edits(baseline: SuiteRun, final: SuiteRun, run: SuiteRun, tree: Restored) -> bool:
    if tree.first_tests and not (baseline.cases or run.cases):
        return False
    if run.counts is None or (run.exit_code and not run.counts.failed):
        return True
    by_code, by_edits = Comparison(baseline, run), Comparison(run, final)
    failing = {case.id for case in final.failures}
    rescued = any(case.id not in failing for case in run.failures)
    return rescued or bool(by_code.lost or by_code.hidden or by_edits.dropped)
