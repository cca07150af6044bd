"""Keeps the daemon's memory to what its sessions need now, however long they have run."""

import ctypes
import gc

import anyio

from dshd.agent.sessions import Sessions

_INTERVAL_SECONDS = 20


async def keep_lean(sessions: Sessions) -> None:
    while True:
        await anyio.sleep(_INTERVAL_SECONDS)
        await _forget_old_events(sessions)
        gc.collect()  # turns and sessions are full of cycles, and an idle daemon collects nothing
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what is freed
            await anyio.to_thread.run_sync(trim, 0)


async def _forget_old_events(sessions: Sessions) -> None:
    for session in list(sessions.alive.values()):
        await session.log.forget()
