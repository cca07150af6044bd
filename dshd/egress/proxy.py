"""The HTTP proxy, and the user's own ports, that a turn offers on its sandboxes' loopback."""

import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from weakref import WeakKeyDictionary

import anyio
from anyio.abc import ByteStream, TaskGroup, TaskStatus

from dshd.egress.addresses import LOCALHOST, is_own
from dshd.egress.connector import Connector
from dshd.egress.errors import EgressError, Overloaded
from dshd.egress.keyring import Keyring
from dshd.egress.opener import Opener
from dshd.egress.peers import close_lingering, refusal
from dshd.egress.requests import TUNNEL_OPEN, ProxyRequest
from dshd.egress.settings import PROXY_PORT, PROXY_VARIABLES, borrow
from dshd.egress.upstream import UpstreamProxy
from dshd.log.database import LogFailure
from dshd.policy.patterns.hosts import Address
from dshd.sandbox import Refused, Sandbox, SandboxLost
from dshd.sandbox.connection import BROKEN, MOST_CONNECTIONS, SandboxConnection, splice
from dshd.sandbox.host_settings import SYSTEM_BUNDLES

_HEAD_SECONDS = 60

Handler = Callable[[Sandbox, SandboxConnection], Awaitable[None]]

_logger = logging.getLogger(__name__)
# The variables that each running sandbox was lent, and all that they were made from.
_lent: WeakKeyDictionary[Sandbox, tuple[object, dict[str, str]]] = WeakKeyDictionary()


class EgressProxy:
    """A turn's proxy. It starts when a sandbox is first attached, and closes with the turn."""

    def __init__(
        self,
        connector: Connector,
        tasks: TaskGroup,
        kept: Collection[str] = (),
        keyring: Keyring | None = None,
    ) -> None:
        """`kept` names the variables that the project sets, which the proxy leaves as they are."""
        self.connector = connector
        self._kept = kept
        self._keyring = keyring or Keyring()
        self._opener = Opener(connector, self._keyring)
        self._handlers: dict[int, Handler] = {PROXY_PORT: self._serve_request}
        self._daemon_tasks = tasks
        self._sandboxes: set[Sandbox] = set()
        self._attaching = anyio.Lock(fast_acquire=True)
        self._tasks: TaskGroup | None = None
        self._clients = 0
        self._closing = anyio.Event()
        self._closed = anyio.Event()

    async def attach(self, sandbox: Sandbox) -> None:
        """Give a sandbox's commands the network, under this turn's rules, until the turn ends.

        Calling it again costs nothing. `sandbox.refusals.take()` tells what was refused.
        """
        if sandbox in self._sandboxes:
            return
        lent = PROXY_VARIABLES | await self._lend_settings(sandbox)
        variables = {name: value for name, value in lent.items() if name not in self._kept}
        async with self._attaching:
            if sandbox in self._sandboxes or self._closing.is_set():
                return
            tasks = self._tasks or await self._daemon_tasks.start(self._stay_open)
            sandbox.listen(self._ports, variables)
            self._sandboxes.add(sandbox)
            tasks.start_soon(self._accept, sandbox, tasks)

    def offer(self, port: int, handler: Handler) -> None:
        """Until the turn ends, have `handler` serve this port of each sandbox's loopback."""
        self._handlers[port] = handler
        self._listen(self._ports)

    def follow_policy(self) -> None:
        """Open and close ports, and cut connections, after an edit to the policy."""
        self._listen(self._ports)
        self.connector.cut_forbidden()

    async def aclose(self) -> None:
        """End every connection and ask. Jobs that go on running have no network."""
        self._listen(())
        self._sandboxes.clear()
        self._closing.set()
        if self._tasks:
            await self._closed.wait()
        await self.connector.asks.withdraw()

    async def _lend_settings(self, sandbox: Sandbox) -> dict[str, str]:
        policy = self.connector.rules.policy
        source = self.connector.env, policy.hash, self._keyring
        if sandbox in _lent and _lent[sandbox][0] == source:
            return _lent[sandbox][1]
        own_cas = await _own_bundle(sandbox) + self._opener.certificate_for(sandbox)
        variables, files = await anyio.to_thread.run_sync(
            borrow, self.connector.env, policy.names_host, self._keyring, own_cas
        )
        try:
            for path, content in files.items():
                await sandbox.write_file(path, content)
        except Refused:  # commands must still run, if only to make room for these
            return {}
        _lent[sandbox] = source, variables
        return variables

    @property
    def _ports(self) -> tuple[int, ...]:
        return (*self._handlers, *self.connector.rules.policy.local_ports)

    def _listen(self, ports: tuple[int, ...]) -> None:
        for sandbox in self._sandboxes:
            with suppress(SandboxLost):
                sandbox.listen(ports)

    async def _stay_open(self, task_status: TaskStatus[TaskGroup]) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                self._tasks = tasks
                task_status.started(tasks)
                await self._closing.wait()
                tasks.cancel_scope.cancel()
        finally:
            self._closed.set()

    async def _accept(self, sandbox: Sandbox, tasks: TaskGroup) -> None:
        with suppress(SandboxLost, Refused):
            while True:
                client = await sandbox.accept()
                if self._clients < MOST_CONNECTIONS:
                    self._clients += 1
                    tasks.start_soon(self._serve, sandbox, client)
                    continue
                cause = f"A connection was refused, as {MOST_CONNECTIONS} are open already."
                error = Overloaded(cause, "Use fewer at a time.")
                self.connector.refuse(error, None, sandbox.refusals)
                async with client:
                    await _turn_away(client, error)
                    await client.finish()  # waiting for it to leave would hold up the next

    async def _serve(self, sandbox: Sandbox, client: SandboxConnection) -> None:
        serve = self._handlers.get(client.port, self._serve_port)
        try:
            async with client:
                with suppress(*BROKEN, anyio.EndOfStream, SandboxLost, LogFailure):
                    try:
                        await serve(sandbox, client)
                    except EgressError as error:
                        await _turn_away(client, error)
                        await close_lingering(client)
        except Exception:  # one connection must not take the daemon with it
            _logger.exception("A connection from a sandbox failed")
        finally:
            self._clients -= 1

    async def _serve_port(self, sandbox: Sandbox, client: SandboxConnection) -> None:
        spellings = [Address(host, client.port) for host in ("localhost", *LOCALHOST)]
        target = next(filter(self.connector.admission.names, spellings), spellings[0])
        async with self.connector.connect(target, "https", sandbox.refusals) as server:
            if site := next(filter(self._opener.opens, spellings), None):
                await self._opener.carry(sandbox, client, server, site)
            else:
                self._opener.tell_of_unusable(sandbox, spellings)
                await splice(client, server)

    async def _serve_request(self, sandbox: Sandbox, client: SandboxConnection) -> None:
        refusals, target = sandbox.refusals, None
        try:
            with anyio.fail_after(_HEAD_SECONDS):
                request = await ProxyRequest.read(client)
            target = request.target
            if inside := await self._server_inside(sandbox, target):
                async with inside:
                    await _carry(request, client, inside, None)
                return
        except EgressError as error:
            self.connector.refuse(error, target, refusals)
            raise
        scheme = "https" if request.path is None else "http"
        async with self.connector.connect(
            target, scheme, refusals, lambda: client.hung_up
        ) as server:
            if request.path is None and self._opener.opens(target):
                await self._opener.carry(sandbox, client, server, target, request)
            else:
                self._opener.tell_of_unusable(sandbox, [target])
                await _carry(request, client, server, server.proxy)

    async def _server_inside(self, sandbox: Sandbox, target: Address) -> SandboxConnection | None:
        """The sandbox's own server at `target`, if any, for a program that ignores NO_PROXY."""
        if is_own(target.host) and not self.connector.admission.names(target):
            with suppress(Refused):
                return await sandbox.dial(target.port)
        return None


async def _own_bundle(sandbox: Sandbox) -> bytes:
    for path in SYSTEM_BUNDLES:
        with suppress(Refused):
            return await sandbox.read_file(path)
    return b""


async def _turn_away(client: SandboxConnection, error: EgressError) -> None:
    if client.port == PROXY_PORT:
        with suppress(*BROKEN):
            await client.send(refusal(error))


async def _carry(
    request: ProxyRequest,
    client: SandboxConnection,
    server: ByteStream,
    proxy: UpstreamProxy | None,
) -> None:
    if request.path is None:
        await client.send(TUNNEL_OPEN)
        if request.early:
            await server.send(request.early)
        await splice(client, server)
    else:
        await request.pass_on(server, proxy)
        await close_lingering(client)
