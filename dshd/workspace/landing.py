"""Changing the user's files: the one place where the log, the journal and the disk meet."""

from collections.abc import Callable, Mapping

import anyio

from dshd.log.session import SessionLog
from dshd.wire.errors import DshdError
from dshd.wire.events import Payload
from dshd.wire.events.workspace import Changed, LandingStarted
from dshd.workspace.disk import Unexpected
from dshd.workspace.errors import in_thread
from dshd.workspace.journal import Journal
from dshd.workspace.projects import Project
from dshd.workspace.trees import SYMLINK, Deltas
from dshd.workspace.values import Candidate, Landing


def listed(deltas: Deltas) -> tuple[Changed, ...]:
    return tuple(Changed(path=path, status=delta.status) for path, delta in deltas.items())


async def write(
    project: Project,
    log: SessionLog,
    candidate: Candidate,
    outcome: Callable[[tuple[Changed, ...], dict[str, int]], Payload],
    modes: Mapping[str, int],
) -> Landing:
    """Write a candidate and log its `outcome`, or change nothing. Needs the project's lock."""
    if candidate.conflicts:
        return Landing(conflicts=candidate.conflicts, met=candidate.met)
    store, before, after = project.store, candidate.host, candidate.merged

    def look() -> tuple[tuple[Changed, ...], dict[str, int]]:
        store.keep(log.id, before, after, candidate.chosen)
        deltas = store.compare(before, after)
        gone = [p for p, (old, new) in deltas.items() if old and (not new or new.mode == SYMLINK)]
        return listed(deltas), project.host.disk.unusual_modes(gone)

    changes, removed_modes = await in_thread(look)
    with anyio.CancelScope(shield=True):
        seq = log.append(LandingStarted(before=before, after=after)).seq
        await log.sync()
        journal = Journal(str(project.host.root), log.id, seq, before, after, removed_modes)
        try:
            await in_thread(journal.carry_out, store, project.host.disk, modes)
        except Unexpected as raced:
            await project.conclude(journal, log, f"{raced.path} changed at the last moment.")
            return Landing(conflicts=(raced.path,))
        except DshdError as failure:
            await project.conclude(journal, log, failure.cause)
            raise DshdError(f"{failure.cause} Nothing landed.", failure.cure) from failure
        log.append(outcome(changes, removed_modes), [seq])
        await project.conclude(journal, log)
    await in_thread(project.note_landmarks)
    return Landing(changes, tree=after)
