"""What policy is asked about. Paths are the sandbox's own, and absolute."""

from dataclasses import dataclass

WORKSPACE = "/workspace"


@dataclass(frozen=True, slots=True)
class RunLine:
    line: str
    cwd: str = WORKSPACE


@dataclass(frozen=True, slots=True)
class ReadPath:
    path: str


@dataclass(frozen=True, slots=True)
class WritePath:
    path: str


@dataclass(frozen=True, slots=True)
class Connect:
    host: str
    port: int


@dataclass(frozen=True, slots=True)
class UseTool:
    name: str
    # A tool whose effects are judged needs no `allow` of its own, yet can be asked for or denied.
    needs_allow: bool = True


Action = RunLine | ReadPath | WritePath | Connect | UseTool


def bash_call(line: str, cwd: str = WORKSPACE) -> list[Action]:
    return [UseTool("bash", needs_allow=False), RunLine(line, cwd)]
