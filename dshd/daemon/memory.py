"""Keeps the daemon's memory to what its sessions need now, however long it has run."""

import ctypes
import gc
import resource
from collections.abc import Callable
from pathlib import Path

import anyio

from dshd.agent.sessions import Sessions

INTERVAL_SECONDS = 20.0
MOST_IDLE_GROWTH = 20 * 10**6  # bytes


async def keep_lean(sessions: Sessions, renew_if_idle: Callable[[], None]) -> None:
    """Python's heap hardly shrinks after a busy spell, so only a fresh start gives that back."""
    at_start = _resident_bytes()
    while True:
        await anyio.sleep(INTERVAL_SECONDS)
        await _forget_old_events(sessions)
        gc.collect()  # turns and sessions are full of cycles, and an idle daemon collects nothing
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what is freed
            await anyio.to_thread.run_sync(trim, 0)
        if _resident_bytes() - at_start > MOST_IDLE_GROWTH:
            renew_if_idle()


async def _forget_old_events(sessions: Sessions) -> None:
    for session in list(sessions.alive.values()):
        await session.log.forget()


def _resident_bytes() -> int:
    """0 where there is no /proc."""
    figures = Path("/proc/self/statm")
    return int(figures.read_text().split()[1]) * resource.getpagesize() if figures.exists() else 0
