"""Every fact that the log can hold, one module a subject."""

# Importing a module registers its event types for `parse_event`.
from dshd.wire.events import (  # noqa: F401
    agent,
    attempts,
    baseline,
    loop,
    net,
    policy,
    sandbox,
    session,
    verify,
    workspace,
)
from dshd.wire.events.base import PAYLOADS, Event, Payload, known_event, parse_event

__all__ = ["PAYLOADS", "Event", "Payload", "known_event", "parse_event"]
