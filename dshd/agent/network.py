"""A turn's network door."""

from collections.abc import Mapping

from anyio.abc import TaskGroup

from dshd.agent.cancellation import Cancellation
from dshd.approvals.gate import Gate
from dshd.sandbox import Sandbox


class Door:
    def __init__(
        self, gate: Gate, env: Mapping[str, str], tasks: TaskGroup, cancellation: Cancellation
    ) -> None:
        self._sandboxes: set[Sandbox] = set()

    async def connect(self, sandbox: Sandbox) -> None:
        """Give a sandbox's commands the network, under this turn's rules, until the turn ends.

        Calling it again costs nothing. `sandbox.refusals.take()` tells what was refused.
        """
        self._sandboxes.add(sandbox)

    def follow_policy(self) -> None:
        """Take up an edit to the policy."""

    async def aclose(self) -> None:
        self._sandboxes.clear()
