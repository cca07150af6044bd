"""Splits a byte stream into the JSON values of its server-sent events."""

from collections.abc import Iterator
from typing import Any

import orjson

from dshd.llm.errors import ModelError
from dshd.llm.jsontext import loads

MAX_EVENT_BYTES = 32 << 20
DONE = object()  # the `[DONE]` that ends a chat stream


class EventParser:
    """Works on bytes: text would also split at U+2028 and its kin, which JSON strings may hold."""

    def __init__(self) -> None:
        self._line = bytearray()  # the line that has not ended yet
        self._event = bytearray()  # data lines that were no JSON on their own

    def feed(self, data: bytes) -> Iterator[Any]:
        """Yields each value that `data` completes. Raises `ValueError` for one that is no JSON."""
        end = data.rfind(b"\n") + 1
        lines = []
        if end:
            lines = b"".join((self._line, data[:end])).splitlines()
            self._line.clear()
        self._line += data[end:]
        for line in lines:
            if line[:5] == b"data:" and not self._event:
                try:  # nearly every event is one line, so it need not wait for the blank one
                    value = orjson.loads(line[5:])
                except orjson.JSONDecodeError:
                    yield from self._odd_data(line[5:])
                else:
                    yield value
            elif line or self._event:
                yield from self._other_line(line)
        if len(self._line) + len(self._event) > MAX_EVENT_BYTES:
            raise ModelError(
                "too-long",
                f"The model's server sent an event of more than {MAX_EVENT_BYTES >> 20} MB.",
                "Check that the base URL is that of a model's API.",
            )

    def _odd_data(self, data: bytes) -> Iterator[Any]:
        if data.strip() == b"[DONE]":
            yield DONE
        elif data.strip():
            try:
                yield loads(data)
            except ValueError:
                self._event += data

    def _other_line(self, line: bytes) -> Iterator[Any]:
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if not line:
            event, self._event = bytes(self._event), bytearray()
            yield loads(event)
        elif field == b"data" and self._event:
            self._event += b"\n" + value
        elif field == b"data":
            yield from self._odd_data(value)
        elif field == b"error":  # older llama.cpp
            yield {"error": loads(value)}
