"""Turns the bytes of one reply into chunks. It does no I/O."""

from contextlib import suppress

from dshd.llm.deltas import Deltas
from dshd.llm.dialect import Dialect
from dshd.llm.errors import ModelError
from dshd.llm.jsontext import is_shallow, loads
from dshd.llm.refusals import stream_error
from dshd.llm.sse import DONE, EventParser
from dshd.wire.chunks import Chunk

MAX_REPLY_BYTES = 256 << 20  # 384,000 tokens, each in an event of its own, come to about half
_OPENING_BYTES = 1 << 16

# What a decoder raises when an event has the wrong shape.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class ReplyReader:
    def __init__(self, dialect: Dialect) -> None:
        self.events = 0  # keep-alives are not counted
        self.is_over = False
        self._deltas = Deltas()
        self._decoder = dialect.decoder(self._deltas)
        self._parser = EventParser()
        self._size = 0
        self._opening = b""  # kept until an event shows that this is a stream
        self._error: ModelError | None = None

    def feed(self, data: bytes) -> list[Chunk]:
        """The chunks that `data` brings. An error in it ends the reply, and `finish` raises it."""
        self._size += len(data)
        if not self.events and len(self._opening) < _OPENING_BYTES:
            self._opening += data
        try:
            self._decode(data)
            chunks = self._deltas.take()
        except ModelError as error:
            self._error, chunks = error, self._valid_chunks()
        except _MALFORMED:
            self._error, chunks = _malformed(), self._valid_chunks()
        self.is_over |= self._error is not None
        return chunks

    def finish(self) -> list[Chunk]:
        """The last chunks, which end in `Finish`. Raises `ModelError` if the reply is not whole."""
        if self._error:
            raise self._error
        if not self.is_over:
            with suppress(*_MALFORMED):  # the last line may lack its end, or be cut short
                self._decode(b"\n\n")
        try:
            if end := self._decoder.finish(self.is_over):
                if not is_shallow(end.echo):
                    raise _malformed()
                return [*self._deltas.take(last=True), end]
        except _MALFORMED:
            raise _malformed() from None
        raise self._unfinished()

    def _decode(self, data: bytes) -> None:
        if self._size > MAX_REPLY_BYTES:
            raise ModelError(
                "too-long",
                f"The model's reply passed {MAX_REPLY_BYTES >> 20} MB without ending.",
                "Set max_output_tokens in the profile, or use another model.",
            )
        feed = self._decoder.feed
        for event in self._parser.feed(data):
            if event is DONE or feed(event):
                self.is_over = True
                return
            if event.get("type") != "ping":
                self.events += 1

    def _valid_chunks(self) -> list[Chunk]:
        try:
            return self._deltas.take()
        except _MALFORMED:
            return []

    def _unfinished(self) -> ModelError:
        opening = self._opening.lstrip()
        if self.events or not opening or opening.startswith((b":", b"data", b"event")):
            return ModelError(
                "truncated",
                "The model's reply broke off before its end.",
                "Continue the session. If it happens again, look at the server's log.",
                retryable=True,
            )
        with suppress(*_MALFORMED):
            if (content := loads(opening)).get("error"):
                return stream_error(content)
        return ModelError(
            "bad-reply",
            "The model's server did not answer with a stream of events.",
            "Check the base URL: most end in /v1.",
        )


def _malformed() -> ModelError:
    return ModelError(
        "bad-reply",
        "The model's server sent an event that dshd cannot read.",
        "Check that the profile's dialect is one that the server speaks.",
        retryable=True,
    )
