"""The plain values that the workspace's methods take and return."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from dshd.config.limits import TreeLimits
from dshd.wire.api import FileStat
from dshd.wire.events.workspace import Changed, Met, Omission
from dshd.workspace.trees import Deltas


@dataclass(frozen=True)
class Location:
    root: Path
    subfolder: str  # where commands start, relative to the root; "" for the root itself


@dataclass(frozen=True)
class Scope:
    """Which of the project's files the sandbox gets."""

    hidden: Callable[[str], bool]  # whether a rule denies reading it
    include: tuple[str, ...] = ()  # gitignore patterns for files that would be left out
    limits: TreeLimits = field(default_factory=TreeLimits)
    hiding_key: Callable[[], str | None] = lambda: None  # if known; it changes when `hidden` does

    def included(self, paths: Collection[str]) -> set[str]:
        if not (self.include and paths):
            return set()
        from pathspec import GitIgnoreSpec  # slow to import

        return set(GitIgnoreSpec.from_lines(self.include).match_files(paths))


@dataclass(frozen=True)
class Pending:
    """Changes that have yet to land: the difference between the trees `base` and `work`.

    A delta has only part of its file's change if single hunks were chosen.
    """

    base: str
    work: str
    deltas: Deltas = field(default_factory=dict)  # those that may land
    barred: Mapping[str, Omission] = field(default_factory=dict)  # why each of the others may not

    # For a branch:
    places: tuple[str, ...] = ()  # where it takes earlier work too; with none, everywhere
    commits: tuple["Commit", ...] = ()  # the agent's own, if they pass the write rules
    message: str | None = None  # the user's

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.deltas)

    def only(self, paths: Iterable[str]) -> "Pending":
        wanted = set(paths)
        return replace(self, deltas={p: delta for p, delta in self.deltas.items() if p in wanted})


class Commit(NamedTuple):
    message: str
    changes: Pending


class Tip(NamedTuple):
    """A commit whose files a session has in place of the user's, and the branch that is at it."""

    branch: str | None
    commit: str


@dataclass(frozen=True)
class Candidate:
    """Some changes, merged with the user's files or a branch. With `conflicts` it cannot land."""

    base: str
    chosen: str  # the base with those changes
    host: str  # or the base, if only the changed files were looked at
    merged: str
    conflicts: tuple[str, ...]
    met: tuple[Met, ...] = ()


@dataclass(frozen=True)
class Landing:
    """What was written to the user's files, or to a `branch`. With `conflicts`, nothing was."""

    changes: tuple[Changed, ...] = ()
    conflicts: tuple[str, ...] = ()
    tree: str | None = None  # what the host has afterwards, as far as it was looked at
    absent: tuple[str, ...] = ()  # changes that an undo did not find in the user's files
    met: tuple[Met, ...] = ()
    branch: str | None = None
    commit: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Diff:
    files: tuple[FileStat, ...] = ()
    patch: bytes = b""  # `git apply` takes it at the project's root
