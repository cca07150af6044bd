"""The daemon's long-lived task group. A bug in one session's task must not end the others."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any, Self

import anyio
from anyio.abc import TaskGroup

_logger = logging.getLogger(__name__)


class Background(TaskGroup):
    """Logs what a task raises, where any other task group would cancel the rest."""

    def __init__(self) -> None:
        self._group = anyio.create_task_group()
        self.cancel_scope = self._group.cancel_scope

    async def __aenter__(self) -> Self:
        await self._group.__aenter__()
        return self

    async def __aexit__(self, *failure: Any) -> bool:
        return await self._group.__aexit__(*failure)

    def create_task(self, coro: Coroutine[Any, Any, Any], **details: Any) -> Any:
        return self._group.create_task(_contained(coro), **details)

    async def start(self, func: Callable[..., Any], *args: object, **details: Any) -> Any:
        return await self._group.start(
            lambda **status: _contained(func(*args, **status)), **details
        )


async def _contained(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except Exception:
        _logger.exception("A background task failed")
