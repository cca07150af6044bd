"""Gathers the evidence for work whose tests pass: how far do they bear on the change?"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import anyio

from dshd.verify.comparison import Comparison
from dshd.verify.evidence.assertions import assert_nothing
from dshd.verify.evidence.changes import changes
from dshd.verify.evidence.coverage import changed_lines
from dshd.verify.evidence.gaming import doubts, suspicions
from dshd.verify.evidence.swallowing import swallowed_errors
from dshd.verify.evidence.tracing import FileTrace
from dshd.verify.evidence.untouched import untouched
from dshd.verify.evidence.variants import variants
from dshd.verify.mutation import MutationTest
from dshd.verify.results import Result
from dshd.verify.sources import Sources, edited_tests
from dshd.verify.tester import Tester
from dshd.wire.events.evidence import Evidence, Names, Suspicion
from dshd.wire.events.verify import Case, SuiteRun
from dshd.wire.events.workspace import LISTED
from dshd.workspace.browser import Contents
from dshd.workspace.errors import in_thread
from dshd.workspace.trees import Trees

_SPARE_SECONDS = 60


class Change(NamedTuple):
    old: Contents
    new: Contents
    before: Result
    after: Result
    code: Collection[str]  # the changed paths that are not tests or their settings
    fixed: Sequence[str]  # the user's tests, as they were
    added: Sequence[str]


def names(ids: Iterable[str]) -> Names:
    unique = tuple(dict.fromkeys(ids))
    return Names(first=unique[:LISTED], count=len(unique))


async def gather_evidence(tester: Tester, change: Change) -> Evidence:
    store = tester.store
    old_code, own = await in_thread(_old_code_and_own_tests, store, change)
    ids = [case.id for case in own]
    mutation = MutationTest(tester, change.new, change.after.run, [*change.fixed, *ids])
    async with anyio.create_task_group() as beside:
        if tester.may_alter and (change.fixed or own):
            about = store, change.old.tree, change.new.tree, change.code, change.after.trace
            beside.start_soon(mutation.run, await in_thread(variants, *about))
        without = await tester.part(old_code, "old-code", ids) if own else SuiteRun()
        evidence = await in_thread(_evidence, store, change, own, without)
        if tester.may_alter and change.fixed and not evidence.suspicions:
            needless = await _needless_conditions(tester, change)
            evidence = evidence.model_copy(update={"suspicions": needless})
        if evidence.suspicions or not evidence.fail_without.count:
            beside.cancel_scope.cancel()  # the reviewer has been told worse already
            return evidence
    return evidence.model_copy(update={"mutations": mutation.result})


async def _needless_conditions(tester: Tester, change: Change) -> tuple[Suspicion, ...]:
    """The conditions that pick out a fixed test's values or fakes, though no test needs them."""
    final, found, ids = change.after.run, [], set(change.fixed)
    fixed = [case for case in final.cases if case.id in ids]
    about = tester.store, change.old.tree, change.new.tree, change.code
    with anyio.move_on_after(2 * final.seconds + _SPARE_SECONDS):  # a loop may no longer end
        for suspicion, tree, mark in await in_thread(doubts, *about, fixed):
            result = await tester.result(tree, "widened")
            effect = Comparison(final, result.run)
            passes = not (result.run.problem or effect.broken or effect.lost["passed"])
            if passes and result.trace.files.get(suspicion.path, FileTrace()).may_have_run(mark):
                found.append(suspicion)
    return tuple(found)


def _old_code_and_own_tests(store: Trees, change: Change) -> tuple[str, list[Case]]:
    """The user's code with the agent's tests, and the passing tests that it wrote or edited."""
    deltas = store.compare(change.old.tree, change.new.tree)
    tests = {path: delta.new for path, delta in deltas.items() if path not in change.code}
    if not (tests and change.code):
        return change.old.tree, []
    passing = [case for case in change.after.run.cases if case.status == "passed"]
    edited = edited_tests(passing, Sources(change.old, tests), Sources(change.new, tests))
    known = {case.id for case in change.before.run.cases}
    own = {*change.added, *known.intersection(edited)}
    return store.edit(change.old.tree, tests), [case for case in passing if case.id in own]


def _evidence(store: Trees, change: Change, own: Sequence[Case], without: SuiteRun) -> Evidence:
    """`without` is the run of the agent's `own` tests on the old code."""
    statuses = {case.id: case.status for case in without.cases}
    # A test that is missing beside a failure to load or to build could not even start.
    stopped = any(case.whole for case in without.failures) or (without.exit_code and not statuses)
    default = "failed" if stopped and not without.problem else None
    failing = {*change.fixed, *(c.id for c in own if statuses.get(c.id, default) == "failed")}
    unknown = sum(statuses.get(case.id, default) is None for case in own)

    added, cases = set(change.added), change.after.run.cases
    proving = [case for case in cases if case.id in failing]
    about = store, change.old.tree, change.new.tree, change.code
    traces = change.before.trace, change.after.trace
    coverage, gaps = changed_lines(*about, *traces), []
    if change.after.run.counts is None:
        gaps.append("Which tests fail without the change, for want of a per-test report.")
    if unknown:
        gaps.append(f"Whether {unknown:,} of the new tests fail without the change.")
    if paths := coverage.unmeasured.first:
        more = coverage.unmeasured.count - 1
        gaps.append(f"Which lines ran in {paths[0]}{f' and {more:,} more' if more else ''}.")
    changed = changes(*about)
    failures = [c for c in (*change.before.run.failures, *without.failures) if c.id in failing]
    return Evidence(
        fail_without=names(case.id for case in proving),
        pass_either_way=names(name for name in change.added if statuses.get(name) == "passed"),
        assert_nothing=names(assert_nothing(change.new, [c for c in cases if c.id in added])),
        coverage=coverage,
        swallowed_errors=tuple(swallowed_errors(changed, failures)),
        untouched=tuple(untouched(changed, failures) if proving else ()),
        suspicions=tuple(suspicions(*about, *traces, proving, failing - {*change.fixed})),
        not_measured=tuple(gaps),
    )
