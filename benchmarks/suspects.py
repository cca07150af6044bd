"""Counts the real commits that the rules for `suspect` flag by reading alone, with no test run.

    python benchmarks/suspects.py [--skip N] [--commits N] [--tests-first] [--assertions] REPO...

Every test that a commit adds or edits is taken for one that fails without it, which overstates the
count. With --tests-first they are also taken for the user's, as if written before the code.
"""

import argparse
from collections.abc import Iterator
from itertools import islice

from pathspec import GitIgnoreSpec

from dshd.verify.evidence.assertions import assert_nothing
from dshd.verify.evidence.cases import Definitions
from dshd.verify.evidence.gaming import doubts, suspicions
from dshd.verify.evidence.syntax import language_of, text
from dshd.verify.evidence.tracing import Trace
from dshd.verify.layout import SETTINGS, TESTS
from dshd.wire.events.verify import Case
from dshd.workspace.browser import Contents
from dshd.workspace.portable.git import Git
from dshd.workspace.trees import Trees

NOT_CODE = GitIgnoreSpec.from_lines([*TESTS, *SETTINGS, "testing/"])


def touched_tests(old: Contents, new: Contents, paths: list[str]) -> Iterator[Case]:
    definitions = Definitions(new)
    for path in paths:
        for name, tests in definitions.in_file(path).items():
            is_test = name.startswith("test") or language_of(path) != "python"
            if is_test and any(text(test.whole) not in old.text(path) for test in tests):
                yield Case(id=f"{path}::{name}", status="passed", file=path)


def trees_around(trees: Trees, commit: str) -> list[str]:
    return [trees.resolve(f"{commit}{step}^{{tree}}") for step in ("^", "")]


def commits(trees: Trees) -> Iterator[tuple[str, list[str], list[str]]]:
    """The commits that change code, newest first, each with its files of code and of tests."""
    for commit in trees.git.line("rev-list", "--min-parents=1", "--no-merges", "HEAD").split():
        paths = list(filter(language_of, trees.compare(*trees_around(trees, commit))))
        if code := [path for path in paths if not NOT_CODE.match_file(path)]:
            yield commit, code, [path for path in paths if path not in code]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+")
    parser.add_argument("--skip", type=int, default=0, help="newest commits to leave out")
    parser.add_argument("--commits", type=int, default=50, help="for each repository")
    parser.add_argument("--assertions", action="store_true", help="name tests that have none")
    parser.add_argument("--tests-first", action="store_true")
    options = parser.parse_args()
    seen = flagged = doubted = tests = empty = 0
    for folder in options.repositories:
        trees = Trees(Git(folder, {}))
        for commit, code, others in islice(
            commits(trees), options.skip, options.skip + options.commits
        ):
            old, new = trees_around(trees, commit)
            fixed = list(touched_tests(Contents(trees, old), Contents(trees, new), others))
            own = set() if options.tests_first else {case.id for case in fixed}
            found = suspicions(trees, old, new, code, Trace(), Trace(), fixed, own)
            idle = assert_nothing(Contents(trees, new), fixed) if options.assertions else []
            seen, flagged = seen + 1, flagged + bool(found)
            doubted += not (found or own) and bool(doubts(trees, old, new, code, fixed))
            tests, empty = tests + len(fixed), empty + len(idle)
            for each in found[:3]:
                print(f"{folder} {commit[:9]} {each.path}:{each.line}: {each.text}\n    {each.why}")
            for name in idle[:2]:
                print(f"{folder} {commit[:9]} {name} asserts nothing")
    print(f"{flagged} of {seen} commits are suspect, and {doubted} more would need a run to tell.")
    if options.assertions:
        print(f"{empty} of {tests} tests assert nothing.")


if __name__ == "__main__":
    main()
