"""Input that was accepted and has not yet reached the model."""

from dshd.log.view import View
from dshd.wire.events import Event, Payload
from dshd.wire.events.session import InboxClaimed, InboxDropped, InboxQueued, SessionForked


class Inbox(View):
    def __init__(self) -> None:
        self._waiting: dict[int, InboxQueued] = {}

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case InboxQueued() as queued:
                self._waiting[event.seq] = queued
            case InboxClaimed() | InboxDropped():
                for seq in event.sources:
                    self._waiting.pop(seq, None)
            case SessionForked():
                self._waiting.clear()  # it was addressed to the origin

    def for_next_turn(self) -> dict[int, InboxQueued]:
        return dict(self._waiting)

    def for_first_step(self, turn_seq: int) -> dict[int, InboxQueued]:
        """A followup sent after the turn began waits, since it may have come with other flags."""
        waiting = self._waiting.items()
        return {seq: item for seq, item in waiting if seq < turn_seq or item.lane != "followup"}

    def for_next_step(self) -> dict[int, InboxQueued]:
        return {seq: item for seq, item in self._waiting.items() if item.lane != "followup"}

    def has_followups(self) -> bool:
        return any(item.lane == "followup" for item in self._waiting.values())

    def calls_for_a_turn(self) -> bool:
        return any(item.lane != "inject" for item in self._waiting.values())
