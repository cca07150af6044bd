"""The projects that one daemon works on."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from dshd.log.session import SessionLog
from dshd.workspace.values import Location


async def locate(cwd: Path) -> Location:
    """The project that `cwd` is in. A home folder and `/` are refused (UsageError)."""
    raise NotImplementedError


class Projects:
    def __init__(self, state: Path) -> None: ...

    async def recover(self, open_log: Callable[[str], Awaitable[SessionLog]]) -> None:
        """At daemon start: revert each landing that was cut short, and say so in its log."""
        raise NotImplementedError
