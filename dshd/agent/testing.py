"""A turn's isolated tests: the `run_tests` tool, `dshd test`, and the verdict on its work."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from dshd.agent.turn_config import TurnConfig
from dshd.environment import Environment
from dshd.policy.actions import WORKSPACE
from dshd.tools.base import Arguments, CallContext, Tool
from dshd.wire.errors import DshdError, UsageError
from dshd.wire.events.loop import Outcome, ToolOutput
from dshd.wire.events.verify import SuiteRun
from dshd.workspace import Candidate, Changes, Pending, Workspace
from dshd.workspace.state import State

if TYPE_CHECKING:  # dshd.verify is imported only once there are tests to run
    from dshd.verify.judge import Judgement
    from dshd.verify.tester import Tester

NO_COMMAND = (
    "This project has no test command.",
    "Set one with `dshd init`, or pass --test CMD.",
)


class Tests:
    def __init__(
        self,
        config: TurnConfig,
        cwd: str,
        workspace: Workspace,
        changes: Changes,
        environment: Environment,
        progress: Callable[[str], None],
        lead: "Tests | None",
    ) -> None:
        """An attempt shares its runs with the `lead`, and so with the other attempts."""
        self.command = config.test_command
        self.gives_verdict = bool(self.command or config.project.checks)
        self._progress = progress
        self._config = config
        self._cwd = cwd if config.options.test else WORKSPACE  # a flag is for where it was typed
        self._workspace = workspace
        self._changes = changes
        self._environment = environment
        self._lead = lead
        self._of_attempts: dict[tuple[str, str], Judgement] = {}  # by baseline and tree

    @cached_property
    def _tester(self) -> "Tester":
        from dshd.verify.probing import Suite
        from dshd.verify.tester import Runs, Tester

        config, project = self._config, self._config.project
        suite = Suite(
            self.command or "", self._cwd, project.build, project.test_timeout, project.report
        )
        store, log = self._changes.project.store, self._changes.log
        environment = self._environment
        if self._lead:  # each agent has an image of its own, which would need its own baseline
            environment = environment.with_image_of(self._lead._environment)
        return Tester(
            suite,
            environment,
            store,
            log,
            policy=lambda: config.rules.policy,
            git=self._workspace.git_key,
            runs=self._lead._tester.runs if self._lead else Runs(config.user.sandbox),
        )

    @property
    def _state(self) -> State:
        return self._changes.log.view(State)

    async def of_host(self, preview: Callable[[str], None], fresh: bool) -> None:
        self._need_command()
        await self._tester.run(self._state.base, preview, fresh=fresh, in_full=True)

    async def of_sandbox(self, preview: Callable[[str], None]) -> tuple[SuiteRun, SuiteRun]:
        """Test the agent's files that could land. If they fail, also give the baseline's result."""
        self._need_command()
        await self._workspace.snapshot(final=False)
        tree, baseline = await self._changes.for_tests(await self._changes.pending())
        run = await self._tester.run(tree, preview)
        if run.ok or run.problem or tree == baseline:
            return run, run
        return run, (await self._tester.result(baseline, "baseline")).run

    async def run_ahead(self) -> None:
        """Test the baseline while the agent works, since its verdict will need that."""
        if self.command and not self._tester.shares_a_service:
            nothing = Pending(self._state.base, self._state.base)
            await self._tester.result((await self._changes.for_tests(nothing))[1], "baseline")

    async def check_syntax(self, work: Pending) -> None:
        """With nothing else to run, a turn gives verdicts from when its code no longer parses."""
        if work.deltas and not self.gives_verdict:
            from dshd.verify.syntax import unparsable

            store = self._changes.project.store
            with suppress(DshdError):  # the work is then untested, as it is if it parses
                sandbox = await self._workspace.sandbox(self._environment, only_reads=True)
                faults = await unparsable(sandbox, store, work.deltas, use_project=False)
                self.gives_verdict = bool(faults)

    async def judge(self, candidate: Candidate) -> "Judgement":
        from dshd.verify.judge import Judge

        baseline, tree = await self._changes.baseline(candidate), candidate.merged
        if known := self._of_attempts.get((baseline, tree)):
            return known
        if self._tester.is_testing(tree):
            self._progress("Waiting for the tests…")
        judgement = await Judge(self._tester, baseline, tree, self._config.project).judge()
        if self._lead:
            self._lead._of_attempts[baseline, tree] = judgement
        return judgement

    def _need_command(self) -> None:
        if not self.command:
            raise UsageError(*NO_COMMAND)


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
    call_kind = "execute"

    def __init__(self, tests: Tests) -> None:
        self._tests = tests

    async def run(self, arguments: NoArguments, context: CallContext) -> ToolOutput:
        from dshd.verify.brief import describe_run

        async with context.until_stopped():
            run, before = await self._tests.of_sandbox(context.preview)
            outcome: Outcome = "error" if run.problem else "ok"
            content = describe_run(run, before)
            return ToolOutput(outcome=outcome, content=content, exit_code=run.exit_code)
        return ToolOutput(outcome="interrupted", content="The tests were stopped.")
