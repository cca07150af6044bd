"""What the worker answers. It is untrusted, so every answer is checked against these types."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from dshd.sandbox.worker.excerpt import LONGEST

OutputText = Annotated[str, Field(max_length=LONGEST)]
Size = Annotated[int, Field(ge=0, lt=1 << 63)]


class WorkerReply(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)


class Refusal(WorkerReply):
    cause: str = Field(max_length=2000)
    code: str = Field(max_length=32)


class RealLimits(WorkerReply):
    """The limits that the kernel holds the container to, whatever its back end claims."""

    memory: float | None
    cpus: float | None
    processes: float | None


class Exit(WorkerReply):
    """How a command ended."""

    exit_code: int = Field(ge=0, le=255)  # 128 + N after signal N, as in a shell
    signal: int | None = Field(default=None, ge=1, le=64)
    timed_out: bool = False
    stopped: bool = False
    memory_killed: bool = False  # while it ran, the kernel killed a process for lack of memory
    over_limit: Literal["disk", "processes"] | None = None  # it was killed for passing this limit


class RunResult(Exit):
    output: OutputText  # stdout and stderr merged; if long, its two ends and where the whole is


class JobReport(WorkerReply):
    output: OutputText  # since the last report
    exit: Exit | None  # None while the job runs


class FileSize(WorkerReply):
    size: Size


class DiskReport(WorkerReply):
    free: Size  # on the file system that holds the container, which others share
    taken: Size  # from that since the last report, whatever has been given back


class Completed(NamedTuple):
    exit: Exit
    stdout: bytes
    stderr: bytes
