"""The model's API on a sandbox's loopback, for another agent. The key is added out here.

Every program in the sandbox can reach the port, so no request is taken on trust.
"""

import io
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Protocol

import anyio
import h11
from anyio.abc import TaskGroup

from dshd.config.access import Access
from dshd.config.limits import MIB
from dshd.config.models import Model
from dshd.egress.echoes import Echoes
from dshd.egress.errors import BadRequest, Denied
from dshd.egress.model_server import ModelConnection, ModelConnector, ModelServer
from dshd.egress.peers import CLOSE, CUT_OFF, Peer, close_lingering
from dshd.egress.proxy import EgressProxy
from dshd.llm import DIALECTS, ModelError
from dshd.llm.attempt import redacted
from dshd.llm.connections import headers_of, secrets_of, url_of
from dshd.llm.errors import broke_off, http_error, silent
from dshd.llm.jsontext import dumps
from dshd.llm.meter import Meter
from dshd.llm.screening import NotRelayed, Screen
from dshd.sandbox import Sandbox, SandboxLost
from dshd.sandbox.connection import SandboxConnection
from dshd.sandbox.refusals import Refusals
from dshd.wire.errors import DshdError, ungrouped
from dshd.wire.messages import Usage

RELAY_PORT = 31281
LARGEST_REQUEST = 32 * MIB
MOST_AT_ONCE = 8  # requests, and so how far they can overshoot a budget
CLIENT_SECONDS = 60  # for a program to send its request, or to take a piece of the reply

_LARGEST_ERROR = MIB
# A shorter key is a local server's placeholder, such as `lm-studio`, which the model may write.
_SHORTEST_KEY, _SHORTEST_SECRET = 20, 8
# Some gateways let a header say where a request goes, so only these pass, in either direction.
_FROM_AGENT = (
    *("anthropic-beta", "anthropic-version", "openai-beta", "user-agent", "session-id"),
    *("x-codex-turn-state", "x-openai-internal-codex-responses-lite"),
)
_FROM_SERVER = (
    *("content-type", "request-id", "retry-after", "retry-after-ms", "x-should-retry"),
    "x-codex-turn-state",
)


class NotNow(DshdError):
    """The turn has no use for another request."""


class Ledger(Protocol):
    """Accounts for the requests, which may overlap."""

    async def open(self, body: bytes) -> int:
        """Note a request that is about to leave, and give its number. May raise `NotNow`."""

    def close(self, number: int, usage: Usage | None, error: ModelError | None) -> None: ...


@dataclass
class _Request:
    client: Peer
    headers: list[tuple[str, str]]
    body: bytes
    secrets: list[str] = field(default_factory=list)  # all that went with it
    meter: Meter | None = None  # while the provider may bill for it
    error: ModelError | None = None
    is_repeat: bool = False
    is_abandoned: bool = False  # by the program that made it


class _Stale(Exception):
    """The connection or the key was out of date, so the request is sent once more."""


@asynccontextmanager
async def relaying(
    proxy: EgressProxy,
    sandbox: Sandbox,
    connector: ModelConnector,
    model: Model,
    access: Access,
    ledger: Ledger,
) -> AsyncIterator[None]:
    """Answer that sandbox, and no test run's. Leaving the block ends every request."""

    async def take(source: Sandbox, client: SandboxConnection) -> None:
        if source is sandbox and not tasks.cancel_scope.cancel_called:
            await tasks.start_soon(relay.serve, client).wait()

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            relay = _Relay(connector, model, access, ledger, tasks)
            proxy.offer(RELAY_PORT, take)
            try:
                yield
            finally:
                tasks.cancel_scope.cancel()


class _Relay:
    def __init__(
        self,
        connector: ModelConnector,
        model: Model,
        access: Access,
        ledger: Ledger,
        tasks: TaskGroup,
    ) -> None:
        self._connector, self._ledger, self._model, self._access = connector, ledger, model, access
        self._route = route = model.route.model_copy(update={"options": {}})
        self._dialect = DIALECTS[route.dialect]
        self._server = ModelServer(connector, url_of(route.base_url, self._dialect.path), tasks)
        # Another model may cost more than is counted, or search the web of its own accord.
        settings = {**model.keyring.profile.options, "model": route.model}
        self._screen = Screen(route.dialect, settings)
        self._places = anyio.Semaphore(MOST_AT_ONCE, fast_acquire=True)
        self._screening = anyio.CapacityLimiter(1)  # parsed, a body takes many times its size

    async def serve(self, stream: SandboxConnection) -> None:
        with suppress(*CUT_OFF, anyio.EndOfStream, SandboxLost, BadRequest):
            await self._answer(client := Peer(h11.SERVER, stream))
            while client.next_cycle():
                await self._answer(client)
            await close_lingering(stream)

    async def _answer(self, client: Peer) -> None:
        head = await client.request()
        try:
            async with self._places:
                await self._relay(await self._read(client, head))
        except NotRelayed as error:
            if head.method not in (b"GET", b"HEAD"):  # agents probe for what a server offers
                self._connector.refuse(Denied(error.cause, error.cure), None, Refusals())
            await _turn_down(client, head, HTTPStatus.BAD_REQUEST, error)
        except NotNow as error:
            await _turn_down(client, head, HTTPStatus.BAD_REQUEST, error)
        except ModelError as error:
            if client.unanswered:
                await _turn_down(client, head, HTTPStatus.BAD_GATEWAY, error)

    async def _read(self, client: Peer, head: h11.Request) -> _Request:
        path, served = head.target.decode("latin-1").partition("?")[0], self._dialect.path
        if (head.method, path.removeprefix("/v1")) != (b"POST", served):
            asked = f"{head.method.decode()} {path}"[:80]
            raise NotRelayed(f"`{asked}` is not the model's path, which is `POST /v1{served}`")
        if client.parser.they_are_waiting_for_100_continue:
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        with anyio.fail_after(CLIENT_SECONDS):
            body = await _start_of(client.body(), LARGEST_REQUEST + 1)
        if len(body) > LARGEST_REQUEST:
            raise NotRelayed(f"it is larger than {LARGEST_REQUEST // MIB} MB")
        if len(body) > MIB:
            body = await anyio.to_thread.run_sync(
                self._screen.passed, body, limiter=self._screening
            )
        else:
            body = self._screen.passed(body)
        return _Request(client, _only(_FROM_AGENT, head), body)

    async def _relay(self, request: _Request) -> None:
        number = await self._ledger.open(request.body)
        try:
            try:
                await self._attempt(request)
            except _Stale:
                request.is_repeat = True
                await self._attempt(request)
        except ModelError as error:
            request.error = error
            raise
        finally:
            usage, fault = request.meter.finish() if request.meter else (None, None)
            failure = request.error or fault
            self._ledger.close(number, usage, failure and redacted(failure, request.secrets))

    async def _attempt(self, request: _Request) -> None:
        server = await self._server.take(fresh=request.is_repeat)
        try:
            logins = (value.split()[-1].decode() for _, value in server.login)
            request.secrets += [*secrets_of(self._access), *logins]
            headers = headers_of(self._route, self._dialect, self._access, request.headers)
            await self._connector.log.sync()
            request.meter = Meter(self._dialect, request.body)
            # A server may refuse the request before it has read all of it.
            with self._silence_timeout(), suppress(*CUT_OFF):
                await server.post(headers, request.body)
            await self._pass_answer(server, request, request.meter)
        finally:
            self._server.give_back(server)

    async def _pass_answer(self, server: ModelConnection, request: _Request, meter: Meter) -> None:
        try:
            with self._silence_timeout():
                head = await server.peer.response()
        except CUT_OFF:
            request.meter = None
            raise broke_off() if server.idle_since is None else _Stale from None
        if head.status_code == HTTPStatus.OK:
            await self._pass_reply(server.peer, head, request, meter)
        else:
            request.meter = None
            await self._pass_error(server.peer, head, request)

    async def _pass_reply(
        self, server: Peer, head: h11.Response, request: _Request, meter: Meter
    ) -> None:
        async def metered() -> AsyncIterator[bytes]:
            body = server.body()
            while True:
                try:
                    with self._silence_timeout():
                        data = await anext(body)
                except StopAsyncIteration:
                    meter.end()
                    return
                except CUT_OFF:
                    raise broke_off() from None
                meter.feed(data)
                yield data

        echoes = _echoes([self._access.key or "", *(self._access.login or ())], _SHORTEST_KEY)
        pieces = echoes.hide_in(metered())
        await _send_to_client(request, _response(head, echoes), h11.Data(data=await anext(pieces)))
        async for data in pieces:
            await _send_to_client(request, h11.Data(data=data))
        await _send_to_client(request, h11.EndOfMessage())

    async def _pass_error(self, server: Peer, head: h11.Response, request: _Request) -> None:
        """Agents read an error for what to do, such as to shorten their conversation."""
        body, echoes = b"", _echoes(request.secrets, _SHORTEST_SECRET)
        with anyio.move_on_after(5), suppress(*CUT_OFF):
            body = echoes.hide(await _start_of(server.body(), _LARGEST_ERROR))
        may_renew = head.status_code == HTTPStatus.UNAUTHORIZED and not request.is_repeat
        if may_renew and await self._renew_key():
            raise _Stale
        request.error = http_error(head.status_code, dict(_only(_FROM_SERVER, head)), body)
        answer = _response(head, echoes), h11.Data(data=body), h11.EndOfMessage()
        await _send_to_client(request, *answer)

    async def _renew_key(self) -> bool:
        if (old := self._access).is_renewable:
            self._access = await self._model.access()
        return self._access.key != old.key

    @contextmanager
    def _silence_timeout(self) -> Iterator[None]:
        with anyio.move_on_after(seconds := self._route.silence_timeout):
            yield
            return
        raise silent(f"nothing for {seconds:g}")


async def _send_to_client(request: _Request, *events: h11.Event) -> None:
    """A reply is read to its end even if nobody takes it, or hanging up would evade the budget."""
    if not request.is_abandoned:
        request.is_abandoned = True
        with anyio.move_on_after(CLIENT_SECONDS), suppress(*CUT_OFF):
            await request.client.send(*events)
            request.is_abandoned = False


def _echoes(secrets: Iterable[str], shortest: int) -> Echoes:
    return Echoes({secret: secret for secret in secrets if len(secret) >= shortest})


def _only(names: Collection[str], head: h11.Request | h11.Response) -> list[tuple[str, str]]:
    fields = ((name.decode(), value.decode("latin-1")) for name, value in head.headers)
    return [field for field in fields if field[0] in names]


def _response(head: h11.Response, echoes: Echoes) -> h11.Response:
    headers = _only(_FROM_SERVER, head)
    fields = [(name.encode(), echoes.hide(value.encode("latin-1"))) for name, value in headers]
    return h11.Response(status_code=head.status_code, headers=fields)


async def _start_of(body: AsyncIterator[bytes], most: int) -> bytes:
    kept = io.BytesIO()  # which gives up its content without a copy
    async for data in body:
        kept.write(data)
        if kept.tell() >= most:
            break
    return kept.getvalue()


async def _turn_down(client: Peer, head: h11.Request, status: HTTPStatus, error: DshdError) -> None:
    """Answer with an error that the clients of all three APIs can read."""
    kind = "invalid_request_error" if status == HTTPStatus.BAD_REQUEST else "api_error"
    body = dumps({"type": "error", "error": {"type": kind, "message": f"dshd: {error}"}})
    headers = [
        (b"content-type", b"application/json"),
        (b"content-length", b"%d" % len(body)),
        CLOSE,
    ]
    content = h11.Data(data=b"" if head.method == b"HEAD" else body)
    response = h11.Response(status_code=status, headers=headers)
    await client.send(response, content, h11.EndOfMessage())
