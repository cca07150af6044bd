"""Snapshots in the course of a long turn, so that a lost container loses little."""

from contextlib import suppress

import anyio

from dshd.wire.errors import DshdError
from dshd.workspace import Workspace

INTERVAL_SECONDS = 30.0


class Checkpoints:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._last = anyio.current_time()

    @property
    def due(self) -> bool:
        return anyio.current_time() - self._last >= INTERVAL_SECONDS

    async def take(self) -> None:
        with suppress(DshdError):  # the model may yet mend it; if not, the turn's end says so
            await self._workspace.snapshot(final=False)
        self._last = anyio.current_time()
