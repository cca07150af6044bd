"""Where one turn's sandboxes come from."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.abc import TaskGroup

from dshd.sandbox import Sandbox
from dshd.workspace import Containers, Workspace


class Environment:
    def __init__(self, containers: Containers, workspace: Workspace, tasks: TaskGroup) -> None:
        self._containers = containers
        self._workspace = workspace
        self._tasks = tasks

    @property
    def key(self) -> str:
        """It changes whenever the same command on the same tree could give another result."""
        return self._containers.image

    @asynccontextmanager
    async def test_sandbox(self, tree: str) -> AsyncIterator[Sandbox]:
        """A fresh sandbox that holds exactly `tree`, or `SetupFailed`.

        It has the dependencies that the tree's manifests name, the project's `env` and `services`,
        and the network door.
        """
        sandbox = (await self._containers.create(self._tasks, "")).sandbox
        try:
            await self._workspace.transfer(sandbox).fill(tree, tree, None)
            yield sandbox
        finally:
            self._tasks.start_soon(sandbox.remove)
