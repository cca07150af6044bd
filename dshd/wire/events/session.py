"""A session's beginning, and what people send to it."""

from typing import Literal

from dshd.wire.events.base import Payload
from dshd.wire.messages import Image

Lane = Literal["followup", "steer", "inject"]
Origin = Literal["user", "dshd"]


class SessionStart(Payload):
    """Always event 0. `project` is the folder on the host, `subfolder` where commands start."""

    type = "session/start"
    project: str
    subfolder: str = ""
    parent: str | None = None
    tests_only: bool | None = None  # made by `dshd test`: it has no sandbox, and is never "latest"


class SessionForked(Payload):
    """All events before this one are a copy of `origin`, as far as the end of its `turn`.

    With a number for `attempt`, the next turn is one of several tries at `origin`'s next.
    """

    type = "session/forked"
    origin: str
    turn: int
    attempt: int | None = None

    def attempt_for(self, turn: int) -> str | None:
        """The session that the fork is an attempt for in `turn`. Its later turns are its own."""
        return self.origin if self.attempt and turn <= self.turn + 1 else None


class SessionMoved(Payload):
    """The project's folder was moved or renamed, and is now `project`."""

    type = "session/moved"
    project: str


class InboxQueued(Payload):
    """Input was accepted. It is on disk before its sender hears so, who knows it by `key`."""

    type = "inbox/queued"
    lane: Lane
    text: str
    images: tuple[Image, ...] = ()
    origin: Origin = "user"
    key: str | None = None


class InboxClaimed(Payload):
    """A turn took the input that this cites, in the same commit as the messages made of it."""

    type = "inbox/claimed"
    turn: int


class InboxDropped(Payload):
    """The input that this cites will not be delivered."""

    type = "inbox/dropped"
    why: str
