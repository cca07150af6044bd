"""Where a turn's sandboxes come from, both for its session and for its test runs."""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Self

import anyio
from anyio.abc import TaskGroup

from dshd.environment.builder import ImageBuilder, ProjectImage, TestImageBuilder
from dshd.environment.project import (
    EnvironmentSpec,
    ProjectFiles,
    SetupFailed,
    changed_inputs,
    digest,
    only_adds_lines,
    setup_inputs,
    tree_to_set_up,
)
from dshd.environment.setup import SetupRunner, start_services
from dshd.environment.spares import Spares
from dshd.sandbox import Backend, Sandbox
from dshd.wire.errors import DshdError
from dshd.workspace import UnusedSandbox
from dshd.workspace.errors import in_thread
from dshd.workspace.portable.index import count_files

MANY_FILES = 2000  # with this many, copying a tree takes long enough to be worth an image

_SESSION_LABEL = "dshd.session"


class Environment:
    """Provides sandboxes with a project's image and services. It is a session's `SandboxSource`."""

    def __init__(
        self, builder: ImageBuilder, built: ProjectImage | None, spares: Spares, most_spares: int
    ) -> None:
        """`built` is None unless the project has a `setup`."""
        self.image = builder.tag if built or builder.spec.config.env else builder.spec.base
        self._builder, self._built = builder, built
        self._spares, self._most_spares = spares, most_spares
        self._spec, self._files, self._runner = builder.spec, builder.files, builder.runner
        self._tasks, self._root = builder.tasks, builder.files.project.host.root
        self._image_id = built.id if built else self._spec.base
        contents = (
            self._image_id,
            self._spec.hiding,
            self._spec.config.include,
            list(self._spec.config.env.items()),
            self._spec.time_zone,
        )
        self._spare_kind = (builder.backend, self._spec.limits, contents)
        self._sharing: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._unshareable: set[str] = set()  # trees on which `setup` has failed in this turn

    @classmethod
    async def open(
        cls,
        spec: EnvironmentSpec,
        files: ProjectFiles,
        tree: str,
        *,
        runner: SetupRunner,
        backend: Backend,
        tasks: TaskGroup,
        spares: Spares,
        most_spares: int,
    ) -> Self:
        """Find or build the image that `setup` calls for, from `tree`, which is the user's own."""
        inputs = await in_thread(setup_inputs, files.project.store, tree, spec.config.setup)
        builder = ImageBuilder(spec, files, runner, backend, tasks, tree, inputs)
        return cls(
            builder, await builder.ensure() if spec.config.setup else None, spares, most_spares
        )

    def with_image_of(self, other: "Environment") -> "Environment":
        """This turn's log and network, and the image of another turn with the same settings."""
        builder = replace(self._builder, spec=replace(self._spec, base=other._spec.base))
        return Environment(builder, other._built, self._spares, self._most_spares)

    @property
    def key(self) -> str:
        """A hash that changes whenever a command could give another result on the same tree."""
        services = [(name, each.model_dump()) for name, each in self._spec.config.services.items()]
        limits, secrets = self._spec.limits.model_dump(), self._spec.keyring.facts
        env = list(self._spec.config.env.items())
        return digest(self._image_id, env, services, limits, self._spec.time_zone, *secrets)

    @property
    def has_secrets(self) -> bool:
        """Whether its sandboxes can act with a token of the user's."""
        return bool(self._spec.keyring.usable)

    @asynccontextmanager
    async def test_sandbox(self, tree: str) -> AsyncIterator[Sandbox]:
        """A fresh sandbox that holds exactly `tree`, or `SetupFailed`.

        It has the dependencies that the tree's manifests name, the project's `env` and `services`,
        and the turn's network.
        """
        image = await self._image_for_tests(tree)
        if image is self._built:
            # A spare first reads all of an image's files, which only a session gains from.
            passes = self._is_large and self._spares.is_half_made(self._root)
            spare = None if passes and await self._usual_image() else await self._take_spare()
            unused = spare or await self._start({})
        else:
            unused = await self._builder.start(image, {})
        sandbox = unused.sandbox
        try:
            transfer = self._files.transfer(sandbox)
            await transfer.fill(tree, tree, unused.preloaded, for_session=False)
            if unused.preloaded is None and self._is_large:  # or the next run would wait as long
                self._keep_spare()
            await self._runner.admit(sandbox)
            outdated = image and tree != image.preloaded.tree and image.built_code
            if outdated and not self._spec.config.build:
                why = f"it builds {outdated}, and the config has no `build`"
                await self._builder.set_up_for_tests(sandbox, tree, why)
                await transfer.reset(tree)
            await start_services(sandbox, self._spec.config.services)
            yield sandbox
        finally:
            self._tasks.start_soon(unused.discard)

    async def create(self, session: str) -> UnusedSandbox:
        return await self._take_spare() or await self._start({_SESSION_LABEL: session})

    async def equip(self, sandbox: Sandbox) -> str | None:
        if services := self._spec.config.services:
            await self._runner.admit(sandbox)
            try:
                await start_services(sandbox, services)
            except SetupFailed as failure:  # the agent may be the cause, and can look into it
                self._runner.progress(str(failure))
                return failure.cause
        return None

    def keep_ready(self) -> None:
        """In the background, make what the project's next session will start from."""
        self._keep_spare()
        if not self._built and self._is_large:
            self._tasks.start_soon(self._build_in_background)

    @property
    def _is_large(self) -> bool:
        return count_files(self._files.project.store.git) >= MANY_FILES

    @property
    def _of_files(self) -> ImageBuilder:
        """With no `setup`, an image has only the user's files, to spare copying them."""
        return replace(self._builder, tree=self._files.host_tree)

    async def _usual_image(self) -> ProjectImage | None:
        return self._built or (await self._of_files.find() if self._is_large else None)

    async def _start(self, labels: dict[str, str]) -> UnusedSandbox:
        return await self._builder.start(await self._usual_image(), labels)

    def _keep_spare(self) -> None:
        tree = self._files.host_tree

        async def make() -> UnusedSandbox:
            unused = await self._start({})
            try:
                transfer = self._files.transfer(unused.sandbox)
                return replace(unused, preloaded=await transfer.fill(tree, tree, unused.preloaded))
            except BaseException:
                await unused.discard()
                raise

        self._spares.keep(self._tasks, self._root, self._spare_kind, make, self._most_spares)

    async def _take_spare(self) -> UnusedSandbox | None:
        if not (unused := await self._spares.take(self._root, self._spare_kind)):
            return None
        assert unused.preloaded
        suits = False
        try:
            tree, setup = self._files.host_tree, self._spec.config.setup
            suits = await self._files.can_start_from(unused.preloaded, tree, setup)
        finally:
            if not suits:
                self._tasks.start_soon(unused.discard)
        return unused if suits else None

    async def _image_for_tests(self, tree: str) -> ProjectImage | None:
        """The project image, or one for `tree`'s manifests if they are not the user's."""
        own, store, setup = self._built, self._files.project.store, self._spec.config.setup
        before, inputs = self._builder.inputs, await in_thread(setup_inputs, store, tree, setup)
        if not (own and (changed := changed_inputs(before, inputs))):
            return own
        # Installers add what a manifest names, but few take out what it no longer does.
        parent = own if await in_thread(only_adds_lines, store, before, inputs) else None
        why = f"{', '.join(changed[:5])} changed"

        async def set_up(files: str) -> ProjectImage:
            parts = (self._spec, self._files, self._runner, self._builder.backend, self._tasks)
            return await TestImageBuilder(*parts, files, inputs, parent, why).ensure()

        shared = await in_thread(tree_to_set_up, store, own.preloaded.tree, tree, setup)
        if shared != tree:
            async with self._sharing[shared]:
                try:
                    if shared not in self._unshareable:
                        return await set_up(shared)
                except SetupFailed:  # the manifests may need the rest of the change
                    self._unshareable.add(shared)
        return await set_up(tree)

    async def _build_in_background(self) -> None:
        try:
            await self._of_files.ensure()
        except DshdError:
            pass  # the image would only have saved time
        except Exception:
            logging.exception("A project image could not be built.")
