"""State that is a function of a session's events so far."""

from abc import ABC, abstractmethod

from dshd.wire.events import Event, Payload


class View(ABC):
    """Subclass it directly, in a module that the daemon imports as it starts.

    A log brings every such view up to date before it forgets old events.
    """

    @abstractmethod
    def apply(self, event: Event[Payload]) -> None:
        """Take the next event. Chunks are left out, since their message says all that they do."""
