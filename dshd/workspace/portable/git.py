"""Running git so that it runs nothing else."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any

# A repository's config can name programs for each of these.
_INERT = ("core.fsmonitor=", "core.hooksPath=/dev/null", "gc.auto=0")
_EXACT_BYTES = "* -text -eol -ident -filter -working-tree-encoding !merge !diff\n"
_STORE_CONFIG = """\
[core]
repositoryformatversion = 0
compression = 1
quotePath = false
fsync = {fsync}
fsyncMethod = batch
"""


class GitFailure(Exception):
    pass


@cache
def _program() -> str:
    # In full, or a relative entry in PATH would find a project's own `git`.
    if found := shutil.which("git"):
        return os.path.abspath(found)
    raise GitFailure("git is not installed")


@cache
def _environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name in ("GIT_CONFIG_GLOBAL", "GIT_EXEC_PATH")
    }
    return {
        **inherited,
        "LC_ALL": "C",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_ALLOW_PROTOCOL": "",  # or a partial clone would fetch; no config overrides this
        # Or glibc gives memory back after each file that git compresses, which doubles the time.
        "MALLOC_TOP_PAD_": str(4 << 20),
    }


class Git:
    """A way to call git: in which folder, with which variables and settings."""

    def __init__(self, folder: str, env: dict[str, str], config: tuple[str, ...] = _INERT) -> None:
        self.folder = folder
        self.env = env
        self._config = config

    @classmethod
    def repository(cls, folder: str) -> Git:
        """A person's repository, read with their settings."""
        return cls(folder, {"GIT_DIR": os.path.join(folder, ".git"), "GIT_WORK_TREE": folder})

    @classmethod
    def store(cls, folder: str) -> Git:
        """A bare repository of dshd's, which no outside setting reaches."""
        alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        return cls(folder, {"GIT_DIR": folder, **alone})

    def using(self, *config: str, **env: str) -> Git:
        return Git(self.folder, {**self.env, **env}, self._config + config)

    def over(self, folder: str, index: str) -> Git:
        """The same repository, with `folder` as its working tree."""
        env = {**self.env, "GIT_WORK_TREE": folder, "GIT_INDEX_FILE": index}
        return Git(folder, env, self._config)

    def borrowing(self, *folders: str) -> Git:
        """The same repository, which can also read the objects in these folders."""
        escaped = (folder.replace("\\", "\\\\").replace('"', '\\"') for folder in folders)
        return self.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=":".join(f'"{f}"' for f in escaped))

    def call(
        self,
        *args: str,
        feed: bytes | IO[bytes] = b"",
        into: IO[bytes] | None = None,
        timeout: float = 900,  # a FIFO named .gitignore would hold git for ever
    ) -> subprocess.CompletedProcess[bytes]:
        source: dict[str, Any] = {"input" if isinstance(feed, bytes) else "stdin": feed}
        try:
            return subprocess.run(
                **self._command(args),
                **source,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=timeout,
            )
        except (subprocess.TimeoutExpired, OSError) as error:
            slow = isinstance(error, subprocess.TimeoutExpired)
            raise GitFailure(f"git {args[0]}: {'timed out' if slow else error}") from error

    def run(
        self, *args: str, feed: bytes | IO[bytes] = b"", into: IO[bytes] | None = None
    ) -> bytes:
        return checked(self.call(*args, feed=feed, into=into)).stdout

    def line(self, *args: str, feed: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, feed=feed)).strip()

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(**self._command(args), **pipes, stderr=subprocess.DEVNULL)

    @contextmanager
    def streaming(self, *args: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Git's input and output. It is killed if the block fails."""
        with self.start(*args) as process:
            assert process.stdin
            assert process.stdout
            try:
                yield process.stdin, process.stdout
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            raise GitFailure(f"git {args[0]} exited with {process.returncode}")

    def _command(self, args: tuple[str, ...]) -> dict[str, Any]:
        settings = (word for setting in self._config for word in ("-c", setting))
        env = {**_environment(), **self.env}
        return {"args": [_program(), *settings, *args], "cwd": self.folder, "env": env}


def checked(result: subprocess.CompletedProcess[bytes]) -> subprocess.CompletedProcess[bytes]:
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip()[-1000:]
        raise GitFailure(said or f"git exited with {result.returncode}")
    return result


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(items: Iterable[str], end: str = "\0") -> bytes:
    return os.fsencode("".join(item + end for item in items))


def create_repository(folder: str, *, durable: bool) -> None:
    """What `git init` does, without a process, and so that files are stored byte for byte."""
    for name in ("objects/pack", "objects/info", "refs", "info"):
        os.makedirs(os.path.join(folder, name), exist_ok=True)
    write_whole(os.path.join(folder, "info/attributes"), _EXACT_BYTES)
    fsync = "objects,pack-metadata" if durable else "none"
    write_whole(os.path.join(folder, "config"), _STORE_CONFIG.format(fsync=fsync))
    write_whole(os.path.join(folder, "HEAD"), "ref: refs/heads/main\n")


def write_whole(path: str, text: str) -> None:
    """Several threads may write one file at once. Among its refs, git passes over a `.lock`."""
    content = os.fsencode(text)
    if os.path.isfile(path):  # replacing a file makes the disk write it out at once
        with suppress(OSError), open(path, "rb") as old:
            if old.read(len(content) + 1) == content:
                return
    draft = os.path.join(os.path.dirname(path), f"{os.getpid()}-{threading.get_ident()}.lock")
    with open(draft, "wb") as file:
        file.write(content)
    os.replace(draft, path)
