"""The client blocks, and both SDKs run an event loop: these wait for it in threads."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

import anyio

from dshd.client import Client
from dshd.wire.errors import Conflict, NotFound
from dshd.wire.events.policy import Scope

P = ParamSpec("P")
T = TypeVar("T")


async def wait_for(request: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await anyio.to_thread.run_sync(partial(request, *args, **kwargs), abandon_on_cancel=True)


async def each(items: Iterator[T]) -> AsyncIterator[T]:
    while (item := await wait_for(lambda: next(items, None))) is not None:
        yield item


async def answer(client: Client, ask: str, scope: Scope | None, why: str | None = None) -> bool:
    """With no `scope`, the answer is no. Gives whether it was the first answer."""
    with suppress(Conflict, NotFound):
        await wait_for(client.answer, ask, approve=bool(scope), scope=scope or "once", why=why)
        return True
    return False
