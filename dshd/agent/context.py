"""All that a turn works with. `open_context` builds it whole, and nothing changes it afterwards."""

import posixpath
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path

from dshd.agent.budget import TurnBudget
from dshd.agent.cancellation import Cancellation
from dshd.agent.extensions.hooks import HookRunner
from dshd.agent.feed import Feed
from dshd.agent.services import Services
from dshd.agent.testing import Tests
from dshd.agent.turn_config import TurnConfig
from dshd.approvals.gate import Gate
from dshd.approvals.shared import SharedAnswers
from dshd.egress import Connector, EgressProxy
from dshd.environment import Environment, EnvironmentSpec, ProjectFiles, SetupRunner
from dshd.environment.secrets import setup_values
from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.log.summary import Summary
from dshd.policy import Policy
from dshd.policy.actions import WORKSPACE
from dshd.sandbox import Sandbox
from dshd.sandbox.host_settings import time_zone
from dshd.sandbox.limits import LimitGuard
from dshd.wire.api import Notice
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import StepEnd, StepStart
from dshd.wire.events.policy import PolicyError, PolicyLoaded
from dshd.wire.events.session import InboxQueued
from dshd.workspace import Changes, Containers, SessionSandbox, Workspace, destination
from dshd.workspace.trees import parents

Admit = Callable[[Sandbox], Awaitable[None]]  # readies a sandbox for the turn's commands


@dataclass(frozen=True)
class TurnBasis:
    """What every turn has, even one that needs none of the project's files."""

    services: Services
    log: SessionLog
    feed: Feed
    config: TurnConfig
    cancellation: Cancellation
    budget: TurnBudget
    session_sandbox: SessionSandbox
    lead: "TurnContext | None"  # for an attempt, the turn that it is made for

    @cached_property
    def number(self) -> int:
        return self.log.view(Progress).turn

    @cached_property
    def hooks(self) -> HookRunner:
        return HookRunner(self.config.plugins, self.log)

    @property
    def step(self) -> int:
        """The latest step's number, or 0."""
        return self.log.view(Progress).step

    @contextmanager
    def open_step(self, *, aside: bool = False) -> Iterator[int]:
        step = self.step + 1
        self.log.append(StepStart(turn=self.number, step=step, aside=aside or None))
        try:
            yield step
        finally:
            self.log.append(StepEnd(turn=self.number, step=step))

    def show_progress(self, line: str) -> None:
        self.feed.publish(Notice(kind="progress", text=line))


@dataclass(frozen=True)
class TurnContext(TurnBasis):
    """A turn whose files have come in. A subtask has its parent's, but for the log and the gate."""

    cwd: str  # where commands start, in the sandbox
    gate: Gate
    workspace: Workspace
    changes: Changes
    environment: Environment
    tests: Tests
    proxy: EgressProxy
    admit: Admit

    async def sandbox(self) -> Sandbox:
        """The session's sandbox, ready for commands."""
        sandbox = await self.workspace.sandbox(self.environment)
        await self.admit(sandbox)
        return sandbox


def tell_model(log: SessionLog, text: str) -> None:
    """Queue a notice for the next step, in whichever turn that is."""
    log.append(InboxQueued(lane="inject", text=text, origin="dshd"))


async def open_context(basis: TurnBasis, stack: AsyncExitStack) -> TurnContext:
    """Bring the user's files in, and start on a sandbox. `stack` is left when the turn ends."""
    services, log, config = basis.services, basis.log, basis.config
    start, tell = log.view(Summary).start, partial(tell_model, log)
    project = services.projects[Path(start.project)]
    changes = await destination(Changes(project, log, config.scope, tell), config.options.branch)
    cwd = _nearest_folder(project.host.root, start.subfolder)
    if lead := basis.lead:
        gate = lead.gate.for_attempt(log, config.rules)
    else:
        shared = SharedAnswers() if config.options.attempts > 1 else None
        gate = Gate([log], config.rules, services.approvals, config.approval_timeout, shared)
    proxy, admit = _open_network(basis, gate, cwd, stack)

    backend = services.backends.named_by(config.env)
    additions = config.project.packages, config.project.tools, config.agent
    image = await backend.images.ensure(config.image, config.env, basis.show_progress, *additions)
    containers = Containers(services.backends, config.env)
    workspace = Workspace(project, log, config.scope, tell, basis.session_sandbox, containers)
    if lead:
        await workspace.bring_in_like(lead.workspace)
    elif news := await workspace.start_bringing_in(basis.number, changes.source, stack):
        tell(news)
    if workspace.is_arriving:
        basis.show_progress("Copying the project's files. Only its first session takes this long.")
    if config.project.setup:  # no model is paid until that is known to work
        await workspace.wait_for_files()
    baseline = await changes.update_baseline()

    spec = EnvironmentSpec(
        config=config.keyring.fill_in(config.project),
        base=image,
        limits=config.user.sandbox,
        hiding=config.rules.policy.hiding_key,
        setup_env=setup_values(config.user.setup_env, config.env, config.keyring),
        time_zone=time_zone(config.env),
        keyring=config.keyring,
    )
    environment = await Environment.open(
        spec,
        ProjectFiles(project, log, workspace.transfer, project.guard(config.scope)),
        baseline,
        runner=SetupRunner(log, services.store, admit, basis.show_progress),
        backend=backend,
        tasks=services.tasks,
        spares=services.spares,
        most_spares=config.user.spare_sandboxes,
    )
    if not start.tests_only and config.options.attempts == 1:
        await workspace.warm_up(environment)
    return TurnContext(
        **{field.name: getattr(basis, field.name) for field in fields(basis)},
        cwd=cwd,
        gate=gate,
        workspace=workspace,
        changes=changes,
        environment=environment,
        tests=Tests(
            config,
            cwd,
            workspace,
            changes,
            environment,
            basis.show_progress,
            lead.tests if lead else None,
        ),
        proxy=proxy,
        admit=admit,
    )


def _nearest_folder(root: Path, subfolder: str) -> str:
    """The session's folder in the sandbox, or the nearest above it that the user still has."""
    there = (folder for folder in (subfolder, *parents(subfolder)) if (root / folder).is_dir())
    return posixpath.normpath(posixpath.join(WORKSPACE, next(there, "")))


def _open_network(
    basis: TurnBasis, gate: Gate, cwd: str, stack: AsyncExitStack
) -> tuple[EgressProxy, Admit]:
    """Start the turn's proxy, which follows the policy's files for as long as the turn runs."""
    services, config = basis.services, basis.config
    connector = Connector(gate, config.env, services.tasks, basis.cancellation.interruptible)
    proxy = EgressProxy(connector, services.tasks, config.project.env, config.keyring)
    stack.push_async_callback(proxy.aclose)
    limits = LimitGuard(config.user.sandbox, basis.log.append)
    entered: set[Sandbox] = set()

    def on_policy(change: Policy | DshdError) -> None:
        if isinstance(change, DshdError):
            basis.log.append(PolicyError(message=str(change)))
        else:
            hiding = change.hiding if change.hiding.rulebooks else None
            basis.log.append(
                PolicyLoaded(policy=change.hash, warnings=change.warnings, hiding=hiding)
            )
            proxy.follow_policy()

    async def admit(sandbox: Sandbox) -> None:
        limits.check(sandbox.unenforced)
        await proxy.attach(sandbox)
        if cwd != WORKSPACE and sandbox not in entered:  # an empty folder is in no snapshot
            await sandbox.run(["mkdir", "-p", cwd])
            entered.add(sandbox)

    stack.enter_context(config.rules.following(services.watcher, services.tasks, on_policy))
    return proxy, admit
