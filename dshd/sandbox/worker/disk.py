"""Watches the disk's free space, so that the daemon need not keep asking each sandbox."""

import os
from contextlib import suppress

from . import processes
from .link import Request, ServedCall

_INTERVAL = 0.5


class DiskWatch:
    def __init__(self) -> None:
        self._free = _free_bytes()
        self._checked = self.grew_after = 0.0  # the latest check, and the one before it

    def wait(self, call: ServedCall, request: Request) -> None:
        """Reply once more than `bytes` have gone since the last reply, or after `seconds`."""
        give_up, taken = call.loop.now() + request["seconds"], 0

        def check() -> None:
            nonlocal taken
            before, self._free = self._free, _free_bytes()
            self.grew_after, self._checked = self._checked, call.loop.now()
            taken += max(before - self._free, 0)
            if taken > request["bytes"] or call.loop.now() >= give_up:
                call.reply(free=self._free, taken=taken)
            else:
                call.loop.after(_INTERVAL, check)

        check()


def _free_bytes() -> int:
    volume = os.statvfs("/")
    return volume.f_bavail * volume.f_frsize


def unlinked(call: ServedCall, request: Request) -> None:
    """Reply with the size of the files that are deleted, but still open."""
    sizes = {}
    for pid in processes.pids():
        with suppress(OSError):
            for entry in list(os.scandir(f"/proc/{pid}/fd")):
                details = entry.stat()
                if not details.st_nlink:
                    sizes[details.st_ino] = details.st_blocks * 512
    call.reply(size=sum(sizes.values()))
