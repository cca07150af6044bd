"""Reading a long session from its end."""

import json

from dshd.client.connection import LATEST, session_path
from dshd.client.typed import TypedConnection
from dshd.wire.events import Event, Payload, parse_event


class TailClient(TypedConnection):
    def tail(
        self, session: str = LATEST, steps: int = 30, before: int | None = None
    ) -> list[Event[Payload]]:
        """The events of the last steps before seq `before`, without finished replies' chunks."""
        query = {"steps": steps, "before": before}
        found = self.call("GET", session_path(session, "/tail"), query=query)
        return [parse_event(json.dumps(event)) for event in found]
