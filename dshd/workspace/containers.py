"""Where a session's containers come from."""

from contextlib import suppress
from dataclasses import dataclass

from anyio.abc import TaskGroup

from dshd.sandbox import Engine, EngineError, Limits, Sandbox
from dshd.workspace.transfer import Stock

SESSION_LABEL = "dshd.session"


@dataclass(frozen=True)
class Fresh:
    """A container in which no session has run anything."""

    sandbox: Sandbox
    stock: Stock | None = None

    async def discard(self) -> None:
        with suppress(EngineError):  # `dshd gc` will find it
            await self.sandbox.remove()


class Containers:
    """Empty ones, of one image. A project's environment knows quicker ways."""

    def __init__(self, engine: Engine, image: str, limits: Limits) -> None:
        self.engine = engine
        self.image = image
        self.limits = limits

    async def create(self, tasks: TaskGroup, session: str) -> Fresh:
        labels = {SESSION_LABEL: session}
        return Fresh(await Sandbox.create(self.engine, tasks, self.image, self.limits, labels))

    async def restart(self, tasks: TaskGroup, container: str) -> Sandbox:
        return await Sandbox.restart(self.engine, tasks, container)

    async def equip(self, sandbox: Sandbox) -> str | None:
        """Start what tools need in a container that has just started, and say what went wrong."""
        return None

    async def remove(self, container: str) -> None:
        await self.engine.remove(container)
