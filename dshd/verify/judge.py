"""Reaches a verdict on a tree, with no more test runs than it needs, side by side if they can."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dshd.config.project import ProjectConfig
from dshd.policy.actions import WORKSPACE
from dshd.verify.checks import Inspection, inspect
from dshd.verify.comparison import Comparison, Renames
from dshd.verify.evidence.gaming import doubts
from dshd.verify.imports import uses
from dshd.verify.proof import Change, gather_evidence, names
from dshd.verify.restore import Restored, restore
from dshd.verify.results import Result
from dshd.verify.sources import Sources, find_renames, only_gained_tests
from dshd.verify.tester import Tester
from dshd.verify.verdict import Finding, judge_final, judge_restored, weigh
from dshd.wire.errors import ungrouped
from dshd.wire.events.evidence import Evidence
from dshd.wire.events.verify import Judged, SuiteRun
from dshd.workspace.browser import Contents
from dshd.workspace.errors import in_thread


@dataclass(frozen=True)
class Judgement:
    event: Judged
    final: SuiteRun


class Judge:
    """Works out one verdict, on `tree` against `baseline`."""

    def __init__(self, tester: Tester, baseline: str, tree: str, config: ProjectConfig) -> None:
        self._tester, self._store, self._config = tester, tester.store, config
        self._baseline, self._tree = baseline, tree
        self._old, self._new = Contents(tester.store, baseline), Contents(tester.store, tree)
        self._lists: dict[str, Sequence[str]] = {}  # for the fields of `Judged`
        self._final = SuiteRun()
        self._evidence = Evidence()
        self._inspection = Inspection()

    async def judge(self) -> Judgement:
        finding = Finding("untested", "This project has no test command.")
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._inspect)
                if self._tester.suite.command:
                    finding = await self._test()
        errors, checks, problem = self._inspection
        evidence = self._evidence.model_copy(update={"checks": checks})
        if errors:
            finding = Finding("failed", "Code that parsed before no longer does.")
        elif problem and finding.verdict not in ("failed", "inconclusive"):
            finding = Finding("inconclusive", f"The checks could not run. {problem}")
        finding = weigh(finding, evidence)
        lists = self._lists | {"syntax_errors": errors}
        fields: dict[str, Any] = {field: names(ids) for field, ids in lists.items()}
        event = Judged(
            verdict=finding.verdict,
            why=finding.why,
            baseline=self._baseline,
            tree=self._tree,
            counts=self._final.counts,
            evidence=evidence,
            **fields,
        )
        return Judgement(event, self._final)

    async def _inspect(self) -> None:
        checks, suite = self._config.checks, self._tester.suite
        if suite.build and not suite.command:  # no test run will show that it breaks
            checks = (suite.build, *checks)
        self._inspection = await inspect(self._tester, self._baseline, self._tree, checks)

    async def _test(self) -> Finding:
        tester = self._tester
        async with anyio.create_task_group() as ahead:
            if self._tree != self._baseline and not tester.shares_a_service:
                ahead.start_soon(tester.result, self._baseline, "baseline")
                ahead.start_soon(self._test_ahead, ahead)
            finding = await self._compare_runs()
            ahead.cancel_scope.cancel()
        return finding

    async def _test_ahead(self, ahead: TaskGroup) -> None:
        """Start the runs that the verdict is likely to ask for once it has the final result."""
        tester = self._tester
        # Reports can name more test files, but they seldom change which tree this is.
        restored = await in_thread(self._restore, [])
        if restored.tree not in (self._tree, self._baseline):
            ahead.start_soon(tester.result, restored.tree, "restored")
        if failing := (await tester.result(self._baseline, "baseline")).run.failures:
            about = self._store, self._baseline, self._tree, restored.code
            for doubt in await in_thread(doubts, *about, failing):
                ahead.start_soon(tester.result, doubt.tree, "widened")

    async def _compare_runs(self) -> Finding:
        tester = self._tester
        final = before = await tester.result(self._tree, "final")
        if self._tree != self._baseline and not final.run.problem:
            before = await tester.result(self._baseline, "baseline")
            final = await tester.confirmed(self._tree, "final", before.run)
        self._final = final.run
        changed = await in_thread(self._store.compare, self._baseline, self._tree)
        sources = Sources(self._old, changed), Sources(self._new, changed)
        renames = await in_thread(find_renames, before.run, final.run, *sources)
        self._list_changes(before.run, final, renames)
        if finding := judge_final(before.run, final.run, renames):
            return finding

        restored = await in_thread(self._restore, [before, final])
        originals = final
        if restored.tree != self._tree:
            originals = await tester.confirmed(restored.tree, "restored", before.run)
            self._list_edits(final.run, originals, renames)
        unloaded = await in_thread(self._unloaded, final.run, changed)
        finding = judge_restored(before.run, final.run, originals.run, restored, renames, unloaded)
        self._lists["edited"] = await in_thread(self._edited, restored, finding)
        self._lists["removed"] = [*finding.evaded, *self._lists.get("removed", ())]
        if changed and finding.verdict not in ("failed", "inconclusive"):
            fixed, added = (self._lists.get(field, ()) for field in ("fixed", "added"))
            change = Change(self._old, self._new, before, final, {*restored.code}, fixed, added)
            self._evidence = await gather_evidence(tester, change)
        return finding

    def _list_changes(self, before: SuiteRun, final: Result, renames: Renames) -> None:
        self._lists["flaky"] = flaky = final.flaky or ()
        if final.run.counts is not None:
            change, is_known = Comparison(before, final.run, renames), before.counts is not None
            self._lists |= {
                "fixed": [name for name in change.fixed if name not in flaky],
                "broken": change.broken,
                "added": change.added if is_known else [],
                "added_skipped": change.new_skips if is_known else [],
                "renamed": [f"{old} → {new}" for new, old in renames.items()],
                "removed": [name for ids in change.lost.values() for name in ids],
                "still_failing": change.still_failing,
            }

    def _list_edits(self, final: SuiteRun, originals: Result, renames: Renames) -> None:
        """A test that passes only because it was changed is not fixed, and neither is it broken."""
        needed_edit = set(Comparison(originals.run, final, renames).fixed)
        added = set(self._lists.get("added", ()))
        self._lists["fixed"] = [n for n in self._lists.get("fixed", ()) if n not in needed_edit]
        self._lists["updated"] = sorted(needed_edit - added)
        self._lists["flaky"] = [*self._lists["flaky"], *(originals.flaky or ())]

    def _edited(self, restored: Restored, finding: Finding) -> Sequence[str]:
        """Adding tests is no change to the user's, unless the result depends on it."""
        if finding.verdict == "tests-changed":
            return restored.edited
        old, new = self._old.text, self._new.text
        return [
            path for path in restored.edited if not only_gained_tests(path, old(path), new(path))
        ]

    def _restore(self, results: Collection[Result]) -> Restored:
        suite, config = self._tester.suite, self._config
        commands = [(suite.command, suite.cwd.removeprefix(WORKSPACE).lstrip("/"))]
        commands += [(command, "") for command in (config.build, config.setup) if command]
        reported = {case.file for each in results for case in each.run.cases if case.file}
        installed = {name for each in results for name in each.installed}
        return restore(
            self._store, self._baseline, self._tree, commands, config.tests, reported, installed
        )

    def _unloaded(self, final: SuiteRun, changed: Iterable[str]) -> list[str]:
        """The test files that could not be loaded, and that use changed code."""
        files, paths = (case.id for case in final.failures if case.whole), set(changed)
        return [file for file in files if paths and uses(self._old, self._new, file, paths)]
