"""Opens the TLS of tunnels to the hosts that have a secret, and of no others."""

import ssl
from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from anyio.streams.buffered import BufferedByteStream

from dshd.egress.connector import Connector
from dshd.egress.errors import BadRequest
from dshd.egress.keyring import Keyring
from dshd.egress.opened import OpenedTunnel
from dshd.egress.peers import close_lingering
from dshd.egress.requests import TUNNEL_OPEN, ProxyRequest
from dshd.egress.settings import CA_FILE
from dshd.egress.tls import start_tls
from dshd.egress.upstream import Outbound, describe
from dshd.policy.patterns.hosts import Address
from dshd.sandbox import Sandbox
from dshd.sandbox.connection import SandboxConnection

if TYPE_CHECKING:  # `cryptography` is loaded only for those who have secrets
    from dshd.egress.authority import Authority

# A CA lasts as long as its sandbox runs, since a job from an earlier turn has read it already.
_authorities: WeakKeyDictionary[Sandbox, "Authority"] = WeakKeyDictionary()


class Opener:
    def __init__(self, connector: Connector, keyring: Keyring) -> None:
        self._connector, self._keyring = connector, keyring
        self._hosts = {host for key in keyring.usable for host, _ in key.hosts}
        self._told: set[tuple[str, str]] = set()

    def opens(self, target: Address) -> bool:
        return bool(self._keyring.for_host(target))

    def certificate_for(self, sandbox: Sandbox) -> bytes:
        """The CA that this sandbox must trust, if any."""
        return self._authority(sandbox).certificate if self._hosts else b""

    def tell_of_unusable(self, sandbox: Sandbox, targets: Sequence[Address]) -> None:
        """Say, once for each sandbox, why a secret for one of these hosts is not there."""
        for key in self._keyring.all:
            for target in filter(key.is_for, targets):
                if key.problem and (sandbox.id, key.name) not in self._told:
                    self._told.add((sandbox.id, key.name))
                    self._connector.refuse(key.problem, target, sandbox.refusals)

    async def carry(
        self,
        sandbox: Sandbox,
        client: SandboxConnection,
        server: Outbound,
        target: Address,
        request: ProxyRequest | None = None,
    ) -> None:
        """Serve a tunnel, which a client on a port of its own has made no `request` for."""
        connector, refusals = self._connector, sandbox.refusals
        outside = await connector.secure(server, target)
        stream = BufferedByteStream(client)
        if request:
            stream.feed_data(request.early)
            await client.send(TUNNEL_OPEN)
        try:
            inside = await start_tls(stream, self._authority(sandbox).context_for(target.host))
        except ssl.SSLError as error:
            cause = f"dshd opens TLS to {target} for its secret, and a program did not go along"
            cure = f"It must speak HTTP/1.1 over TLS, and trust the CAs in {CA_FILE}."
            connector.refuse(BadRequest(f"{cause} ({describe(error)}).", cure), target, refusals)
        else:
            await OpenedTunnel(inside, outside, target, self._keyring, connector, refusals).run()
        await close_lingering(client)

    def _authority(self, sandbox: Sandbox) -> "Authority":
        from dshd.egress.authority import Authority

        if sandbox not in _authorities or _authorities[sandbox].hosts != self._hosts:
            _authorities[sandbox] = Authority(self._hosts)
        return _authorities[sandbox]
