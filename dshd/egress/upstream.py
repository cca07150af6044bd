"""The daemon's own connection: to an address that was checked, or through the host's proxy."""

import os
import ssl
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import unquote_to_bytes, urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from dshd.config.network import DEFAULT_PORTS, proxy_for
from dshd.egress.errors import Unreachable
from dshd.egress.peers import CUT_OFF, Peer
from dshd.egress.tls import start_tls, trusting
from dshd.policy.patterns.hosts import Address
from dshd.sandbox.connection import BROKEN, PORTION
from dshd.wire.errors import root_cause

_CONNECT_SECONDS = 10  # for each address
_PROXY_SECONDS = 60
_SETTINGS = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"


@dataclass(frozen=True)
class UpstreamProxy:
    address: Address
    is_tls: bool
    login: Sequence[tuple[bytes, bytes]] = field(repr=False)  # as headers

    @classmethod
    def choose(cls, scheme: str, target: Address, env: Mapping[str, str]) -> "UpstreamProxy | None":
        if not (text := proxy_for(scheme, target.host, target.port, env)):
            return None
        try:
            url = urlsplit(text)
            port = url.port or DEFAULT_PORTS[url.scheme]
            # With a bare / in the password, a part of the password would be taken for the host.
            usable = url.scheme in DEFAULT_PORTS and "@" not in text.partition(url.netloc)[2]
        except (ValueError, KeyError):
            usable = False
        if not (usable and url.hostname):
            raise Unreachable(
                f"The proxy in the user's {_SETTINGS} is not one that dshd can use.",
                "The user can name an http:// or https:// proxy, or list the host in NO_PROXY.",
            )
        secret = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
        login = [(b"Proxy-Authorization", b"Basic " + secret)] if url.username else []
        return cls(Address(url.hostname, port), url.scheme == "https", login)


class Outbound(ByteStream):
    """A connection from the daemon, which counts the bytes that it carries."""

    def __init__(self, proxy: UpstreamProxy | None) -> None:
        self.proxy = proxy
        self.sent = self.received = 0
        self._stream: ByteStream | None = None
        self._early = b""

    async def connect(self, target: Address, addresses: Sequence[str]) -> None:
        for address in addresses:
            try:
                with anyio.fail_after(_CONNECT_SECONDS):
                    self._stream = await anyio.connect_tcp(address, target.port)
                return
            except OSError as error:
                problem = describe(error)
        raise Unreachable(f"{target} is allowed, but cannot be reached ({problem}).")

    async def connect_to_proxy(self, proxy: UpstreamProxy, env: Mapping[str, str]) -> None:
        try:
            with anyio.fail_after(_PROXY_SECONDS):
                self._stream = await anyio.connect_tcp(*proxy.address)
                if proxy.is_tls:
                    context = await anyio.to_thread.run_sync(trusting, env)
                    self._stream = await start_tls(self._stream, context, proxy.address.host)
        except (*BROKEN, anyio.EndOfStream) as error:
            raise Unreachable(
                f"The user's upstream proxy cannot be reached ({describe(error)}).",
                f"The user can check {_SETTINGS}.",
            ) from error

    async def tunnel(self, proxy: UpstreamProxy, target: Address) -> None:
        """Send CONNECT. Only the answer's status is passed on: the rest may quote the login."""
        peer = Peer(h11.CLIENT, self)
        headers = [(b"Host", str(target).encode()), *proxy.login]
        request = h11.Request(method="CONNECT", target=str(target), headers=headers)
        try:
            with anyio.fail_after(_PROXY_SECONDS):
                await peer.send(request, h11.EndOfMessage())
                answer = await peer.response()
        except CUT_OFF as error:
            raise Unreachable(f"The user's upstream proxy gave no answer for {target}.") from error
        if answer.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            raise proxy_refusal(answer.status_code, target)
        self._early = peer.parser.trailing_data[0]
        self.sent = self.received = 0

    @property
    def _connected(self) -> ByteStream:
        assert self._stream
        return self._stream

    async def receive(self, max_bytes: int = PORTION) -> bytes:
        data, self._early = self._early[:max_bytes], self._early[max_bytes:]
        data = data or await self._connected.receive(max_bytes)
        self.received += len(data)
        return data

    async def send(self, item: bytes) -> None:
        await self._connected.send(item)
        self.sent += len(item)

    async def send_eof(self) -> None:
        await self._connected.send_eof()

    async def aclose(self) -> None:
        if self._stream:
            with anyio.move_on_after(1, shield=True):
                await self._stream.aclose()


def proxy_refusal(status: int, target: Address) -> Unreachable:
    needs_login = status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED
    return Unreachable(
        f"The user's upstream proxy refused {target} with status {status}.",
        f"The user can put its user name and password in {_SETTINGS}." if needs_login else "",
    )


def describe(error: BaseException) -> str:
    """The system's own words for a failure, which name no host."""
    root = root_cause(error)
    if isinstance(root, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {root.verify_message.split(',')[0]}"
    if isinstance(root, ssl.SSLError):
        return f"TLS failed: {root.reason}"
    if isinstance(root, OSError) and root.errno:
        return os.strerror(root.errno) if root.errno > 0 else str(root.strerror)
    return "timed out" if isinstance(root, TimeoutError) else "the connection broke"
