"""The daemon's line to the program that moves files in a sandbox.

Starting Python costs ten times what a snapshot does, so a session's program is kept running.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream

from dshd.sandbox import Process, Refused, Sandbox
from dshd.sandbox.programs import BUNDLE_RUNNER, bundle
from dshd.workspace.errors import TransferFailed
from dshd.workspace.packs import refusal
from dshd.workspace.portable.guest import LARGEST_PIECE, SIZE_BYTES

_MODULES = ("git", "batch", "objects", "stamps", "listing", "index", "shelf", "mirror", "guest")
_ENV = {"PATH": "/usr/bin:/bin:/usr/local/bin"}  # the system's git, which the agent cannot replace
_SECONDS = 1800  # the least that a request is given
_REUSE_SECONDS = 600
_PING_SECONDS = 2


class GuestFailure(TransferFailed):
    """The program in the sandbox failed, perhaps because the agent damaged its store."""


class GuestLink:
    """One run of the program. It takes one request at a time."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._born = anyio.current_time()
        self._life = anyio.CancelScope()
        self._ended = anyio.Event()
        self._fault: Exception = _failure("it was stopped")

    async def start(self, tasks: TaskGroup) -> "GuestLink":
        self._process: Process = await tasks.start(self._live)
        self._output = BufferedByteReceiveStream(self._process.stdout)
        await self.send(bundle(Path(__file__).with_name("portable"), *_MODULES))
        return self

    async def send(self, data: bytes) -> None:
        await self._process.stdin.send(data)

    async def answer(self) -> AsyncIterator[bytes]:
        try:
            while size := int.from_bytes(await self._output.receive_exactly(SIZE_BYTES), "big"):
                if size > LARGEST_PIECE:
                    raise refusal("its answer made no sense")
                yield await self._output.receive_exactly(size)
        except anyio.IncompleteRead:
            await self._ended.wait()
            raise self._fault from None

    async def serves(self, sandbox: Sandbox) -> bool:
        """The agent's commands can kill or stop the program, so it is asked for a sign of life."""
        if sandbox is self._sandbox and anyio.current_time() - self._born < _REUSE_SECONDS:
            with anyio.move_on_after(_PING_SECONDS), suppress(anyio.IncompleteRead):
                if not self._ended.is_set():
                    await self.send(b"\n")
                    return await self._output.receive_exactly(SIZE_BYTES) == bytes(SIZE_BYTES)
        return False

    async def finish(self) -> None:
        await self._process.stdin.aclose()

    def stop(self) -> None:
        self._life.cancel()

    async def _live(self, task_status: TaskStatus[Process]) -> None:
        argv, timeout = BUNDLE_RUNNER, _REUSE_SECONDS + _SECONDS
        try:
            with self._life:
                async with self._sandbox.spawn(argv, cwd="/", env=_ENV, timeout=timeout) as process:
                    task_status.started(process)
                    self._fault = await _end_of(process)
        finally:
            self._ended.set()


class TransferHelper:
    """Keeps the program of one session's sandbox."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._link: GuestLink | None = None

    async def link(self, sandbox: Sandbox) -> GuestLink:
        if not (self._link and await self._link.serves(sandbox)):
            self.dismiss()
            self._link = GuestLink(sandbox)
            await self._link.start(self._tasks)
        return self._link

    def dismiss(self) -> None:
        if self._link:
            self._link.stop()
        self._link = None


async def _end_of(process: Process) -> Exception:
    complaint = bytearray()
    try:
        async for data in process.stderr:
            complaint[:] = (complaint + data)[-1000:]
        code = (await process.wait()).exit_code
    except Refused as error:
        return TransferFailed(f"The sandbox could not run Python: {error}")
    except Exception as error:  # for whoever awaits an answer; the task group may be the daemon's
        return error
    return _failure(complaint.decode(errors="replace").strip() or f"exit code {code}")


def _failure(said: str) -> GuestFailure:
    return GuestFailure(
        f"Files could not be moved between the host and the sandbox: {said.rstrip('.')}.",
        "Check that the sandbox's disk and memory are not full.",
    )
