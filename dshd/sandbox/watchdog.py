"""Keeps a sandbox within its disk limit, since most engines have no quota.

Measuring a container means walking its files. So the watchdog follows the free space of the disk,
which is cheap, and measures only when enough has gone that the limit could have been passed. Its
questions also show that the worker still answers.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from dshd.config.limits import MIB
from dshd.sandbox.channel import Channel
from dshd.sandbox.engine import Engine
from dshd.sandbox.errors import EngineError
from dshd.sandbox.replies import Disk, Reply
from dshd.wire.errors import DshdError

if TYPE_CHECKING:
    from docker import APIClient

_INTERVAL = 0.5
_RESERVE = 512 * MIB  # of the engine's disk, which no sandbox may eat into
_SLACK = 4 * MIB  # growth allowed over the limit, so that commands can still clean up


async def watch(engine: Engine, container_id: str, channel: Channel, limit: int) -> None:
    async def ask(unlinked: bool) -> Disk:
        with channel.call({"op": "disk", "unlinked": unlinked}, within=15) as call:
            return await call.reply(Disk)

    def measure(api: "APIClient") -> int:
        found = api.containers(all=True, size=True, filters={"id": container_id})
        return sum(entry.get("SizeRw", 0) for entry in found)

    with suppress(DshdError):  # the sandbox is lost, and its calls say so
        free = (await ask(unlinked=False)).free
        size = None
        room = min(limit // 8, free - _RESERVE)  # an old container may be nearly full already
        while True:
            await anyio.sleep(_INTERVAL)
            before, free = free, (await ask(unlinked=False)).free
            room -= max(before - free, 0)
            if room >= 0 or free >= before:
                continue
            with suppress(EngineError):  # try again at the next growth
                last, size = size, await engine.call(measure, abandon=True)
                size += (await ask(unlinked=True)).unlinked
                room = min(limit - size, free - _RESERVE)
                if room < 0 and size > (last or 0) + _SLACK:
                    with channel.call({"op": "disk_full"}) as call:
                        await call.reply(Reply)
                room = max(room, _SLACK)
