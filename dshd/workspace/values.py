"""What the workspace takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dshd.config.limits import TreeLimits
from dshd.wire.api import FileStat
from dshd.wire.events.workspace import Changed, LeftOut, Status


@dataclass(frozen=True)
class Location:
    root: Path
    subfolder: str  # where commands start, relative to the root; "" for the root itself


@dataclass(frozen=True)
class Scope:
    """Which of the project's files the sandbox gets."""

    hidden: Callable[[str], bool] = lambda path: False  # whether a rule denies reading it
    include: tuple[str, ...] = ()  # gitignore patterns for files that would be left out
    limits: TreeLimits = field(default_factory=TreeLimits)


@dataclass(frozen=True)
class Change:
    path: str
    status: Status
    escapes: bool = False  # a symlink that leaves the project
    bare_repository: bool = False  # part of a folder that git would take for a repository
    exposes: bool = False  # ignore rules that would let files that the user ignores into the copy


@dataclass(frozen=True)
class Pending:
    changes: tuple[Change, ...] = ()
    left_out: tuple[LeftOut, ...] = ()  # new files that never land

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)

    def under(self, places: Sequence[str]) -> "Pending":
        """Only the changes at these files, or in these folders; "" is the root."""
        folders = tuple(f"{place.rstrip('/')}/" if place else "" for place in places)
        within = (change for change in self.changes if f"{change.path}/".startswith(folders))
        return Pending(tuple(within), self.left_out)


@dataclass(frozen=True)
class Candidate:
    """Some of a session's changes, merged with the host. With `conflicts` it cannot land."""

    base: str
    chosen: str  # the base with those changes
    host: str  # or the base, if only the changed files were looked at
    merged: str
    conflicts: tuple[str, ...]


@dataclass(frozen=True)
class Landing:
    """What was written to the host. With `conflicts`, nothing was."""

    changes: tuple[Changed, ...] = ()
    conflicts: tuple[str, ...] = ()
    host_changed: bool = False  # since the candidate was made


@dataclass(frozen=True)
class Diff:
    files: tuple[FileStat, ...] = ()
    patch: bytes = b""  # `git apply` takes it at the project's root
