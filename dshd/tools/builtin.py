"""The tools that act in the sandbox."""

from typing import Any

from dshd.tools.base import Tool
from dshd.tools.files import Edit, Read, Write
from dshd.tools.search import Glob, Grep
from dshd.tools.shell import Bash, JobKill, JobOutput

SANDBOX_TOOLS: tuple[Tool[Any], ...] = (
    Bash(),
    Read(),
    Write(),
    Edit(),
    Glob(),
    Grep(),
    JobOutput(),
    JobKill(),
)
