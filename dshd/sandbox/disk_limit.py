"""Enforces a sandbox's disk limit, since most engines have no quota.

Measuring a container means walking its files. So this follows the disk's free space, which is
cheap, and measures only when enough has gone that the limit could have been passed. Its questions
also show that the worker still answers.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from dshd.config.limits import MIB
from dshd.sandbox.backend import BackendError
from dshd.sandbox.channel import Channel
from dshd.sandbox.replies import DiskReport, FileSize, WorkerReply
from dshd.wire.errors import DshdError

_PAUSE_SECONDS = 0.5
_WATCH_SECONDS = 10
_ANSWER_SECONDS = 15
_RESERVE = 512 * MIB  # free space on the back end's disk that no sandbox may take
_SLACK = 4 * MIB  # growth allowed over the limit, so that commands can still clean up


async def limit_disk(channel: Channel, limit: int, measure: Callable[[], Awaitable[int]]) -> None:
    """Runs until the channel closes. `measure` gives the bytes in the container's own files."""
    with suppress(DshdError):  # the sandbox is lost, and its calls say so
        size, report = None, await _watch(channel, 0, seconds=0)
        headroom = min(limit // 8, report.free - _RESERVE)  # an old container may be nearly full
        while True:
            await anyio.sleep(_PAUSE_SECONDS)
            report = await _watch(channel, max(headroom, 0), _WATCH_SECONDS)
            headroom -= report.taken
            if headroom >= 0 or not report.taken:
                continue
            with suppress(BackendError):  # try again at the next growth
                last, size = size, await measure() + await _unlinked(channel)
                headroom = min(limit - size, report.free - _RESERVE)
                if headroom < 0 and size > (last or 0) + _SLACK:
                    with channel.call({"op": "disk_full"}) as call:
                        await call.reply(WorkerReply)
                headroom = max(headroom, _SLACK)


async def _watch(channel: Channel, most: int, seconds: float) -> DiskReport:
    request = {"op": "disk", "bytes": most, "seconds": seconds}
    with channel.call(request, within=_ANSWER_SECONDS) as call:
        return await call.reply(DiskReport)


async def _unlinked(channel: Channel) -> int:
    with channel.call({"op": "unlinked"}, within=_ANSWER_SECONDS) as call:
        return (await call.reply(FileSize)).size
