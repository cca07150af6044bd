"""A new session's files while they are being stored, which takes seconds for a large project."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio

from dshd.wire.errors import DshdError
from dshd.wire.events.workspace import BroughtIn, LeftOut
from dshd.workspace.browser import Browser
from dshd.workspace.git_view import GitView


class Preview(NamedTuple):
    """What is known of a snapshot once its files have been chosen."""

    files: Browser
    left_out: tuple[LeftOut, ...]
    view: GitView


class Arriving:
    """Brings the files in as a task of its own, so that the turn can begin on a preview."""

    def __init__(self) -> None:
        self.preview: Preview | None = None  # until there is a snapshot
        self._outcome: BroughtIn | Exception = DshdError("The project's files were not copied.")
        self._life = anyio.CancelScope()
        self._has_news, self._ended = anyio.Event(), anyio.Event()

    async def run(self, bring_in: Callable[[], Awaitable[BroughtIn]]) -> None:
        try:
            with self._life:
                self._outcome = await bring_in()
            self.preview = None if isinstance(self._outcome, BroughtIn) else self.preview
        except Exception as error:  # for whoever needs the files; the task group is not ours
            self._outcome = error
        finally:
            self._has_news.set()
            self._ended.set()

    def show(self, preview: Preview) -> None:
        self.preview = preview
        self._has_news.set()

    async def first_news(self) -> Preview | BroughtIn:
        await self._has_news.wait()
        return self.preview or await self.result()

    async def result(self) -> BroughtIn:
        await self._ended.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    async def stop(self) -> None:
        """What has been stored by now need not be stored again."""
        self._life.cancel()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()
