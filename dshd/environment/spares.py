"""Sandboxes kept ready for recent projects, so that a first tool call need not wait for one.

A spare holds the project's files and has run no command. It is used once, and never returned.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from dshd.wire.errors import DshdError
from dshd.workspace import UnusedSandbox

STALE_SECONDS = 900.0


@dataclass
class _Spare:
    kind: object  # the settings that it was made with, which its taker's must equal
    unused: UnusedSandbox | None = None
    taken: bool = False
    made: anyio.Event = field(default_factory=anyio.Event)
    released: anyio.Event = field(default_factory=anyio.Event)


class Spares:
    """A daemon's spare sandboxes, at most one for each project."""

    def __init__(self) -> None:
        self._spares: dict[Path, _Spare] = {}  # oldest first

    def keep(
        self,
        tasks: TaskGroup,
        project: Path,
        kind: object,
        make: Callable[[], Awaitable[UnusedSandbox]],
        most: int,
    ) -> None:
        """Make a spare in the background if the project has none. Keep the newest `most`."""
        spare = self._spares.pop(project, None)
        if spare and spare.kind == kind:
            self._spares[project] = spare
        elif spare:
            spare.released.set()
        if most and project not in self._spares:
            self._spares[project] = _Spare(kind)
            tasks.start_soon(self._hold, project, self._spares[project], make)
        while len(self._spares) > most:
            self._spares.pop(next(iter(self._spares))).released.set()

    async def take(self, project: Path, kind: object) -> UnusedSandbox | None:
        """The project's spare. Waiting for one that is half made is quicker than starting anew."""
        if (spare := self._spares.pop(project, None)) is None:
            return None
        try:
            if spare.kind == kind:
                await spare.made.wait()
                spare.taken = bool(spare.unused and spare.unused.sandbox.alive)
            return spare.unused if spare.taken else None
        finally:
            spare.released.set()

    def is_half_made(self, project: Path) -> bool:
        return project in self._spares and not self._spares[project].made.is_set()

    @property
    def projects(self) -> list[Path]:
        return list(self._spares)

    async def give_up(self, project: Path, *, dry_run: bool) -> UnusedSandbox | None:
        """The project's spare, which the caller removes. In a dry run it stays a spare."""
        if (spare := self._spares.get(project)) is None:
            return None
        return spare.unused if dry_run else await self.take(project, spare.kind)

    async def _hold(
        self, project: Path, spare: _Spare, make: Callable[[], Awaitable[UnusedSandbox]]
    ) -> None:
        try:
            spare.unused = await make()
            spare.made.set()
            with anyio.move_on_after(STALE_SECONDS):
                await spare.released.wait()
        except DshdError:
            pass  # whoever needs a sandbox will meet the same failure, and report it
        except Exception:
            logging.exception("A spare sandbox could not be made.")
        finally:
            if self._spares.get(project) is spare:
                del self._spares[project]
            unused, spare.unused = spare.unused, None
            spare.made.set()
            if unused and not spare.taken:
                await unused.discard()
