"""A sandbox's life: its container is started on a back end, watched, stopped and removed."""

from collections.abc import Mapping
from functools import partial
from typing import Self

import anyio
from anyio.abc import TaskGroup

from dshd.config.limits import Limits
from dshd.sandbox.backend import Backend, BackendError, Progress, quietly
from dshd.sandbox.channel import Channel
from dshd.sandbox.client import WorkerClient
from dshd.sandbox.disk_limit import limit_disk
from dshd.sandbox.limits import unenforced
from dshd.sandbox.programs import worker_program
from dshd.sandbox.refusals import Refusals


class Sandbox(WorkerClient):
    """A running container. `endpoint` and `id` are enough to find it again."""

    def __init__(self, backend: Backend, container: str, channel: Channel, limits: Limits) -> None:
        super().__init__(channel)
        self.endpoint = backend.endpoint
        self.durable = backend.durable
        self.id = container
        self.limits = limits
        self.unenforced: list[str] = []  # the names of the limits that do not really apply
        self.refusals = Refusals()
        self._backend = backend
        self._stopped = anyio.Event()
        self._needs_stop = True

    @classmethod
    async def create(
        cls,
        backend: Backend,
        tasks: TaskGroup,
        image: str,
        limits: Limits,
        labels: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        progress: Progress = quietly,
    ) -> Self:
        """Start a new container. It stops when `tasks` is cancelled, if not before."""
        container = await backend.create(image, limits, labels or {}, env or {}, progress)
        try:
            return await cls._start(backend, tasks, container, limits)
        except BaseException:
            await backend.remove(container)
            raise

    @classmethod
    async def restart(cls, backend: Backend, tasks: TaskGroup, container: str) -> Self:
        """Start an old container again, with its files and limits, or raise `ContainerGone`."""
        limits = await backend.limits(container)
        await backend.stop(container)
        return await cls._start(backend, tasks, container, limits)

    async def close(self) -> None:
        """Stop the container and all that runs in it. Its files stay."""
        self._channel.close("it was closed")
        with anyio.CancelScope(shield=True):
            await self._stopped.wait()

    async def remove(self) -> None:
        """Stop the container, and delete it with its files."""
        self._needs_stop = self.durable  # should the removal fail, any other ends by itself
        await self.close()
        await self._backend.remove(self.id)

    @classmethod
    async def _start(
        cls, backend: Backend, tasks: TaskGroup, container: str, limits: Limits
    ) -> Self:
        channel = Channel(await backend.start(container))
        sandbox = cls(backend, container, channel, limits)
        tasks.start_soon(sandbox._serve)
        try:
            sandbox.unenforced = unenforced(limits, await channel.greet(worker_program()))
        except BaseException:
            await sandbox.close()
            raise
        return sandbox

    async def _serve(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                measure = partial(self._backend.disk_used, self.id)
                tasks.start_soon(limit_disk, self._channel, self.limits.disk, measure)
                await self._channel.serve()
                tasks.cancel_scope.cancel()
        finally:
            try:
                if self._needs_stop:  # a stuck worker would not exit by itself
                    await self._backend.stop(self.id)
            except BackendError:
                pass  # a restart stops it first
            finally:
                self._stopped.set()
