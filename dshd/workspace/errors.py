"""Where the workspace's blocking work meets the event loop, and its failures meet the user."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import anyio.to_thread

from dshd.wire.errors import DshdError
from dshd.workspace.portable.git import GitFailure

T = TypeVar("T")
Args = TypeVarTuple("Args")


class TransferFailed(DshdError):
    """Files could not be moved into or out of a sandbox that is itself well."""


async def in_thread(work: Callable[[*Args], T], *args: *Args) -> T:
    try:
        return await anyio.to_thread.run_sync(work, *args)
    except (GitFailure, OSError) as failure:
        raise DshdError(
            f"The project's files could not be handled: {str(failure).rstrip('.')}.",
            "Check that `git status` works there, that you may write to it, "
            "and that the disk has room.",
        ) from failure
