"""Every fact that the log can hold, one module a subject."""

# Importing a module registers its event types for `parse_event`.
from dshd.wire.events import environment, loop, mcp, net, policy, room, session, verify, workspace
from dshd.wire.events.base import PAYLOADS, Event, Payload, parse_event

__all__ = [
    "PAYLOADS",
    "Event",
    "Payload",
    "environment",
    "loop",
    "mcp",
    "net",
    "parse_event",
    "policy",
    "room",
    "session",
    "verify",
    "workspace",
]
