"""Cancelling a turn, or one call of it. Nothing is torn down: work is asked to end."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

_GRACE_SECONDS = 10  # far more than SIGTERM, then SIGKILL, takes


class Cancellation:
    def __init__(self) -> None:
        self.requested = False  # start nothing more
        self.stop = anyio.Event()  # and end what has started
        self._children: set[Cancellation] = set()
        self._waits: set[anyio.CancelScope] = set()
        self._drains: set[anyio.CancelScope] = set()

    def request(self, *, wait: bool = False) -> None:
        """With `wait`, calls that have started may finish."""
        self.requested = True
        for scope in self._waits:
            scope.cancel()
        if not wait and not self.stop.is_set():
            self.stop.set()
            for scope in self._drains:
                scope.deadline = anyio.current_time() + _GRACE_SECONDS
        for child in self._children:
            child.request(wait=wait)

    @contextmanager
    def child(self) -> Iterator["Cancellation"]:
        """One that follows this, and can also be requested by itself."""
        child = Cancellation()
        if self.requested:
            child.request(wait=not self.stop.is_set())
        self._children.add(child)
        try:
            yield child
        finally:
            self._children.remove(child)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work with no effects, such as a stream or a wait: a request ends it at once."""
        with _scope_in(self._waits) as scope:
            if self.requested:
                scope.cancel()
            yield

    @contextmanager
    def draining(self) -> Iterator[None]:
        """For a started call: it is cut short only if it ignores `stop`."""
        with _scope_in(self._drains) as scope:
            if self.stop.is_set():
                scope.deadline = anyio.current_time() + _GRACE_SECONDS
            yield


@contextmanager
def _scope_in(scopes: set[anyio.CancelScope]) -> Iterator[anyio.CancelScope]:
    with anyio.CancelScope() as scope:
        scopes.add(scope)
        try:
            yield scope
        finally:
            scopes.remove(scope)
