"""The daemon's end of moving trees into and out of a sandbox."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import IO, Literal

import anyio
from pydantic import Field, ValidationError

from dshd.policy.actions import WORKSPACE
from dshd.sandbox import Process, Refused, Sandbox, SandboxLost
from dshd.wire.base import Wire
from dshd.wire.events.workspace import LeftOut
from dshd.workspace.errors import TransferFailed, in_thread
from dshd.workspace.history import head_of, pack_history
from dshd.workspace.omissions import summarise
from dshd.workspace.packs import admit, pack, refusal
from dshd.workspace.projects import Project
from dshd.workspace.values import Scope

GUEST_STORE = "/var/tmp/.dshd"

# The system's Python and git, which the agent cannot replace. The program comes on standard input.
_PYTHON = ("/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c")
_BOOT = """
import json, sys
sys.modules["portable"] = type(sys)("portable")
for name, source in json.loads(sys.stdin.buffer.readline()):
    module = sys.modules["portable." + name] = type(sys)("portable." + name)
    module.__package__ = "portable"
    exec(compile(source, name + ".py", "exec"), vars(module))
module.main()
"""
_MODULES = ("git", "listing", "index", "guest")  # each after those that it imports
_ENV = {"PATH": "/usr/bin:/bin:/usr/local/bin"}
_SECONDS = 1800
_LONGEST_ANSWER = 5 << 20
_PIECE = 1 << 20


class _GuestFailure(TransferFailed):
    """The program in the sandbox failed, perhaps because the agent damaged its store."""


class _Answer(Wire):
    tree: str = Field(default="", pattern="^[0-9a-f]{40}$")
    left_out: dict[str, Literal["too-large", "unreadable"]] = {}
    excess: str | None = Field(default=None, max_length=100)


@dataclass(frozen=True)
class Stock:
    """What was put into a container before it had a use, perhaps by way of its image."""

    tree: str
    head: str  # where the user's repository stood, whose history it has
    indexed: bool = True  # git there knows the files' inodes, which no image can


@cache
def _program() -> bytes:
    folder = Path(__file__).with_name("portable")
    sources = [(name, (folder / f"{name}.py").read_text()) for name in _MODULES]
    return json.dumps(sources).encode() + b"\n"


class Transfer:
    def __init__(self, project: Project, scope: Scope, sandbox: Sandbox) -> None:
        self._project = project
        self._store = project.store
        self._scope = scope
        self._sandbox = sandbox

    async def send(self, tree: str, base: str | None, holding: str | None) -> None:
        """Bring the sandbox from `holding` to `tree`, with `base` as its top commit."""
        try:
            await self._send(tree, base, holding, anew=holding is None)
        except _GuestFailure:
            if holding is None:
                raise
            await self._send(tree, base, holding, anew=True)

    async def fill(
        self, tree: str, base: str, stock: Stock | None, *, for_session: bool = True
    ) -> Stock:
        """A container's first load. Only a session needs the latest history, and snapshots."""
        if stock and not for_session:
            filled = Stock(tree, stock.head, stock.indexed)
        else:
            filled = Stock(tree, await in_thread(head_of, self._project.host.root))
        if stock is None:
            await self.send(tree, base, None)
        elif (stock, base) != (filled, tree):
            renew = {"history": stock.head != filled.head, "index": stock.indexed != filled.indexed}
            await self._send(tree, base, stock.tree, anew=False, renew=renew)
        return filled

    async def settle(self, tree: str) -> None:
        """Undo what was done to the files of `tree`, and keep any others out of all snapshots."""
        with self._scratch() as reply:
            await self._exchange({"op": "settle", "tree": tree}, [], reply)

    async def fetch(self, holding: str, base: str) -> tuple[str, tuple[LeftOut, ...]]:
        """Store the sandbox's files, and return their tree with what had to be left out."""
        try:
            return await self._fetch(holding, base)
        except _GuestFailure:
            await self._send(holding, None, holding, anew=True)
            return await self._fetch(holding, base)

    async def _send(
        self,
        tree: str,
        base: str | None,
        holding: str | None,
        anew: bool,
        renew: dict[str, bool] | None = None,  # for a container with a stock: what is out of date
    ) -> None:
        def prepare() -> dict[str, object]:
            wanted = filter(None, (tree, base, holding))
            pack(self._store, wanted, None if anew else holding, files)
            history = None
            if base and (not holding or (renew and renew["history"])):
                root = self._project.host.root
                history = pack_history(self._store, root, base, self._scope, commits)
            history = history and history | {"size": _size(commits)}
            return {"size": _size(files), "history": history, "renew": renew}

        request = {"op": "load", "tree": tree, "base": base, "holding": holding, "anew": anew}
        with self._scratch() as files, self._scratch() as commits, self._scratch() as reply:
            await self._exchange(request | await in_thread(prepare), [files, commits], reply)

    async def _fetch(self, holding: str, base: str) -> tuple[str, tuple[LeftOut, ...]]:
        include = self._scope.include
        with self._scratch() as reply:
            await self._exchange(
                {"op": "snapshot", "holding": holding, "include": include}, [], reply
            )
            reply.seek(0)
            try:
                answer = _Answer.model_validate(json.loads(reply.readline(_LONGEST_ANSWER)))
            except (ValueError, ValidationError, RecursionError) as error:
                raise refusal("its answer made no sense") from error
            if not answer.tree:
                raise refusal(f"it has {answer.excess}")
            if answer.tree != holding:
                await in_thread(admit, self._store, reply, answer.tree, base, self._scope.limits)
        return answer.tree, summarise(answer.left_out)

    async def _exchange(
        self, request: dict[str, object], packs: Sequence[IO[bytes]], reply: IO[bytes]
    ) -> None:
        request |= {"root": WORKSPACE, "store": GUEST_STORE, "limits": asdict(self._scope.limits)}
        complaint = bytearray()
        argv = [*_PYTHON, _BOOT]
        async with self._sandbox.spawn(argv, cwd="/", env=_ENV, timeout=_SECONDS) as process:
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_feed, process, json.dumps(request).encode() + b"\n", packs)
                    tasks.start_soon(_keep_end, process, complaint)
                    await self._collect(process, reply)
            except* (SandboxLost, TransferFailed) as failures:
                raise failures.exceptions[0] from None
            try:
                code = (await process.wait()).exit_code
            except Refused as error:
                raise TransferFailed(f"The sandbox could not run Python: {error}") from error
        if code:
            said = complaint.decode(errors="replace").strip() or f"exit code {code}"
            raise _GuestFailure(
                f"Files could not be moved between the host and the sandbox: {said.rstrip('.')}.",
                "Check that the sandbox's disk and memory are not full.",
            )

    async def _collect(self, process: Process, reply: IO[bytes]) -> None:
        try:
            async for data in process.stdout:
                if reply.tell() + len(data) > self._scope.limits.total_bytes + _LONGEST_ANSWER:
                    raise refusal(f"it sent more than {self._scope.limits.total_bytes:,} bytes")
                reply.write(data)
            reply.flush()
        except OSError as error:
            raise TransferFailed(
                f"The sandbox's files could not be saved: {error.strerror}.",
                f"Make room on the disk that holds {self._store.folder}.",
            ) from error

    def _scratch(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._store.folder)  # /tmp may be small, or in memory


async def _feed(process: Process, request: bytes, packs: Sequence[IO[bytes]]) -> None:
    await process.stdin.send(_program() + request)
    for file in packs:
        for offset in range(0, _size(file), _PIECE):
            await process.stdin.send(os.pread(file.fileno(), _PIECE, offset))
    await process.stdin.aclose()


async def _keep_end(process: Process, complaint: bytearray) -> None:
    async for data in process.stderr:
        complaint[:] = (complaint + data)[-1000:]


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
