"""One session's log: append now, make durable before acting, and read through views."""

import time
from collections.abc import Iterable
from typing import Protocol, TypeVar, cast

from dshd.log.store import Store
from dshd.log.summary import Summary
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import AssistantChunk


class View(Protocol):
    """State that is a function of the events so far."""

    def apply(self, event: Event[Payload]) -> None: ...


V = TypeVar("V", bound=View)
P = TypeVar("P", bound=Payload)


class SessionLog:
    """Events appended with no `await` between them are committed together or not at all."""

    def __init__(
        self, store: Store, session: str, history: Iterable[Event[Payload]] = (), length: int = 0
    ) -> None:
        self.id = session
        self.history = list(history)  # without chunks: their message says all that they do
        self.length = length
        self._store = store
        self._views: dict[type, tuple[View, int]] = {}

    @classmethod
    async def open(cls, store: Store, session: str) -> "SessionLog":
        return cls(store, session, *await store.history(session))

    def append(self, payload: P, sources: Iterable[int] = ()) -> Event[P]:
        event = Event(self.length, time.time_ns() // 1_000_000, payload, tuple(sources))
        self.adopt(event)
        return event

    def adopt(self, event: Event[Payload]) -> None:
        """Append an event that already has its place and time, as a fork's history does."""
        self._store.add(self.id, event)
        self.length += 1
        if not isinstance(event.data, AssistantChunk):
            self.history.append(event)
        if isinstance(event.data, Summary.CHANGED_BY):
            self._store.index(self.view(Summary).describe(self.id))

    async def sync(self) -> None:
        """Return once all that was appended is on disk. If this raises, do not act."""
        await self._store.sync()

    def view(self, kind: type[V]) -> V:
        """The one instance of `kind`, brought up to date."""
        view, seen = self._views.get(kind) or (kind(), 0)
        for event in self.history[seen:]:
            view.apply(event)
        self._views[kind] = view, len(self.history)
        return cast(V, view)
