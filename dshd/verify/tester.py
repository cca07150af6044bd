"""A turn's test runs: each in a fresh container, logged, and never made twice for one tree."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack
from functools import partial
from typing import TypeVar

import anyio

from dshd.config.limits import Limits
from dshd.environment import Environment
from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.policy import Policy
from dshd.sandbox import Sandbox
from dshd.sandbox.disruptions import despite_disruptions
from dshd.verify.evidence import tracing
from dshd.verify.probing import Preview, Suite, probes, run_suite
from dshd.verify.results import Result, load_result, save_result
from dshd.wire.errors import DshdError
from dshd.wire.events.verify import ChecksStarted, Role, SuiteFinished, SuiteRun, SuiteStarted
from dshd.workspace.errors import in_thread
from dshd.workspace.snapshot_repo import SnapshotRepo

_RESULTS = "test-results"
_LOGGED_FAILURES = 50
_MOST_AT_ONCE = 4
_MOST_RERUN = 3  # one test that fails twice is enough to show that something broke

T = TypeVar("T")


class Runs:
    """The runs of one turn and of all its attempts: their results, and the room for more."""

    def __init__(self, limits: Limits) -> None:
        self.results: dict[str, Result] = {}  # includes those that are not kept on disk
        self.by_key: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self.retried: set[str] = set()
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self.places = max(1, min(_MOST_AT_ONCE, memory // limits.memory))
        self.room, self.queue = anyio.Semaphore(self.places), anyio.Lock()


class Tester:
    """Runs a suite on trees. Results also depend on `net` rules, and on what `git` would answer."""

    def __init__(
        self,
        suite: Suite,
        environment: Environment,
        store: SnapshotRepo,
        log: SessionLog,
        *,
        policy: Callable[[], Policy],
        git: str,
        runs: Runs,
    ) -> None:
        self.suite = suite
        self.runs = runs
        self.store = store
        self._environment = environment
        self._log = log
        self._policy, self._git = policy, git
        self._logged: set[tuple[str, Role]] = set()

    @property
    def shares_a_service(self) -> bool:
        """Whether runs may use something outside, such as a database, and so must take turns."""
        return bool(self._policy().local_ports) or self._log.view(Progress).used_a_service

    @property
    def may_alter(self) -> bool:
        """Whether code that dshd has made wrong on purpose could harm nothing of the user's."""
        return not (self.shares_a_service or self._environment.has_secrets)

    def is_testing(self, tree: str) -> bool:
        return self.runs.by_key[self._key(tree)].locked()

    async def in_sandbox(
        self, start: SuiteStarted | ChecksStarted, work: Callable[[Sandbox], Awaitable[T]]
    ) -> T:
        """Do what `start` announces in a fresh container, as soon as there is room for it."""

        async def attempt() -> T:
            async with self._environment.test_sandbox(start.tree) as sandbox:
                return await work(sandbox)

        async with AsyncExitStack() as stack:
            async with self.runs.queue:
                for _ in range(self.runs.places if self.shares_a_service else 1):
                    await stack.enter_async_context(self.runs.room)
            self._log.append(start)
            await self._log.sync()
            await in_thread(self.store.keep, self._log.id, start.tree)
            return await despite_disruptions(attempt)

    async def run(
        self, tree: str, preview: Preview = None, *, fresh: bool = False, in_full: bool = False
    ) -> SuiteRun:
        """Test a tree on request, outside a verdict. `in_full` logs every test's result."""
        async with self.runs.by_key[key := self._key(tree)]:
            known = None if fresh else await self._load(key)
            result = known or await self._run(tree, "working", preview=preview)
            self._log_result(tree, "working", result.run, cached=bool(known), in_full=in_full)
            return result.run

    async def result(self, tree: str, role: Role) -> Result:
        """A result for the verdict. A tree that is being tested already is waited for."""
        async with self.runs.by_key[key := self._key(tree)]:
            known = await self._load(key) or self.runs.results.get(key)
            if known and known.disturbed and role == "baseline" and key not in self.runs.retried:
                known = None  # its failures would excuse the agent's
                self.runs.retried.add(key)
            result = self.runs.results[key] = known or await self._run(tree, role)
            if not known or (key, role) not in self._logged:
                self._logged.add((key, role))
                self._log_result(tree, role, result.run, cached=bool(known))
            return result

    async def confirmed(self, tree: str, role: Role, baseline: SuiteRun) -> Result:
        """The result after failures have had a second chance, new ones before old ones.

        They may be flaky, or too slow under the tracers, which a second run goes without. Some
        run alone first. Only if those pass does the whole suite run again.
        """
        first = await self.result(tree, role)
        old = {case.id for case in baseline.failures}
        new = [case.id for case in first.run.failures if case.id not in old]
        again = (new or [case.id for case in first.run.failures if not case.whole])[:_MOST_RERUN]
        unexplained = first.run.exit_code and first.run.counts is None and baseline.ok
        if first.flaky is not None or first.run.problem or not (again or unexplained):
            return first
        result = first.model_copy(update={"flaky": ()})
        alone = await self.part(tree, role, again, rerun=True) if again else SuiteRun()
        if {case.id for case in alone.failures}.isdisjoint(again):
            result = _with_flaky(first, await self.part(tree, role, (), rerun=True))
        self.runs.results[key := self._key(tree)] = result
        if (file := self.store.folder / _RESULTS / key).exists():
            await anyio.to_thread.run_sync(save_result, file, result)
        return result

    async def part(
        self, tree: str, role: Role, only: Collection[str], *, rerun: bool = False
    ) -> SuiteRun:
        """Run some tests, or more if the runner cannot pick, or all if none is named. Untraced."""
        start = SuiteStarted(
            role=role,
            tree=tree,
            command=self.suite.command,
            rerun=rerun or None,
            only=len(only) or None,
        )
        test = partial(run_suite, suite=self.suite, only=only)
        try:
            run = (await self.in_sandbox(start, test)).run
        except DshdError as error:
            run = SuiteRun(problem=str(error))
        self._log_result(tree, role, run, cached=False)
        return run

    async def _load(self, key: str) -> Result | None:
        return await anyio.to_thread.run_sync(load_result, self.store.folder / _RESULTS / key)

    async def _run(self, tree: str, role: Role, *, preview: Preview = None) -> Result:
        key, surroundings = self._key(tree), self._surroundings()

        async def test(sandbox: Sandbox) -> Result:
            env = await tracing.start(sandbox)
            tested = await run_suite(sandbox, self.suite, preview, env=env)
            return Result(**dict(tested), trace=await tracing.collect(sandbox, env))

        start = SuiteStarted(role=role, tree=tree, command=self.suite.command)
        try:
            result = await self.in_sandbox(start, test)
        except DshdError as error:
            return Result(run=SuiteRun(problem=str(error)))
        if not result.run.ok and self._surroundings() != surroundings:
            return result.model_copy(update={"disturbed": True})
        if not result.run.problem:
            await anyio.to_thread.run_sync(save_result, self.store.folder / _RESULTS / key, result)
        return result

    def _surroundings(self) -> tuple[int, bool]:
        return self._log.view(Progress).outages, self.shares_a_service

    def _key(self, tree: str) -> str:
        rules, tools = self._policy().hash, (probes(), tracing.version())
        facts = tree, self.suite, self._environment.key, rules, self._git, tools
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _log_result(
        self, tree: str, role: Role, run: SuiteRun, *, cached: bool, in_full: bool = False
    ) -> None:
        if not in_full:
            run = run.model_copy(update={"cases": tuple(run.failures[:_LOGGED_FAILURES])})
        command = self.suite.command
        self._log.append(
            SuiteFinished(role=role, tree=tree, command=command, cached=cached, run=run)
        )


def _with_flaky(first: Result, second: SuiteRun) -> Result:
    """The second run with its flaky tests named, or the first if that says more."""
    if second.problem or (first.run.counts and second.counts is None):
        return first.model_copy(update={"flaky": ()})
    passing = {case.id for case in second.cases if case.status == "passed"}
    flaky = [case.id for case in first.run.failures if case.id in passing]
    if not flaky and second.ok:
        flaky = ["the test command"]
    # A test that failed did not get to all its lines, and may have stopped the rest of the run.
    trace = first.trace.model_copy(update={"gaps": tracing.LANGUAGES}) if flaky else first.trace
    return first.model_copy(update={"run": second, "flaky": tuple(flaky), "trace": trace})
