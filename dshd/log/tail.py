"""The end of a log, found without reading the rest."""

from contextlib import closing

from dshd.log.database import Database
from dshd.wire.events.loop import (
    AssistantChunk,
    AssistantMessage,
    RequestError,
    StepEnd,
    StepStart,
    TurnEnd,
)

_ENOUGH_CHARACTERS = 1 << 21


def last_steps(database: Database, session: str, before: int, steps: int) -> list[str]:
    """The events of the last `steps` steps before seq `before`, or of fewer if they are large.

    No step is cut. Chunks are left out, except those of a reply that is still arriving.
    """
    lines: list[str] = []
    room, arriving = _ENOUGH_CHARACTERS, True
    with closing(database.backwards(session, before)) as rows:
        for kind, line in rows:
            if kind in (StepEnd.type, TurnEnd.type) and (steps <= 0 or room <= 0):
                break
            if kind == StepStart.type:
                steps -= 1
            if kind in (AssistantMessage.type, RequestError.type):
                arriving = False
            if arriving or kind != AssistantChunk.type:
                lines.append(line)
                room -= len(line)
    return lines[::-1]
