"""A running container, and all that can be asked of it."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio
from anyio.abc import ByteReceiveStream, TaskGroup

from dshd.config.limits import MIB, Limits
from dshd.policy.actions import WORKSPACE
from dshd.sandbox import container
from dshd.sandbox.channel import Channel
from dshd.sandbox.connection import Connection
from dshd.sandbox.engine import Engine
from dshd.sandbox.errors import EngineError, Refused
from dshd.sandbox.process import Process
from dshd.sandbox.refusals import Refusals
from dshd.sandbox.replies import Completed, Exit, FileSize, JobReport, Reply, RunResult
from dshd.sandbox.watchdog import watch
from dshd.sandbox.worker.frames import Lane

Env = Mapping[str, str] | None


class Sandbox:
    """Calls may overlap freely. On a container that has stopped, each raises `SandboxLost`.

    Paths are the container's own, and absolute. `env` adds to the image's variables. A path or a
    program that cannot be used raises `Refused`.
    """

    def __init__(self, engine: Engine, container_id: str, channel: Channel, limits: Limits) -> None:
        self.id = container_id
        self.limits = limits
        self.refusals = Refusals()
        self._engine = engine
        self._channel = channel
        self._halted = anyio.Event()

    @classmethod
    async def create(
        cls, engine: Engine, tasks: TaskGroup, image: str, limits: Limits, labels: Env = None
    ) -> "Sandbox":
        """Start a new container. It stops when `tasks` is cancelled, if not before."""
        container_id = await container.create(engine, image, limits, labels or {})
        try:
            return await cls._start(engine, tasks, container_id, limits)
        except BaseException:
            await engine.remove(container_id)
            raise

    @classmethod
    async def restart(cls, engine: Engine, tasks: TaskGroup, container_id: str) -> "Sandbox":
        """Start an old container again, with its files and limits, or raise `ContainerGone`."""
        limits = await container.limits_of(engine, container_id)
        await engine.halt(container_id)
        return await cls._start(engine, tasks, container_id, limits)

    @classmethod
    async def _start(
        cls, engine: Engine, tasks: TaskGroup, container_id: str, limits: Limits
    ) -> "Sandbox":
        channel = Channel(await container.start(engine, container_id))
        sandbox = cls(engine, container_id, channel, limits)
        tasks.start_soon(sandbox._live)
        try:
            await channel.greet(container.worker_program())
        except BaseException:
            await sandbox.close()
            raise
        return sandbox

    async def _live(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch, self._engine, self.id, self._channel, self.limits.disk)
                await self._channel.serve()
                tasks.cancel_scope.cancel()
        finally:
            try:
                await self._engine.halt(self.id)  # a stuck worker would not exit by itself
            except EngineError:
                pass  # a restart halts it first
            finally:
                self._halted.set()

    @property
    def alive(self) -> bool:
        return self._channel.is_open

    async def close(self) -> None:
        """Stop the container and all that runs in it. Its files stay."""
        self._channel.close("it was closed")
        with anyio.CancelScope(shield=True):
            await self._halted.wait()

    async def remove(self) -> None:
        """Stop the container, and delete it with its files."""
        await self.close()
        await self._engine.remove(self.id)

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str = WORKSPACE,
        env: Env = None,
        timeout: float | None = None,
        stop: anyio.Event | None = None,
        preview: Callable[[str], None] | None = None,
    ) -> RunResult:
        """Run a command with no input. `preview` gets new output ten times a second, with gaps.

        A timeout, `stop` or cancellation ends all that the command started. If it exits by
        itself, what it left running goes on.
        """
        request = _command("run", argv, cwd, env, timeout) | {"preview": preview is not None}
        with self._channel.call(request, within=timeout, preview=preview) as call:
            return await call.reply(RunResult, stop)

    @asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: str = WORKSPACE,
        env: Env = None,
        timeout: float | None = None,
    ) -> AsyncIterator[Process]:
        """Start a process with lossless streams. Leaving the block stops it, if it still runs."""
        request = _command("spawn", argv, cwd, env, timeout)
        with self._channel.call(request, within=timeout) as call:
            yield Process(call)

    async def communicate(
        self,
        argv: Sequence[str],
        stdin: bytes = b"",
        *,
        cwd: str = WORKSPACE,
        env: Env = None,
        timeout: float | None = None,
        stop: anyio.Event | None = None,
        max_bytes: int = 64 * MIB,
    ) -> Completed:
        """Feed a process and collect its exact output. More than `max_bytes` is `Refused`."""
        stdout, stderr = bytearray(), bytearray()
        request = _command("spawn", argv, cwd, env, timeout)
        with self._channel.call(request, within=timeout) as call:

            async def collect(stream: ByteReceiveStream, into: bytearray) -> None:
                async for data in stream:
                    into += data
                    if len(into) > max_bytes:
                        call.stop()
                        return

            async with call.stopping_at(stop), anyio.create_task_group() as tasks:
                tasks.start_soon(collect, call.outputs[Lane.OUT], stdout)
                tasks.start_soon(collect, call.outputs[Lane.ERR], stderr)
                await call.input.send(stdin)
                await call.input.aclose()
            if max(len(stdout), len(stderr)) > max_bytes:
                raise Refused(f"{argv[0]} printed more than {max_bytes:,} bytes.", "EFBIG")
            return Completed(await call.reply(Exit, stop), bytes(stdout), bytes(stderr))

    async def read_file(self, path: str, max_bytes: int = 64 * MIB) -> bytes:
        """A whole regular file. One over `max_bytes` is `Refused` with the code "EFBIG"."""
        return (await self._read(path, max_bytes, skip_lines=0, whole=True))[0]

    async def read_part(self, path: str, max_bytes: int, skip_lines: int = 0) -> tuple[bytes, int]:
        """Up to `max_bytes` from the start of a line, and the size of the whole file."""
        return await self._read(path, max_bytes, skip_lines, whole=False)

    async def _read(self, path: str, most: int, skip_lines: int, whole: bool) -> tuple[bytes, int]:
        request = {"op": "read", "path": path, "most": most, "skip": skip_lines, "whole": whole}
        content = bytearray()
        with self._channel.call(request) as call:
            async for data in call.outputs[Lane.OUT]:
                content += data
                if len(content) > most:
                    raise self._channel.close("its worker sent more than was asked for")
            return bytes(content), (await call.reply(FileSize)).size

    async def write_file(self, path: str, content: bytes) -> None:
        """Write all of a file or none of it. Makes folders, follows links and keeps the mode."""
        with self._channel.call({"op": "write", "path": path}) as call:
            await call.input.send(content)
            await call.input.aclose()
            await call.reply(Reply)

    async def start_job(
        self,
        argv: Sequence[str],
        *,
        cwd: str = WORKSPACE,
        env: Env = None,
        timeout: float | None = None,
    ) -> str:
        """Start a command in the background and return its name. It ends with the container."""
        job = f"job-{secrets.token_hex(3)}"  # never one from before a restart
        request = _command("start_job", argv, cwd, env, timeout) | {"job": job}
        with self._channel.call(request) as call:
            await call.reply(Reply)
        return job

    async def job_output(
        self, job: str, wait: float = 0, stop: anyio.Event | None = None
    ) -> JobReport:
        """A job's new output, once it has ended, `wait` seconds have passed or `stop` is set."""
        with self._channel.call({"op": "job_output", "job": job, "wait": wait}, wait) as call:
            return await call.reply(JobReport, stop)

    async def kill_job(self, job: str) -> JobReport:
        """End a job and all that it started."""
        with self._channel.call({"op": "kill_job", "job": job}, within=0) as call:
            return await call.reply(JobReport)

    def listen(self, ports: Sequence[int], env: Env = None) -> None:
        """Listen on just these ports of its loopback, and give all later commands `env`."""
        with self._channel.call({"op": "listen", "ports": list(ports), "env": dict(env or {})}):
            pass  # the worker takes calls in order, so there is nothing to wait for

    async def accept(self) -> Connection:
        """The next connection to a port that it listens on. Only one caller may wait."""
        return await Connection.open(self._channel, {"op": "accept"})

    async def dial(self, port: int) -> Connection:
        """Connect to a server that a command has started, or raise `Refused`."""
        return await Connection.open(self._channel, {"op": "dial", "port": port})


def _command(
    op: str, argv: Sequence[str], cwd: str, env: Env, timeout: float | None
) -> dict[str, object]:
    return {"op": op, "argv": list(argv), "cwd": cwd, "env": dict(env or {}), "timeout": timeout}
