"""A policy that follows its files. A broken edit leaves the last good one in force."""

from collections.abc import Callable
from pathlib import Path

import anyio

from dshd.policy.engine import Policy
from dshd.wire.errors import DshdError

_POLL_SECONDS = 0.5
_SETTLE_SECONDS = 0.05  # a file in mid-save may be empty or absent, which would read as no rules

Stamp = tuple[int, int, int] | None


class LivePolicy:
    def __init__(self, load: Callable[[], Policy]) -> None:
        self.on_change: Callable[[Policy | DshdError], None] = lambda change: None
        self.policy = load()
        self._load = load
        self._loaded = self._stamps()
        self.policy = load()  # the first told which files to stamp, and may be older than that
        self._reloading = anyio.Lock(fast_acquire=True)

    async def current(self) -> Policy:
        """Looks at the files itself, so that no decision waits for `watch`."""
        async with self._reloading:
            stamps = self._stamps()
            while stamps != self._loaded:
                await anyio.sleep(_SETTLE_SECONDS)
                stamps, earlier = self._stamps(), stamps
                if stamps == earlier:
                    await self._reload()
                    self._loaded = stamps
        return self.policy

    async def watch(self) -> None:
        """Until cancelled, take up each edit promptly, so that its author hears of a mistake.

        It polls. A file watcher would cost each turn a thread, and wake at every commit of a log
        that shares the policy's folder.
        """
        while True:
            await anyio.sleep(_POLL_SECONDS)
            await self.current()

    async def _reload(self) -> None:
        try:
            self.policy = await anyio.to_thread.run_sync(self._load)
        except DshdError as error:
            self.on_change(error)
        else:
            self.on_change(self.policy)

    def _stamps(self) -> list[Stamp]:
        return [_stamp(path) for path in self.policy.files]


def _stamp(path: Path) -> Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
