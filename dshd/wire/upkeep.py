"""Housekeeping, health checks and terminals."""

from typing import Annotated, Literal

from pydantic import Field

from dshd.wire.base import Wire
from dshd.wire.options import Settings

KEPT_DAYS = 30  # how long sessions stay by default, and how long undo data is guarded


class Remove(Wire):
    settings: Settings  # its environment names the engine
    force: bool = False  # held work and recent undo data go too
    dry_run: bool = False


class Collect(Remove):
    older_than: float = Field(default=KEPT_DAYS, ge=0)  # days since a session was last used


class Spared(Wire):
    session: str
    why: str


class Freed(Wire):
    """What went, or in a dry run what would go."""

    sessions: tuple[str, ...] = ()
    containers: int = 0
    images: int = 0
    grants: int = 0
    engine_bytes: int = 0
    state_bytes: int = 0  # of the log and snapshots; a dry run cannot tell
    spared: tuple[Spared, ...] = ()
    warnings: tuple[str, ...] = ()


class Check(Wire):
    name: str
    status: Literal["ok", "note", "failed"]
    found: str
    cure: str = ""


_Cells = Annotated[int, Field(ge=0, le=65535)]
_Base64 = Annotated[str, Field(pattern="^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$")]


class OpenShell(Wire):
    settings: Settings
    size: tuple[_Cells, _Cells]  # rows, columns


class Keys(Wire):
    typed: _Base64 = ""
    size: tuple[_Cells, _Cells] | None = None
