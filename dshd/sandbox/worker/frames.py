"""The channel's protocol, for both ends.

The daemon opens a call with a JSON request, and the worker ends it with one REPLY or REFUSAL. In
between, bytes flow on the call's lanes. A sender may be one WINDOW ahead of the credit that it has
been given, so a slow reader holds up its own lane and nothing else.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

WINDOW = 1 << 20
LAST_OUTPUT = 1 << 20  # what a pipe can hold when its process exits; it needs no credit
CHUNK = 1 << 17
LARGEST = 1 << 20  # of any payload

HEADER = struct.Struct("!BBII")  # kind, lane, call, length
AMOUNT = struct.Struct("!I")


class Kind(IntEnum):
    OPEN = 1
    STOP = 2
    DATA = 3  # with no payload, the end of the lane
    CREDIT = 4
    PREVIEW = 5
    REPLY = 6
    REFUSAL = 7


class Lane(IntEnum):
    IN = 0
    OUT = 1
    ERR = 2


class Frame(NamedTuple):
    kind: Kind
    call: int
    payload: bytes = b""
    lane: Lane = Lane.IN

    def encode(self) -> bytes:
        return HEADER.pack(self.kind, self.lane, self.call, len(self.payload)) + self.payload


class FrameParser:
    """Takes bytes in any portions. Raises ValueError at the first header that is not one."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEADER.size:
            kind, lane, call, length = HEADER.unpack_from(buffer)
            kind, lane, end = Kind(kind), Lane(lane), HEADER.size + length
            if length > LARGEST:
                raise ValueError(f"a frame of {length} bytes")
            if len(buffer) < end:
                return
            payload = bytes(buffer[HEADER.size : end])
            del buffer[:end]
            yield Frame(kind, call, payload, lane)
