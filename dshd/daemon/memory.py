"""Keeps the daemon's memory to what its sessions need now, however long it has run."""

import ctypes
import gc
from contextlib import suppress

import anyio

from dshd.agent.external.conversation import Conversation
from dshd.agent.history.report import TurnSummaries
from dshd.agent.model.instructions import ToldNotes
from dshd.agent.model.news import Arrival
from dshd.agent.outcome.evaluate import LandingAnswers
from dshd.agent.outcome.land import VerdictState
from dshd.agent.sessions import Sessions
from dshd.daemon.http import TurnEnds
from dshd.log.context_usage import ContextUsage
from dshd.log.database import LogFailure
from dshd.log.progress import Progress
from dshd.log.session import View
from dshd.log.summary import Summary
from dshd.log.transcript import Transcript
from dshd.tools.seen_files import SeenFiles
from dshd.wire.views import Inbox, Tally
from dshd.workspace.losses import GitWipes
from dshd.workspace.message import Accounts
from dshd.workspace.state import State

# Every view that dshd itself asks for. One that is missing here still works, but its first use
# in a long session holds up the event loop while the session is read again.
VIEWS: tuple[type[View], ...] = (
    TurnSummaries,
    Accounts,
    Arrival,
    LandingAnswers,
    ContextUsage,
    Conversation,
    GitWipes,
    Inbox,
    Progress,
    SeenFiles,
    VerdictState,
    State,
    Summary,
    Tally,
    ToldNotes,
    Transcript,
    TurnEnds,
)

INTERVAL_SECONDS = 20.0


async def trim_memory(sessions: Sessions) -> None:
    """Free old events now and then, and collect garbage whenever no session would wait for it."""
    while True:
        await anyio.sleep(INTERVAL_SECONDS)
        await _forget_old_events(sessions)
        if not sessions.busy:
            gc.collect()  # sessions are full of cycles, and an idle daemon never collects by itself
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what is freed
            await anyio.to_thread.run_sync(trim, 0)


async def _forget_old_events(sessions: Sessions) -> None:
    for session in list(sessions.alive.values()):
        with suppress(LogFailure):  # on a full disk, the events exist only in memory
            await session.log.forget(VIEWS)
