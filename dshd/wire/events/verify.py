"""Isolated test runs, and what dshd concludes from them."""

from typing import Literal

from dshd.wire.base import Wire
from dshd.wire.events.base import Payload
from dshd.wire.events.evidence import Evidence, Names

Verdict = Literal[
    "verified",
    "no-regressions",
    "tests-changed",
    "failed",
    "inconclusive",
    "exit-ok",
    "stale",
    "untested",
    "uncovered",
    "suspect",
]
# `restored` is the final tree with the user's tests put back, and without the agent's.
# `old-code` is the baseline with the agent's tests.
# `widened` is the final tree without one condition, which may be there only for a test.
# `varied` is the final tree with one small alteration, which a test ought to notice.
Role = Literal["working", "final", "restored", "baseline", "old-code", "widened", "varied"]
CaseStatus = Literal["passed", "failed", "skipped"]


class Case(Wire):
    """One test's result. `whole` stands for a file or package that did not load or finish."""

    id: str
    status: CaseStatus
    file: str | None = None  # relative to the runner's root, if it holds only tests
    message: str | None = None
    whole: bool | None = None


class Counts(Wire):
    passed: int = 0
    failed: int = 0
    skipped: int = 0


class SuiteRun(Wire):
    """One run of the test command. `counts` is None if it gave no per-test report.

    With a `problem`, such as a timeout or a broken set-up, nothing can be concluded from it.
    `not_run` has the commands of a chain that were never reached, since an earlier one failed.
    """

    exit_code: int | None = None
    problem: str | None = None
    counts: Counts | None = None
    cases: tuple[Case, ...] = ()
    output: str = ""  # its end
    seconds: float = 0
    not_run: tuple[str, ...] = ()

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.status == "failed"]

    @property
    def ok(self) -> bool:
        """Whether the exit code and the report agree that all is well."""
        by_report = self.counts is None or (self.counts.passed > 0 and not self.counts.failed)
        return self.exit_code == 0 and by_report and not self.problem


class SuiteStarted(Payload):
    """The test command is about to run on `tree`, in a fresh container.

    `only` says how many tests were picked, if it is not to run them all.
    """

    type = "test/started"
    role: Role
    tree: str
    command: str
    rerun: bool | None = None
    only: int | None = None


class ChecksStarted(Payload):
    """The changed files of `tree` are about to be parsed, and the project's `checks` run on it."""

    type = "test/checks"
    tree: str
    commands: tuple[str, ...]


class SuiteFinished(Payload):
    """The result for `tree`. If `cached`, it comes from an earlier run.

    `run.cases` has every test in a session of `dshd test`, and elsewhere only the first failures.
    """

    type = "test/finished"
    role: Role
    tree: str
    command: str
    cached: bool
    run: SuiteRun


class Judged(Payload):
    """The verdict on `tree` against `baseline`. It holds until the next verdict.

    `broken` tests passed or are new, and now fail. `removed` ones are now skipped or missing.
    `updated` ones pass only as the agent has edited them. `addedSkipped` ones are new, and did not
    run here. `edited` names the test files and settings that were put back for the `restored` run,
    but for files that only gained tests and did not sway the result. If `unchanged`, the turn
    changed nothing. If `handedBack`, the model now tries to repair it.
    """

    type = "test/verdict"
    verdict: Verdict
    why: str
    baseline: str
    tree: str
    counts: Counts | None = None
    fixed: Names = Names()
    broken: Names = Names()
    added: Names = Names()
    removed: Names = Names()
    still_failing: Names = Names()
    flaky: Names = Names()
    edited: Names = Names()
    updated: Names = Names()
    renamed: Names = Names()
    added_skipped: Names = Names()
    syntax_errors: Names = Names()
    evidence: Evidence | None = None
    unchanged: bool | None = None
    handed_back: bool | None = None


class HandedBack(Payload):
    """The failures of the latest verdict go to the model, for repair `attempt` of `most`."""

    type = "test/repair"
    attempt: int
    most: int
