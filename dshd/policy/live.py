"""A policy that follows its files. A broken edit leaves the last good one in force."""

from collections.abc import Callable
from pathlib import Path

import anyio

from dshd.policy.engine import Policy
from dshd.wire.errors import DshdError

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
        """Looks at the files itself, so that no decision can outrun the watcher."""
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
        """Until cancelled, take up each edit at once, so that its author hears of a mistake."""
        while True:
            try:
                await self._watch(self._folders())
            except* (OSError, RuntimeError):  # as when a name in the folder is not UTF-8
                await anyio.sleep(1)
                await self.current()

    async def _watch(self, folders: set[Path]) -> None:
        """Folders, not files: an editor saves by renaming, and a file may not exist yet."""
        from watchfiles import awatch

        async for _ in awatch(
            *folders,
            recursive=False,
            watch_filter=None,
            ignore_permission_denied=True,
            rust_timeout=1000,
            yield_on_timeout=True,  # for an edit made just before the watch began
        ):
            await self.current()
            if folders != self._folders():
                return

    async def _reload(self) -> None:
        try:
            self.policy = await anyio.to_thread.run_sync(self._load)
        except DshdError as error:
            self.on_change(error)
        else:
            self.on_change(self.policy)

    def _stamps(self) -> list[Stamp]:
        return [_stamp(path) for path in self.policy.files]

    def _folders(self) -> set[Path]:
        return {next(filter(Path.is_dir, path.parents)) for path in self.policy.files}


def _stamp(path: Path) -> Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
