"""A small mutation test of a change: which of its lines can be altered with no test failing?"""

import os
from collections.abc import Collection, Sequence

import anyio

from dshd.verify.comparison import Comparison
from dshd.verify.evidence.changes import with_file
from dshd.verify.evidence.edits import Variant
from dshd.verify.tester import Tester
from dshd.wire.events.evidence import Mutations, Unchecked
from dshd.wire.events.verify import SuiteRun
from dshd.workspace.browser import Contents
from dshd.workspace.errors import in_thread

_SHARE_OF_A_RUN = 0.25
_PATIENCE = 12.5  # seconds for a run and its variants together, however quick the suite
_MOST_SECONDS = 60


class MutationTest:
    """Tries variants of `contents`, whose own run is `final`, on the change's `tests`."""

    def __init__(
        self, tester: Tester, contents: Contents, final: SuiteRun, tests: Collection[str]
    ) -> None:
        self._tester, self._contents = tester, contents
        self._final, self._tests = final, set(tests)
        self._cores = anyio.CapacityLimiter(os.cpu_count() or 1)
        self._planned = 0
        self._results: dict[Variant, Unchecked | None] = {}  # None for one that was noticed

    async def run(self, variants: Sequence[Variant]) -> None:
        """Try as many as time allows. A variant may also never end."""
        self._planned = len(variants)
        run = self._final.seconds
        seconds = min(max(_SHARE_OF_A_RUN * run, _PATIENCE - run), _MOST_SECONDS)
        with anyio.move_on_after(seconds) as limit:
            async with anyio.create_task_group() as tasks:
                for variant in variants:
                    tasks.start_soon(self._try, variant, limit.deadline)

    @property
    def result(self) -> Mutations:
        missed = sorted(filter(None, self._results.values()), key=lambda m: (m.all_tests, m.how))
        by_line = {(each.path, each.line): each for each in missed}
        return Mutations(
            planned=self._planned,
            tried=len(self._results),
            unchecked=tuple(by_line[place] for place in sorted(by_line)),
        )

    async def _try(self, variant: Variant, deadline: float) -> None:
        """The change's tests notice most variants. One that they miss gets the whole suite."""
        async with self._cores:
            tester, path = self._tester, variant.source.path
            tree = await in_thread(with_file, tester.store, self._contents, path, variant.code)
            missed = self._note(variant, await tester.part(tree, "varied", self._tests))
            has_time = anyio.current_time() + self._final.seconds < deadline
            if missed and not missed.all_tests and has_time:
                self._note(variant, (await tester.result(tree, "varied")).run)

    def _note(self, variant: Variant, run: SuiteRun) -> Unchecked | None:
        if run.problem:
            return None
        effect, missed = Comparison(self._final, run), None
        if not effect.broken and self._tests.isdisjoint(left_out := effect.lost["passed"]):
            path, line, how = variant.source.path, variant.line, variant.how
            missed = Unchecked(path=path, line=line, how=how, all_tests=not left_out)
        self._results[variant] = missed
        return missed
