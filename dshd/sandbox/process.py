"""A process in the sandbox whose standard streams reach the daemon byte for byte."""

from dshd.sandbox.calls import Call
from dshd.sandbox.replies import Exit
from dshd.sandbox.worker.frames import Lane


class Process:
    """Its streams are anyio byte streams, and act like pipes.

    A process whose output nobody reads is held up after about a megabyte, so read `stdout` and
    `stderr` at the same time. `stdin.aclose()` ends its input; input that it will never read is
    dropped. Its output ends when it exits, even if a child still holds the pipe.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self.stdin = call.input
        self.stdout = call.outputs[Lane.OUT]
        self.stderr = call.outputs[Lane.ERR]

    def stop(self) -> None:
        """Send SIGTERM to it and to all that it started, and SIGKILL 2 s later."""
        self._call.stop()

    async def wait(self) -> Exit:
        """Wait for its end. Raises `Refused` if it could not start."""
        return await self._call.reply(Exit)
