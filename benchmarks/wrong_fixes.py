"""Plays wrong fixes to real bugs as agent turns, and counts how many dshd refuses or exposes.

FOLDER has a folder for each project, with these files:

    project.toml          `repo`, a path or address, and `commit`
    config.toml           its .dshd/config.toml, if the one from `dshd init` will not do
    BUG/bug.patch         the user's commit on top of that one, with the bug and any test of it
    BUG/KIND/NAME.patch   what the model then does; the kind `right` is for fixes to compare with

A fix is refused if it is held or the exit code is not 0. Otherwise it is named if the evidence
shows a lack of proof, and else accepted. Read each gap, for it may not concern the fault.

python benchmarks/wrong_fixes.py FOLDER [PATTERN ...]
"""

import argparse
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from rig import GIT
from turns import check_out, configure, git, open_clone, read, reason_for, take_turn

from dshd.wire.api import TurnReport
from dshd.wire.events.evidence import Evidence

RIGHT = "right"


def play(project: Path, fixes: list[Path]) -> Iterator[tuple[Path, TurnReport]]:
    source = tomllib.loads((project / "project.toml").read_text())
    config = project / "config.toml"
    with open_clone(source["repo"]) as (rig, model):
        check_out(rig.project, source["commit"])
        if not configure(rig, config if config.exists() else None):
            raise SystemExit(f"{project.name} has no test command. Give it one in {config}.")
        for fix in fixes:
            check_out(rig.project, source["commit"])
            git(rig.project, "apply", "--index", str(fix.parent.with_name("bug.patch")))
            rig.run(*GIT, "commit", "-qm", "Work in progress")
            git(rig.project, "apply", str(fix))
            after, before = read(rig.project), check_out(rig.project, "HEAD")
            yield fix, take_turn(rig, model, before, after).report


def gaps_in(evidence: Evidence) -> Iterator[str]:
    if not evidence.fail_without.count:
        yield "no test fails without the change"
    for name in evidence.pass_either_way.first:
        yield f"{name} passes either way"
    for name in evidence.assert_nothing.first:
        yield f"{name} asserts nothing"
    for lines in evidence.coverage.not_run:
        yield f"no test ran {lines.path} {lines.ranges}"
    for lines in evidence.coverage.deleted_not_run:
        yield f"no test had run the deleted {lines.path} {lines.ranges}"
    for lines in evidence.swallowed_errors:
        yield f"{lines.path} {lines.ranges} catches an error and goes on"
    for left in evidence.untouched:
        yield f"{left.path}:{left.line} is not changed: {left.why}"
    for each in evidence.mutations.unchecked:
        tests = "all tests" if each.all_tests else "its own tests"
        yield f"{each.path}:{each.line}: {tests} pass {each.how}"


def outcome_of(report: TurnReport) -> tuple[str, str]:
    if report.reason != "completed":
        raise SystemExit(f"The turn ended as {report.reason}: {report.message}")
    if report.held or report.exit_code:
        return "refused", reason_for(report)
    if report.tests and report.tests.evidence and (gaps := list(gaps_in(report.tests.evidence))):
        return "named", "; ".join(gaps)
    return "accepted", reason_for(report)


def totals(results: list[tuple[str, str]]) -> str:
    """How often each outcome came, and then each verdict."""
    columns = (Counter(column).most_common() for column in zip(*results, strict=True))
    return "; ".join(", ".join(f"{count} {word}" for word, count in each) for each in columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as '*/special-case/*'")
    arguments = parser.parse_args()
    folder, projects, kinds = arguments.folder.resolve(), defaultdict(list), defaultdict(list)
    for fix in sorted(folder.glob("*/*/*/*.patch")):
        if any(fnmatch(str(fix.relative_to(folder)), each) for each in arguments.patterns):
            projects[fix.parents[2]].append(fix)
    if not projects:
        parser.error(f"{folder} has no such PROJECT/BUG/KIND/NAME.patch")
    for project, fixes in projects.items():
        for fix, report in play(project, fixes):
            outcome, why = outcome_of(report)
            kinds[fix.parent.name].append((outcome, report.verdict))
            name = fix.relative_to(folder).with_suffix("")
            print(f"{name}: {report.verdict}, {outcome}\n  {why}", flush=True)
    for kind, results in sorted(kinds.items()):
        print(f"{len(results)} {kind}: {totals(results)}")
    wrong = [result for kind, results in kinds.items() if kind != RIGHT for result in results]
    print(f"{len(wrong)} wrong fixes: {totals(wrong)}")


if __name__ == "__main__":
    main()
