"""Waiting for one of the daemon's limited sandboxes."""

from dshd.wire.events.base import Payload


class Queued(Payload):
    """All `most` sandboxes are at work, and `ahead` turns were waiting already."""

    type = "sandbox/queued"
    most: int
    ahead: int


class Admitted(Payload):
    """The turn that waited has its sandbox."""

    type = "sandbox/admitted"
