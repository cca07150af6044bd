"""Removing containers whose files are all in snapshots. A session gets a new one on demand."""

import time
from collections.abc import Sequence
from contextlib import suppress

import anyio

from dshd.agent.sessions import Sessions
from dshd.sandbox import Engine, inventory
from dshd.sandbox.inventory import Container
from dshd.upkeep.records import Records, open_records
from dshd.wire.errors import DshdError

DAY = 86_400
MOST_STOPPED = 20
STOPPED_DAYS = 7

_FIRST_SWEEP_SECONDS, _SWEEP_SECONDS = 60, 600
_LONGEST_BUILD_SECONDS = 3 * 3600


async def keep_swept(sessions: Sessions) -> None:
    await anyio.sleep(_FIRST_SWEEP_SECONDS)
    while True:
        for engine in sessions.services.engines:
            with suppress(DshdError):  # there is always a next time
                await sweep(sessions, engine)
        await anyio.sleep(_SWEEP_SECONDS)


async def sweep(sessions: Sessions, engine: Engine) -> None:
    """Keep stopped containers only for the sessions that were used last, and lately."""
    stopped = [each for each in await inventory.containers(engine) if not each.running]
    if not stopped:
        return
    async with open_records(sessions) as records:
        owners = await records.owners([container.id for container in stopped])
        owning, since = set(owners.values()), (time.time() - STOPPED_DAYS * DAY) * 1000
        recent = [i.id for i in await records.sessions() if i.id in owning and i.updated > since]
        kept = {*recent[:MOST_STOPPED], *sessions.alive}
        for container in stopped:
            if (owner := owners.get(container.id)) not in kept:
                await release(sessions, records, engine, container, owner)


async def release_all(
    sessions: Sessions, records: Records, engine: Engine, among: Sequence[Container], dry_run: bool
) -> list[Container]:
    owners = await records.owners([container.id for container in among])
    return [
        container
        for container in among
        if await release(sessions, records, engine, container, owners.get(container.id), dry_run)
    ]


async def release(
    sessions: Sessions,
    records: Records,
    engine: Engine,
    container: Container,
    owner: str | None,
    dry_run: bool = False,
) -> bool:
    """Remove it unless it is in use or has unsaved work, and say whether it could go."""
    if owner is None:
        if _may_be_in_use(container) and container.id not in sessions.services.abandoned:
            return False
        if not dry_run:
            await engine.remove(container.id)
        return True
    state = await records.state(owner)
    live = sessions.alive.get(owner)
    if state is None or state.opened or (live and live.in_use):
        return False
    if dry_run:
        return True
    if live:
        await live.rest()
    return await engine.remove_if_stopped(container.id)


def _may_be_in_use(container: Container) -> bool:
    """No log names the container of a spare, a test run or a build."""
    young = time.time() - container.created < _LONGEST_BUILD_SECONDS
    return container.from_this_process and (container.running or young)
