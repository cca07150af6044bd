"""A session as listings show it."""

from typing import Literal

from dshd.wire.base import Wire
from dshd.wire.events.loop import EndKind


class SessionInfo(Wire):
    id: str
    project: str
    subfolder: str
    parent: str | None = None
    tests_only: bool | None = None
    prompted: bool = False  # a person has given it input for the model
    changed: bool = False  # it has landed or held a change
    title: str
    created: int
    updated: int
    turns: int
    turn_seq: int  # where the last turn starts in the log
    status: Literal["idle", "queued", "running", "waiting"]  # for a sandbox; for an approval
    reason: EndKind | None = None  # how the last turn ended
