"""Takes each connection from a sandbox through: read, decide, log, connect, carry."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteStream, TaskGroup

from dshd.approvals.gate import Gate
from dshd.log.database import LogFailure
from dshd.policy.patterns.hosts import Address
from dshd.sandbox import Refused, Sandbox, SandboxLost
from dshd.sandbox.connection import BROKEN, MOST_CONNECTIONS, Connection, splice
from dshd.sandbox.egress.addresses import LOCALHOST, is_own
from dshd.sandbox.egress.admission import Admission, Passage
from dshd.sandbox.egress.environment import PROXY_PORT
from dshd.sandbox.egress.errors import NoPassage, Overloaded, Unreachable
from dshd.sandbox.egress.questions import Interruptible, Questions
from dshd.sandbox.egress.requests import TUNNEL_OPEN, Exchange, Request, refusal
from dshd.sandbox.egress.upstream import Outbound, Proxy
from dshd.wire.events.net import NetClosed, NetConnect, NetRefused

MOST_LOGGED_REFUSALS = 1000
_HEAD_SECONDS = 60

_logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Visit:
    sandbox: Sandbox
    client: Connection
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    target: Address | None = None
    admitted: bool = False


class Traffic:
    """That of one turn, which ends when `tasks` is cancelled."""

    def __init__(
        self, gate: Gate, env: Mapping[str, str], tasks: TaskGroup, interruptible: Interruptible
    ) -> None:
        self._gate = gate
        self._log = gate.logs[0]
        self._env = env
        self._tasks = tasks
        self._questions = Questions(gate, tasks, interruptible)
        self._admission = Admission(gate, self._questions, env)
        self._visits: set[_Visit] = set()
        self._refusals: list[str] = []

    async def take(self, sandbox: Sandbox, client: Connection) -> None:
        visit = _Visit(sandbox, client)
        if len(self._visits) < MOST_CONNECTIONS:
            self._visits.add(visit)
            self._tasks.start_soon(self._serve, visit)
            return
        cause = f"A connection was refused, as {MOST_CONNECTIONS} are open already."
        async with client:
            await self._turn_away(visit, Overloaded(cause, "Use fewer at a time."))

    def cut_forbidden(self) -> None:
        """End the connections that the rules in force no longer allow."""
        for visit in self._visits:
            if visit.admitted and visit.target and not self._admission.still_allows(visit.target):
                note = f"The connection to {visit.target} was cut: the user changed the policy."
                visit.sandbox.refusals.add(note)
                visit.scope.cancel()

    async def _serve(self, visit: _Visit) -> None:
        try:
            async with visit.client:
                with visit.scope, suppress(*BROKEN, anyio.EndOfStream, SandboxLost, LogFailure):
                    try:
                        by_proxy = visit.client.port == PROXY_PORT
                        await (self._serve_request(visit) if by_proxy else self._serve_port(visit))
                    except NoPassage as error:
                        await self._turn_away(visit, error)
        except Exception:  # one connection must not take the daemon with it
            _logger.exception("A connection from a sandbox failed")
        finally:
            self._visits.remove(visit)

    async def _serve_port(self, visit: _Visit) -> None:
        spellings = [Address(host, visit.client.port) for host in ("localhost", *LOCALHOST)]
        target = visit.target = next(filter(self._admission.names, spellings), spellings[0])
        passage = await self._admission.admit(target, "https", visit.sandbox.refusals)
        async with self._connected(visit, target, passage) as server:
            await splice(visit.client, server)

    async def _serve_request(self, visit: _Visit) -> None:
        with anyio.fail_after(_HEAD_SECONDS):
            request = await Request.read(visit.client)
        target = visit.target = request.target
        if inside := await self._server_inside(visit.sandbox, target):
            async with inside:
                await _carry(request, visit.client, inside, None)
            return
        tunnel = request.path is None
        refusals = visit.sandbox.refusals
        known = self._admission.still_allows(target)
        passage = await self._admission.admit(target, "https" if tunnel else "http", refusals)
        if visit.client.hung_up and not known:
            return  # it gave up while a person decided, and may well send the request again
        async with self._connected(visit, target, passage) as server:
            if tunnel and passage.proxy:
                await server.tunnel(passage.proxy, target)
            await _carry(request, visit.client, server, passage.proxy)

    async def _server_inside(self, sandbox: Sandbox, target: Address) -> Connection | None:
        """For a program that ignores NO_PROXY."""
        if is_own(target.host) and not self._admission.names(target):
            with suppress(Refused):
                return await sandbox.dial(target.port)
        return None

    @asynccontextmanager
    async def _connected(
        self, visit: _Visit, target: Address, passage: Passage
    ) -> AsyncIterator[Outbound]:
        visit.admitted = True
        connect = NetConnect(
            host=target.host,
            port=target.port,
            addresses=tuple(passage.addresses),
            proxy=str(passage.proxy.address) if passage.proxy else None,
            ruling=passage.ruling,
            policy=self._gate.rules.policy.hash,
        )
        seq = self._log.append(connect).seq
        server, failure = Outbound(), None
        try:
            await self._log.sync()
            if passage.proxy:
                await server.connect_to_proxy(passage.proxy, self._env)
            else:
                await server.connect(target, passage.addresses)
            yield server
        except Unreachable as error:
            failure = str(error)
            raise
        finally:
            closed = NetClosed(sent=server.sent, received=server.received, error=failure)
            self._log.append(closed, [seq])
            await server.aclose()

    async def _turn_away(self, visit: _Visit, error: NoPassage) -> None:
        visit.sandbox.refusals.add(str(error))
        if not visit.admitted and len(self._refusals) < MOST_LOGGED_REFUSALS:
            host, port = visit.target or (None, None)
            repeat = error.cause in self._refusals or None
            self._refusals.append(error.cause)
            cure = error.cure or None
            self._log.append(
                NetRefused(host=host, port=port, why=error.cause, cure=cure, repeat=repeat)
            )
        with suppress(*BROKEN):
            if visit.client.port == PROXY_PORT:
                await visit.client.send(refusal(error))
            await visit.client.finish()


async def _carry(
    request: Request, client: Connection, server: ByteStream, proxy: Proxy | None
) -> None:
    if request.path is None:
        await client.send(TUNNEL_OPEN)
        if early := request.parser.trailing_data[0]:
            await server.send(early)
        await splice(client, server)
    else:
        await Exchange(request, client, server, proxy).run()
        await client.finish()
