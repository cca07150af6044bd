"""Removing containers whose files are all in snapshots. A session gets a new one on demand."""

import os
import time
from contextlib import suppress

import anyio

from dshd.agent.sessions import Sessions
from dshd.maintenance.records import Records, open_records
from dshd.sandbox import Backend
from dshd.sandbox.backend import ContainerInfo
from dshd.wire.errors import DshdError

DAY = 86_400
MOST_STOPPED = 20
STOPPED_DAYS = 7

_FIRST_SWEEP_SECONDS, _SWEEP_SECONDS = 60, 600
_LAST_SWEEP_SECONDS = 5  # the longest that it may hold up the daemon's exit
_LONGEST_BUILD_SECONDS = 3 * 3600


async def keep_swept(sessions: Sessions) -> None:
    """Sweep every back end that a log or a client has named, for as long as the daemon runs."""
    backends = sessions.services.backends
    try:
        await anyio.sleep(_FIRST_SWEEP_SECONDS)
        await _recall_backends(sessions)
        while True:
            for backend in backends:
                with suppress(DshdError):  # there is always a next time
                    await sweep(sessions, backend)
            await anyio.sleep(_SWEEP_SECONDS)
    finally:
        # Pods would soon end by themselves, and then nobody would be there to delete them.
        with anyio.move_on_after(_LAST_SWEEP_SECONDS, shield=True):
            for backend in backends:
                if sessions.stopping and not backend.durable:
                    with suppress(DshdError):
                        await sweep(sessions, backend, is_last=True)


async def _recall_backends(sessions: Sessions) -> None:
    backends = sessions.services.backends
    with suppress(DshdError):
        async with open_records(sessions) as records:
            for endpoint in await records.endpoints():
                with suppress(DshdError):  # `backends` remembers each one that is looked up
                    backends.at(endpoint) if endpoint else backends.named_by(os.environ)


async def sweep(sessions: Sessions, backend: Backend, *, is_last: bool = False) -> None:
    """Keep stopped containers only for the sessions that were used last, and lately."""
    stopped = [each for each in await backend.containers() if not each.running]
    if not stopped:
        return
    async with open_records(sessions) as records:
        owners = await records.owners([container.id for container in stopped])
        owning, since = set(owners.values()), (time.time() - STOPPED_DAYS * DAY) * 1000
        recent = [i.id for i in await records.sessions() if i.id in owning and i.updated > since]
        kept = set() if is_last else {*recent[:MOST_STOPPED], *sessions.alive}
        for container in stopped:
            if (owner := owners.get(container.id)) not in kept:
                await release(sessions, records, backend, container, owner)


async def release(
    sessions: Sessions,
    records: Records,
    backend: Backend,
    container: ContainerInfo,
    owner: str | None,
    dry_run: bool = False,
) -> bool:
    """Remove a container unless it is in use or has unsaved work. Returns whether it could go."""
    if owner is None:
        if _may_be_in_use(container) and container.id not in sessions.services.abandoned:
            return False
        if not dry_run:
            await backend.remove(container.id)
        return True
    state = await records.state(owner)
    live = sessions.alive.get(owner)
    if state is None or state.opened or (live and live.in_use):
        return False
    if dry_run:
        return True
    if live:
        await live.rest()
    return await backend.remove_if_stopped(container.id)


def _may_be_in_use(container: ContainerInfo) -> bool:
    """Whether a container could be a spare, a test run or a build, which no log names."""
    young = time.time() - container.created < _LONGEST_BUILD_SECONDS
    return container.from_this_process and (container.running or young)
