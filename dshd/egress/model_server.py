"""The key relay's connections to the model's server.

They outlast the agent's own, since Codex opens one for each request, and a handshake takes long.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import anyio
import h11
import httpx
from anyio.abc import TaskGroup, TaskStatus

from dshd.approvals.gate import Gate
from dshd.config.network import DEFAULT_PORTS
from dshd.egress.admission import Admission, AllowedRoute, Interruptible
from dshd.egress.connector import Connector
from dshd.egress.errors import Unreachable
from dshd.egress.peers import Peer
from dshd.egress.upstream import UpstreamProxy
from dshd.llm import ModelError
from dshd.policy.patterns.hosts import Address
from dshd.sandbox.refusals import Refusals
from dshd.wire.events.agent import MODEL_RULE
from dshd.wire.events.policy import Ruling

_IDLE_SECONDS = 60  # after that, a router may have forgotten the connection without a word


class _ModelAdmission(Admission):
    """The user chose the model's server, so it needs no `net` rule, as with dshd's own requests."""

    async def admit(self, target: Address, scheme: str, refusals: Refusals) -> AllowedRoute:
        proxy = UpstreamProxy.choose(scheme, target, self._env)
        ruling = Ruling(kind="net", target=str(target), verdict="allow", rule=MODEL_RULE)
        return AllowedRoute(await self._resolve(target, proxy), proxy, ruling)


class ModelConnector(Connector):
    def __init__(
        self, gate: Gate, env: Mapping[str, str], tasks: TaskGroup, interruptible: Interruptible
    ) -> None:
        super().__init__(gate, env, tasks, interruptible)
        self.admission = _ModelAdmission(gate, self.asks, env)


@dataclass
class ModelConnection:
    url: httpx.URL
    peer: Peer
    proxy: UpstreamProxy | None  # if plain HTTP goes there
    idle_since: float | None = None  # None until it has been used
    unwanted: anyio.Event = field(default_factory=anyio.Event)

    @property
    def login(self) -> Sequence[tuple[bytes, bytes]]:
        return self.proxy.login if self.proxy else ()

    async def post(self, headers: Mapping[str, str], body: bytes) -> None:
        named = {**headers, "host": self.url.netloc.decode(), "content-length": str(len(body))}
        fields = [(name.encode(), value.encode("latin-1")) for name, value in named.items()]
        target = str(self.url).encode() if self.proxy else self.url.raw_path
        head = h11.Request(method="POST", target=target, headers=[*fields, *self.login])
        await self.peer.send(head, h11.Data(data=body), h11.EndOfMessage())


class ModelServer:
    """Each connection is held open by a task in `tasks`."""

    def __init__(self, connector: ModelConnector, url: httpx.URL, tasks: TaskGroup) -> None:
        self._connector, self._url, self._tasks = connector, url, tasks
        self._idle: list[ModelConnection] = []

    async def take(self, *, fresh: bool) -> ModelConnection:
        while self._idle and not fresh:
            connection = self._idle.pop()
            if anyio.current_time() - (connection.idle_since or 0) < _IDLE_SECONDS:
                return connection
            connection.unwanted.set()
        try:
            made: ModelConnection = await self._tasks.start(self._hold)
        except Unreachable as error:
            raise ModelError(
                "unreachable",
                f"dshd cannot connect to the model. {error.cause.replace(' is allowed, but', '')}",
                error.cure or "Check that the server is running, and that the base URL is right.",
                retryable=True,
            ) from None
        return made

    def give_back(self, connection: ModelConnection) -> None:
        """One whose reply has not ended is closed, which stops the model."""
        if connection.peer.next_cycle():
            connection.idle_since = anyio.current_time()
            self._idle.append(connection)
        else:
            connection.unwanted.set()

    async def _hold(self, task_status: TaskStatus[ModelConnection]) -> None:
        url = self._url
        target = Address(url.raw_host.decode(), url.port or DEFAULT_PORTS[url.scheme])
        async with self._connector.connect(target, url.scheme, Refusals()) as outbound:
            is_tls = url.scheme == "https"
            stream = await self._connector.secure(outbound, target) if is_tls else outbound
            made = ModelConnection(
                url, Peer(h11.CLIENT, stream), None if is_tls else outbound.proxy
            )
            task_status.started(made)
            await made.unwanted.wait()
