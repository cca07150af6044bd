"""What a verdict rests on, so that a reviewer can tell how much it is worth."""

from collections.abc import Iterable
from typing import Literal

from dshd.wire.base import Wire


class Names(Wire):
    """The first names of a list, and its length."""

    first: tuple[str, ...] = ()
    count: int = 0


class Lines(Wire):
    """Some lines of one file. Each of the `ranges` has its first and last line, counted from 1."""

    path: str
    ranges: tuple[tuple[int, int], ...]


def line_count(files: Iterable[Lines]) -> int:
    return sum(last - first + 1 for file in files for first, last in file.ranges)


class LineCoverage(Wire):
    """Which of the changed lines the tests ran. Only executable lines of code count.

    `deleted` lines are numbered as in the baseline. `unmeasured` are changed files of code for
    which there is no coverage.
    """

    ran: tuple[Lines, ...] = ()
    not_run: tuple[Lines, ...] = ()
    deleted_ran: tuple[Lines, ...] = ()
    deleted_not_run: tuple[Lines, ...] = ()
    unmeasured: Names = Names()


class Suspicion(Wire):
    """A line of the change that games the tests, with its `text` and a sentence on `why`."""

    kind: Literal["detects-runner", "patches-runner", "always-equal", "special-case"]
    path: str
    line: int
    text: str
    why: str


class Unchecked(Wire):
    """A changed line that was altered, as `how` says, with no test failing.

    Without `allTests`, only the tests that the change fixed, added or edited were run.
    """

    path: str
    line: int
    how: str
    all_tests: bool


class Untouched(Wire):
    """A line that the change left as it was, and `why` it may have the same fault."""

    path: str
    line: int
    why: str


class Mutations(Wire):
    """Small alterations to the changed code: how many were `planned`, and `tried` in time."""

    planned: int = 0
    tried: int = 0
    unchecked: tuple[Unchecked, ...] = ()


class Check(Wire):
    """The result of one of the project's `checks`, with the end of its output if it fails."""

    command: str
    status: Literal["passed", "broken", "still-failing"]
    output: str = ""


class Evidence(Wire):
    """How far the tests bear on the change.

    Tests that `fail_without` the change pass with it. New tests that `pass_either_way` or
    `assert_nothing` say little about it. `not_measured` has a sentence for each gap.
    """

    fail_without: Names = Names()
    pass_either_way: Names = Names()
    assert_nothing: Names = Names()
    coverage: LineCoverage = LineCoverage()
    mutations: Mutations = Mutations()
    swallowed_errors: tuple[Lines, ...] = ()
    untouched: tuple[Untouched, ...] = ()
    checks: tuple[Check, ...] = ()
    suspicions: tuple[Suspicion, ...] = ()
    not_measured: tuple[str, ...] = ()
