"""A turn's isolated tests: the `run_tests` tool, `dshd test`, and the verdict on its work."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from dshd.agent.turn import Turn
from dshd.policy.actions import WORKSPACE
from dshd.tools.base import Arguments, CallContext, Tool
from dshd.wire.errors import UsageError
from dshd.wire.events.loop import Outcome, ToolOutput
from dshd.wire.events.verify import SuiteRun
from dshd.wire.notices import Notice
from dshd.workspace import Candidate
from dshd.workspace.state import State

if TYPE_CHECKING:  # dshd.verify is imported only once there are tests to run
    from dshd.verify.judge import Judgement
    from dshd.verify.tester import Tester

NO_COMMAND = (
    "This project has no test command.",
    "Set one with `dshd init`, or pass --test CMD.",
)


class Tests:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self.command = turn.terms.options.test or turn.terms.project.test

    @cached_property
    def _tester(self) -> "Tester":
        from dshd.verify.probing import Suite
        from dshd.verify.tester import Tester

        turn, terms = self._turn, self._turn.terms
        if not self.command:
            raise UsageError(*NO_COMMAND)
        # A flag's command is meant for the folder that it was typed in.
        cwd = turn.cwd if terms.options.test else WORKSPACE
        suite = Suite(self.command, cwd, terms.project.build, terms.project.test_timeout)
        store = turn.services.projects[turn.root].store
        return Tester(suite, turn.environment, store, turn.log, lambda: terms.rules.policy.hash)

    async def of_host(self, *, fresh: bool) -> None:
        def preview(text: str) -> None:
            self._turn.feed.publish(Notice(kind="output", text=text))

        tree = self._turn.log.view(State).base
        await self._tester.run(tree, preview, fresh=fresh, in_full=True)

    async def of_sandbox(self, preview: Callable[[str], None]) -> SuiteRun:
        """Of the files that could land, which leaves out what is ignored."""
        tester, workspace = self._tester, self._turn.workspace
        await workspace.snapshot(final=False)
        candidate = await workspace.merge((await workspace.pending()).paths)
        return await tester.run(candidate.chosen, preview)

    async def judge(self, candidate: Candidate) -> "Judgement":
        from dshd.verify.judge import judge

        turn = self._turn
        baseline = await turn.workspace.baseline(candidate)
        judgement = await judge(self._tester, baseline, candidate.merged, turn.terms.project)
        turn.log.append(judgement.event)
        return judgement


class NoArguments(Arguments):
    pass


class RunTests(Tool[NoArguments]):
    name = "run_tests"
    description = (
        "Run the project's test command on your files in a fresh container, as is done before "
        "they land, and get the failures. For a single test, use `bash`."
    )
    arguments = NoArguments
    parallel_safe = True

    def __init__(self, tests: Tests) -> None:
        self._tests = tests

    async def run(self, arguments: NoArguments, context: CallContext) -> ToolOutput:
        from dshd.verify.brief import describe_run

        async with context.until_stopped():
            run = await self._tests.of_sandbox(context.preview)
            outcome: Outcome = "error" if run.problem else "ok"
            return ToolOutput(outcome=outcome, content=describe_run(run), exit_code=run.exit_code)
        return ToolOutput(outcome="interrupted", content="The tests were stopped.")
