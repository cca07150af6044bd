"""One session's files."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from anyio.abc import TaskGroup

from dshd.log.session import SessionLog
from dshd.wire.events import Event, Payload
from dshd.wire.events.workspace import BroughtIn
from dshd.workspace.projects import Projects
from dshd.workspace.values import Candidate, Diff, Landing, Pending, Scope

Sandbox = Any
Containers = Any  # Containers(engine, image, ...): settled when dshd.sandbox's API is there


class Workspace:
    """Keep one a session. `tell(text)` queues a notice for the model (lost container, undo).

    `scope` may be replaced at any time; set it before `bring_in`, `apply` and `undo`.
    """

    def __init__(
        self,
        projects: Projects,
        root: Path,
        log: SessionLog,
        tasks: TaskGroup,
        tell: Callable[[str], None],
    ) -> None:
        self.scope = Scope()

    async def bring_in(self, turn: int, containers: Containers) -> BroughtIn:
        """Merge the host's files with held work; ready the container in the background."""
        raise NotImplementedError

    async def read(self, path: str) -> bytes | None:
        """A regular file of the session's latest snapshot."""
        raise NotImplementedError

    async def sandbox(self) -> Sandbox:
        """The running sandbox with the session's files. Call it for each tool call."""
        raise NotImplementedError

    async def snapshot(self, *, final: bool = True) -> None:
        """Save the sandbox's files: `final` when a turn ends. Free if no tool was run."""
        raise NotImplementedError

    async def stop(self) -> None:
        """Stop the container, which keeps its files."""
        raise NotImplementedError

    async def pending(self, under: Sequence[str] = ()) -> Pending:
        """The changes that have yet to land; `under` narrows them to files or folders."""
        raise NotImplementedError

    async def merge(self, paths: Collection[str]) -> Candidate:
        """Merge these pending paths with the host as it is now. Nothing is written."""
        raise NotImplementedError

    async def land(self, candidate: Candidate) -> Landing:
        """Write a candidate to the host, merging it again if the host has changed."""
        raise NotImplementedError

    async def apply(self, paths: Collection[str]) -> Landing:
        """`merge` and `land` in one go, which saves a look at the host."""
        raise NotImplementedError

    def hold(self, paths: Sequence[str], why: str) -> None:
        """Log that these paths stay in the session."""
        raise NotImplementedError

    async def undo(self) -> Landing:
        """Reverse the latest landing that still stands (Conflict if there is none)."""
        raise NotImplementedError

    async def branch(self, name: str, paths: Collection[str], message: str) -> str:
        """Commit these pending paths to a new branch of the user's repository."""
        raise NotImplementedError

    async def diff(self, paths: Collection[str]) -> Diff:
        """Of these pending paths."""
        raise NotImplementedError

    async def diff_turn(self, turn: int) -> Diff:
        raise NotImplementedError

    async def diff_session(self) -> Diff:
        raise NotImplementedError

    async def baseline(self, candidate: Candidate) -> str:
        """The session's first tree with the user's own edits, up to this candidate."""
        raise NotImplementedError

    async def load(self, sandbox: Sandbox, tree: str, *, holding: str | None = None) -> None:
        """Put a tree in a fresh sandbox, whose image may hold another already."""
        raise NotImplementedError

    async def fork(self, history: Sequence[Event[Payload]]) -> None:
        """Start from the files at the end of `history`, another session's events.

        Call it after the fork has adopted those events, if it does.
        """
        raise NotImplementedError
