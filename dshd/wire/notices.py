"""What an event stream carries besides logged events. None of it is stored or replayed."""

from typing import Literal

from dshd.wire.base import Wire


class Notice(Wire):
    """`progress` of slow set-up, or the `output` of a running call."""

    kind: Literal["progress", "output"]
    text: str
    call_id: str | None = None
