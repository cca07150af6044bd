"""Isolated test runs of the working tree."""

# ruff: noqa: PT028 (these methods are not tests)

from collections.abc import Iterator

from dshd.client.typed import Item, TypedConnection
from dshd.wire.api import TurnReport
from dshd.wire.errors import DshdError
from dshd.wire.events import Event
from dshd.wire.events.verify import SuiteFinished
from dshd.wire.options import Options


class Testing(TypedConnection):
    def test(self, options: Options | None = None, *, fresh: bool = False) -> SuiteFinished:
        """Run `options.test`, or else the project's test command, on the files in `cwd`.

        A tree that was already tested is not tested again, unless `fresh`.
        """
        finished: SuiteFinished | None = None
        message: str | None = None
        for item in self.test_events(options, fresh=fresh):
            match item:
                case Event(data=SuiteFinished() as data):
                    finished = data
                case TurnReport():
                    message = item.message
        if finished is None:
            raise DshdError(message or "The tests did not run.")
        return finished

    def test_events(self, options: Options | None = None, *, fresh: bool = False) -> Iterator[Item]:
        """The events and report of that run. Closing the iterator early cancels it."""
        return self._items("POST", "/tests", self._with(options or Options()), {"fresh": fresh})
