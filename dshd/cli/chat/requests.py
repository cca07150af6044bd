"""The client blocks, and the screen must not."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import anyio

from dshd.client import Client
from dshd.client.typed import Item

T = TypeVar("T")


async def in_thread(request: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(request, abandon_on_cancel=True)


async def each_item(
    client: Client, stream: Callable[[Client], Iterator[Item]], see: Callable[[Item], None]
) -> None:
    """Read a stream to its end. Being cancelled hangs up on it."""
    line = Client(client.home, client.cwd, client.env)
    items = stream(line)
    try:
        while item := await in_thread(lambda: next(items, None)):
            see(item)
    finally:
        line.hang_up()
