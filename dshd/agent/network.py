"""A turn's network door. It opens when a sandbox is first connected, and closes with the turn."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import anyio
from anyio.abc import TaskGroup, TaskStatus

from dshd.agent.cancellation import Cancellation
from dshd.approvals.gate import Gate
from dshd.sandbox import Refused, Sandbox, SandboxLost
from dshd.sandbox.egress.environment import PROXY_PORT, PROXY_VARIABLES, borrow

if TYPE_CHECKING:
    from dshd.sandbox.egress.traffic import Traffic


# The variables that each running sandbox was lent, and the environment and policy they came from.
_lent: WeakKeyDictionary[Sandbox, tuple[object, dict[str, str]]] = WeakKeyDictionary()


class Door:
    def __init__(
        self, gate: Gate, env: Mapping[str, str], tasks: TaskGroup, cancellation: Cancellation
    ) -> None:
        self._gate = gate
        self._env = env
        self._daemon_tasks = tasks
        self._cancellation = cancellation
        self._sandboxes: set[Sandbox] = set()
        self._connecting = anyio.Lock(fast_acquire=True)
        self._tasks: TaskGroup | None = None
        self._traffic: Traffic | None = None
        self._closing = anyio.Event()
        self._closed = anyio.Event()

    async def connect(self, sandbox: Sandbox) -> None:
        """Give a sandbox's commands the network, under this turn's rules, until the turn ends.

        Calling it again costs nothing. `sandbox.refusals.take()` tells what was refused.
        """
        if sandbox in self._sandboxes:
            return
        variables = PROXY_VARIABLES | await self._lend_settings(sandbox)
        async with self._connecting:
            if sandbox in self._sandboxes or self._closing.is_set():
                return
            tasks = self._tasks or await self._daemon_tasks.start(self._stay_open)
            sandbox.listen(self._ports, variables)
            self._sandboxes.add(sandbox)
            tasks.start_soon(self._accept, sandbox, tasks)

    def follow_policy(self) -> None:
        """Take up an edit to the policy."""
        self._listen(self._ports)
        if self._traffic:
            self._traffic.cut_forbidden()

    async def aclose(self) -> None:
        """End every connection and ask. Jobs that go on running have no network."""
        self._listen(())
        self._sandboxes.clear()
        self._closing.set()
        if self._tasks:
            await self._closed.wait()

    async def _lend_settings(self, sandbox: Sandbox) -> dict[str, str]:
        policy = self._gate.rules.policy
        source = self._env, policy.hash
        if sandbox in _lent and _lent[sandbox][0] == source:
            return _lent[sandbox][1]
        variables, files = await anyio.to_thread.run_sync(borrow, self._env, policy.names_host)
        try:
            for path, content in files.items():
                await sandbox.write_file(path, content)
        except Refused:  # commands must still run, if only to make room for these
            return {}
        _lent[sandbox] = source, variables
        return variables

    @property
    def _ports(self) -> tuple[int, ...]:
        return (PROXY_PORT, *self._gate.rules.policy.local_ports)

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
                self._traffic = self._traffic or self._start_traffic(tasks)
                await self._traffic.take(sandbox, client)

    def _start_traffic(self, tasks: TaskGroup) -> "Traffic":
        from dshd.sandbox.egress.traffic import Traffic  # most turns make no connection

        return Traffic(self._gate, self._env, tasks, self._cancellation.interruptible)
