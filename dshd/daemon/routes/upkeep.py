"""Removing sessions and what they leave behind."""

from dshd.daemon.http import AllSessions, Found, new_router
from dshd.upkeep import cleaning
from dshd.wire.upkeep import Collect, Freed, Remove

router = new_router()


@router.post("/sessions/{session}/remove")
async def remove(body: Remove, info: Found, sessions: AllSessions) -> Freed:
    """Delete a session with its subtasks, container, snapshots and grants."""
    return await cleaning.remove(sessions, info, body)


@router.post("/gc")
async def collect(body: Collect, sessions: AllSessions) -> Freed:
    """Delete old sessions, idle containers, and the images and snapshots that nothing needs."""
    return await cleaning.collect(sessions, body)
