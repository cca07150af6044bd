"""Where a session's containers come from."""

from dataclasses import dataclass

from anyio.abc import TaskGroup

from dshd.sandbox import Engine, Limits, Sandbox

SESSION_LABEL = "dshd.session"


@dataclass(frozen=True)
class Containers:
    engine: Engine
    image: str
    limits: Limits

    async def create(self, tasks: TaskGroup, session: str) -> Sandbox:
        labels = {SESSION_LABEL: session}
        return await Sandbox.create(self.engine, tasks, self.image, self.limits, labels)

    async def restart(self, tasks: TaskGroup, container: str) -> Sandbox:
        return await Sandbox.restart(self.engine, tasks, container)

    async def remove(self, container: str) -> None:
        await self.engine.remove(container)
