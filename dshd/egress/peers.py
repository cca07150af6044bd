"""HTTP/1.1 with the two ends of a connection that the daemon stands between."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus

import anyio
import h11
from anyio.abc import ByteStream

from dshd.egress.errors import BadRequest, EgressError
from dshd.sandbox.connection import BROKEN, PORTION, SandboxConnection, end_writing
from dshd.wire.errors import ungrouped

LONGEST_HEAD = 1 << 16
CLOSE = (b"Connection", b"close")
CUT_OFF = (*BROKEN, h11.ProtocolError)

_LINGER_SECONDS = 10

Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = {
    *(b"connection", b"host", b"keep-alive", b"te", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"),
}


class Peer:
    """The far end of `stream`. Our `role` is `h11.SERVER` to a client, `h11.CLIENT` to a server."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: ByteStream) -> None:
        self.stream = stream
        self.parser = h11.Connection(role, max_incomplete_event_size=LONGEST_HEAD)

    @property
    def unanswered(self) -> bool:
        """Whether this client has had no response yet, and so can still be told of a failure."""
        return self.parser.our_state in (h11.IDLE, h11.SEND_RESPONSE)

    async def request(self) -> h11.Request:
        """Raises `BadRequest`, or `EndOfStream` if the client leaves without a word."""
        try:
            head = await self._next_event()
        except h11.RemoteProtocolError as error:
            raise BadRequest(
                "The sandbox's proxy got a request that is not HTTP, or is too long."
            ) from error
        if not isinstance(head, h11.Request):
            raise anyio.EndOfStream
        if head.method == b"TRACE":  # its answer would quote any login that was added on the way
            raise BadRequest("The sandbox's proxy does not pass on TRACE requests.")
        return head

    async def response(self, client: "Peer | None" = None) -> h11.Response:
        """The final response's head. Of one before it, `client` hears only that it may go on."""
        while not isinstance(head := await self._next_event(), h11.Response):
            if client and client.parser.their_http_version != b"1.0":
                go_on = h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[])
                await client.send(go_on)
        return head

    async def body(self) -> AsyncIterator[bytes]:
        """The body without its trailers: all that has come before each wait, even if nothing."""
        while True:
            pieces = []
            while isinstance(event := self.parser.next_event(), h11.Data):
                pieces.append(event.data)
            yield b"".join(pieces)
            if event is not h11.NEED_DATA:
                return
            await self._receive()

    async def send(self, *events: h11.Event) -> None:
        """In one write. Data that is empty is left out, as it would end a chunked body."""
        wanted = (each for each in events if not isinstance(each, h11.Data) or each.data)
        if data := b"".join(self.parser.send(event) or b"" for event in wanted):
            await self.stream.send(data)

    async def send_body(self, body: AsyncIterable[bytes]) -> None:
        async for data in body:
            await self.send(h11.Data(data=data))
        await self.send(h11.EndOfMessage())

    def next_cycle(self) -> bool:
        """Get ready for another request, if the connection can carry one."""
        if done := self.parser.our_state is self.parser.their_state is h11.DONE:
            self.parser.start_next_cycle()
        return done

    async def hung_up(self) -> None:
        """Wait until the peer leaves. What it sends meanwhile is kept for its next request."""
        with suppress(*BROKEN, anyio.EndOfStream):
            while len(self.parser.trailing_data[0]) < LONGEST_HEAD:
                self.parser.receive_data(await self.stream.receive(PORTION))
            await anyio.sleep_forever()

    async def _next_event(self) -> object:
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            await self._receive()
        return event

    async def _receive(self) -> None:
        try:
            self.parser.receive_data(await self.stream.receive(PORTION))
        except anyio.EndOfStream:
            self.parser.receive_data(b"")


async def exchange(
    client: Peer,
    server: Peer,
    request: h11.Request,
    answer: Callable[[h11.Response], Awaitable[None]],
) -> None:
    """Send `request` with the client's body, and have `answer` pass on the server's response.

    That may come before the body's end. If either side breaks, one of `CUT_OFF` is raised.
    """
    head = server.parser.send(request)

    async def ask() -> None:
        with suppress(*CUT_OFF):
            await server.stream.send(head)
            await server.send_body(client.body())
            await client.hung_up()
        await end_writing(server.stream)

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask)
            await answer(await server.response(client))
            tasks.cancel_scope.cancel()


async def close_lingering(client: SandboxConnection) -> None:
    """End a connection after its last response, which may have come in the middle of an upload.

    Many programs read nothing until they have sent all, and would see only a broken pipe.
    """
    await client.send_eof()
    with anyio.move_on_after(_LINGER_SECONDS), suppress(*BROKEN, anyio.EndOfStream):
        while True:
            await client.receive()
    await client.finish()


def end_to_end_headers(head: h11.Request | h11.Response, *without: bytes) -> Headers:
    """The headers that are meant for the far end, with only one way to tell the body's length."""
    dropped = _HOP_BY_HOP.union(without)
    if any(name == b"transfer-encoding" for name, _ in head.headers):
        dropped.add(b"content-length")
    return [header for header in head.headers.raw_items() if header[0].lower() not in dropped]


def refusal(error: EgressError) -> bytes:
    """Many programs show only the status line, so that says who refused."""
    body = f"dshd: {error}\n".encode()
    head = (
        f"HTTP/1.1 {error.status.value} {error.status.phrase} (dshd)\r\n"
        "Content-Type: text/plain; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + body
