"""The envelope that every logged fact travels in."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from dshd.wire.base import Wire, to_json

PAYLOADS: dict[str, type["Payload"]] = {}


class Payload(Wire):
    """An event's `data`. A subclass that sets `type` is an event type."""

    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "type" in vars(cls):
            PAYLOADS[cls.type] = cls


P_co = TypeVar("P_co", bound=Payload, covariant=True)


@dataclass(frozen=True, slots=True)
class Event(Generic[P_co]):
    seq: int
    time: int  # milliseconds since the epoch
    data: P_co
    sources: tuple[int, ...] = ()  # the `seq` of each event that this one answers or sums up

    @property
    def type(self) -> str:
        return self.data.type

    def to_json(self) -> str:
        fields: dict[str, Any] = {"seq": self.seq, "time": self.time, "type": self.type}
        if self.sources:
            fields["sourceEventSeqs"] = self.sources
        return to_json(fields | {"data": self.data})


def parse_event(line: str | bytes) -> Event[Payload]:
    return _event_from(json.loads(line))


def known_event(fields: Mapping[str, Any]) -> Event[Payload] | None:
    """The event that decoded JSON holds, or None if only another version of dshd has its type."""
    return _event_from(fields) if fields["type"] in PAYLOADS else None


def _event_from(fields: Mapping[str, Any]) -> Event[Payload]:
    data = PAYLOADS[fields["type"]].model_validate(fields["data"])
    return Event(fields["seq"], fields["time"], data, tuple(fields.get("sourceEventSeqs", ())))
