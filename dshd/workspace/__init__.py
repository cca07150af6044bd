"""Snapshots, transfer, landing and undo."""

from dshd.workspace.notices import describe_arrival
from dshd.workspace.projects import Projects, locate
from dshd.workspace.values import (
    Candidate,
    Change,
    Diff,
    FileStat,
    Landing,
    Limits,
    Location,
    Pending,
    Scope,
)
from dshd.workspace.workspace import Workspace

__all__ = [
    "Candidate",
    "Change",
    "Diff",
    "FileStat",
    "Landing",
    "Limits",
    "Location",
    "Pending",
    "Projects",
    "Scope",
    "Workspace",
    "describe_arrival",
    "locate",
]
