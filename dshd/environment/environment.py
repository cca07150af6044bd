"""Where one turn's sandboxes come from: its session's, and those of its test runs."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.abc import TaskGroup

from dshd.environment.builder import Builder, can_start_from
from dshd.environment.errors import SetupFailed
from dshd.environment.images import ProjectImage
from dshd.environment.inputs import setup_inputs
from dshd.environment.plan import Plan, digest
from dshd.environment.secrets import Secrets
from dshd.environment.services import start_services
from dshd.environment.setup import run_setup
from dshd.environment.spares import Spares
from dshd.sandbox import Sandbox
from dshd.wire.errors import DshdError
from dshd.wire.events.environment import SetupStarted
from dshd.workspace import Containers, Fresh
from dshd.workspace.containers import SESSION_LABEL
from dshd.workspace.errors import in_thread
from dshd.workspace.portable.git import joined
from dshd.workspace.portable.index import count_files
from dshd.workspace.state import State

MANY_FILES = 2000  # from here on, copying a tree takes long enough to be worth an image


class Environment(Containers):
    def __init__(self, plan: Plan, spares: Spares, most_spares: int) -> None:
        super().__init__(plan.engine, plan.base, plan.limits)
        self._plan = plan
        self._spares = spares
        self._most_spares = most_spares
        self._root = plan.project.host.root
        self._builder: Builder | None = None
        self._built: ProjectImage | None = None  # if the project cannot do without one

    async def prepare(self) -> None:
        """Once the turn's files are in: find or build the image that the config calls for."""
        plan = self._plan
        needed = plan.config.setup or plan.config.env
        tree = await plan.workspace.own_tree() if needed else plan.log.view(State).base
        builder = await Builder.of(plan, tree)
        if needed:
            self._built = await builder.ensure()
            self.image = builder.tag
        self._builder = builder

    @property
    def key(self) -> str:
        """It changes whenever the same command on the same tree could give another result."""
        services = [(name, each.model_dump()) for name, each in self._plan.config.services.items()]
        return digest(self._origin, services, self.limits.model_dump())

    @asynccontextmanager
    async def test_sandbox(self, tree: str) -> AsyncIterator[Sandbox]:
        """A fresh sandbox that holds exactly `tree`, or `SetupFailed`.

        It has the dependencies that the tree's manifests name, the project's `env` and `services`,
        and the network door.
        """
        plan = self._plan
        fresh = await self._take_spare() or await self._start(plan.labels)
        sandbox = fresh.sandbox
        try:
            await plan.workspace.transfer(sandbox).fill(tree, tree, fresh.stock, for_session=False)
            await plan.connect(sandbox)
            await self._set_up_again(sandbox, tree)
            await start_services(sandbox, plan.config.services)
            yield sandbox
        finally:
            plan.tasks.start_soon(fresh.discard)

    async def create(self, tasks: TaskGroup, session: str) -> Fresh:
        if fresh := await self._take_spare():
            return fresh
        fresh = await self._start({**self._plan.labels, SESSION_LABEL: session})
        if fresh.stock is None and self._is_large:
            self._keep_spare()  # side by side with this first copy, or the next session would wait
        return fresh

    async def equip(self, sandbox: Sandbox) -> str | None:
        if services := self._plan.config.services:
            await self._plan.connect(sandbox)
            try:
                await start_services(sandbox, services)
            except SetupFailed as failure:  # the agent may be the cause, and can look into it
                self._plan.progress(str(failure))
                return failure.cause
        return None

    def keep_ready(self) -> None:
        """In the background, make what the project's next session will start from."""
        if self._builder:
            self._keep_spare()
            if not self._built and self._is_large:
                self._plan.tasks.start_soon(_build_quietly, self._builder)

    @property
    def _origin(self) -> str:
        return self._built.id if self._built else self._plan.base

    @property
    def _kind(self) -> tuple[object, ...]:
        plan = self._plan
        return plan.engine, self._origin, plan.limits, plan.hiding, plan.config.include

    @property
    def _is_large(self) -> bool:
        return count_files(self._plan.project.store.git) >= MANY_FILES

    async def _start(self, labels: dict[str, str]) -> Fresh:
        plan, image = self._plan, self._built
        assert self._builder, "`prepare` comes first"
        if not image and self._is_large:
            image = await self._builder.find()
        source = image.id if image else plan.base
        sandbox = await Sandbox.create(plan.engine, plan.tasks, source, plan.limits, labels)
        return Fresh(sandbox, image.stock if image else None)

    def _keep_spare(self) -> None:
        plan = self._plan
        tree = plan.log.view(State).base

        async def make() -> Fresh:
            fresh = await self._start(plan.labels)
            try:
                stock = await plan.workspace.transfer(fresh.sandbox).fill(tree, tree, fresh.stock)
            except BaseException:
                await fresh.discard()
                raise
            return Fresh(fresh.sandbox, stock)

        self._spares.keep(plan.tasks, self._root, self._kind, make, self._most_spares)

    async def _take_spare(self) -> Fresh | None:
        if not (fresh := await self._spares.take(self._root, self._kind)):
            return None
        assert fresh.stock
        suits = False
        try:
            tree = self._plan.log.view(State).base
            suits = await can_start_from(self._plan, fresh.stock.tree, tree)
        finally:
            if not suits:
                self._plan.tasks.start_soon(fresh.discard)
        return fresh if suits else None

    async def _set_up_again(self, sandbox: Sandbox, tree: str) -> None:
        """For this run alone, and without `setup_env`: the tree may be the agent's."""
        plan, command, image = self._plan, self._plan.config.setup, self._built
        if not (command and image and self._builder) or tree == image.stock.tree:
            return
        before = self._builder.inputs
        now = await in_thread(setup_inputs, plan.project.store, tree, command)
        if changed := sorted({path for path, _ in before.items() ^ now.items()}):
            why = f"{', '.join(changed[:5])} changed"
        elif image.built_code and not plan.config.build:
            why = f"it builds {image.built_code}, and the config has no `build`"
        else:
            return
        plan.progress(f"Running `setup` again for these tests, because {why}.")
        cure = f"It ran again for these tests, without `setup_env`, because {why}."
        # uv builds a project again only if its manifest looks newer than the last build.
        await sandbox.communicate(["xargs", "-0r", "touch", "-c", "--"], joined(now))
        start = SetupStarted(command=command, tree=tree, purpose="tests")
        await run_setup(sandbox, plan.log, start, {}, Secrets({}), plan.progress, cure)
        await plan.workspace.transfer(sandbox).settle(tree)


async def _build_quietly(builder: Builder) -> None:
    try:
        await builder.ensure()
    except DshdError:
        pass  # it only saves time
    except Exception:
        logging.exception("A project image could not be built.")
