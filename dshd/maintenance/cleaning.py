"""`dshd rm` and `dshd gc`: sessions go first, and then all that only they needed."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from dshd.agent.held_backup import read_backups
from dshd.agent.sessions import Sessions
from dshd.environment.builder import TREE_LABEL
from dshd.environment.project import PROJECT_LABEL
from dshd.maintenance.containers import DAY, release
from dshd.maintenance.records import Records, open_records
from dshd.maintenance.removal import Removal, removing
from dshd.sandbox import Backend
from dshd.sandbox.backend import ContainerInfo, ImageInfo
from dshd.wire.api import Collect, Freed, Remove, SessionInfo, Spared
from dshd.wire.errors import Conflict, DshdError
from dshd.wire.events.sandbox import Endpoint
from dshd.workspace.errors import in_thread
from dshd.workspace.journal import JOURNAL
from dshd.workspace.snapshot_repo import bytes_in, delete_store, free_snapshots

_REMOVED_AT_ONCE = 50  # running sessions cannot commit meanwhile


async def remove(sessions: Sessions, info: SessionInfo, request: Remove) -> Freed:
    if info.parent:
        raise Conflict(
            f"Session {info.id} is a subtask.", f"It goes with its parent, {info.parent}."
        )
    store = sessions.services.projects[Path(info.project)].store.folder
    async with open_records(sessions) as records:
        job = _Cleaning(sessions, records, request, await records.sessions())
        before = await job.state_size(store)
        async with removing(sessions, records) as removal:
            await job.remove(removal, info)
        was_last = info.project not in job.projects
        await job.remove_abandoned([Path(info.project)] if was_last else [])
        await job.free_state([info.project], None)
        return job.result.summary(before - await job.state_size(store))


async def collect(sessions: Sessions, request: Collect) -> Freed:
    stores = sessions.services.home.state / "snapshots"
    async with open_records(sessions) as records:
        job = _Cleaning(sessions, records, request, await records.sessions())
        before, projects = await job.state_size(stores), job.projects
        await job.remove_older((time.time() - request.older_than * DAY) * 1000)
        await job.remove_abandoned(sessions.services.spares.projects)
        kept_images = None
        with job.result.warning():
            kept_images = await job.remove_images(used=await job.remove_idle())
        projects.update(image.labels.get(PROJECT_LABEL, "") for image in kept_images or ())
        await job.free_state(projects, kept_images)
        if kept_images is not None and not request.dry_run:
            await job.delete_stray_stores(projects)
        return job.result.summary(before - await job.state_size(stores))


@dataclass
class _Result:
    """What a cleaning has removed so far, and what it could not."""

    sessions: list[str] = field(default_factory=list)
    containers: list[ContainerInfo] = field(default_factory=list)
    image_sizes: list[int] = field(default_factory=list)
    grants: int = 0
    spared: list[Spared] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def warning(self) -> Iterator[None]:
        """What fails in the block is left for the next `dshd gc`, and the rest goes on."""
        try:
            yield
        except DshdError as error:
            self.warnings.append(f"{error} Then run `dshd gc` to free the rest.")

    def summary(self, state_bytes: int) -> Freed:
        return Freed(
            sessions=tuple(self.sessions),
            containers=len(self.containers),
            images=len(self.image_sizes),
            grants=self.grants,
            engine_bytes=sum(each.size for each in self.containers) + sum(self.image_sizes),
            state_bytes=max(state_bytes, 0),
            spared=tuple(self.spared),
            warnings=tuple(dict.fromkeys(self.warnings)),
        )


class _Cleaning:
    """The steps of one `dshd rm` or `dshd gc`. In a dry run they only fill in `result`."""

    def __init__(
        self, sessions: Sessions, records: Records, request: Remove, found: Sequence[SessionInfo]
    ) -> None:
        self.result = _Result()
        self._sessions, self._services = sessions, sessions.services
        self._records, self._request = records, request
        self._remaining = {info.id: info for info in found}
        self._subtasks: defaultdict[str | None, list[str]] = defaultdict(list)
        self._attempts: defaultdict[str | None, list[SessionInfo]] = defaultdict(list)
        for info in found:
            self._subtasks[info.parent].append(info.id)
            self._attempts[info.attempt_of].append(info)
        self._abandoned: dict[str, Endpoint | None] = {}  # containers that nobody needs any more

    @property
    def _backend(self) -> Backend:
        return self._services.backends.named_by(self._request.settings.env)

    @property
    def projects(self) -> set[str]:
        """The projects that still have a session."""
        return {info.project for info in self._remaining.values()}

    async def remove(self, removal: Removal, info: SessionInfo) -> None:
        attempts = self._attempts[info.id]
        passed_over = await self._records.ranked_attempts(info.id) if attempts else ()
        await self._remove(removal, info, self._request)
        for attempt in attempts:
            force = self._request.force or attempt.id in passed_over
            with self._sparing(attempt):
                request = self._request.model_copy(update={"force": force})
                await self._remove(removal, attempt, request)

    @contextmanager
    def _sparing(self, info: SessionInfo) -> Iterator[None]:
        try:
            yield
        except Conflict as refusal:
            self.result.spared.append(Spared(session=info.id, why=refusal.cause))

    async def _remove(self, removal: Removal, info: SessionInfo, request: Remove) -> None:
        subtasks = self._subtasks[info.id]
        if left := await removal.add(info, subtasks, request):
            self._abandoned[left.container] = left.endpoint
            if not self._request.dry_run:  # its engine may be out of reach for now
                self._services.abandoned.add(left.container)
        self.result.sessions.append(info.id)
        family = {info.id, *subtasks}
        for session in family:
            self._remaining.pop(session, None)
        grants = self._services.approvals.grants
        for grant in grants.stored():
            if grant.session in family:
                self.result.grants += 1
                if not self._request.dry_run:
                    grants.revoke(grant.id)

    async def remove_older(self, than: float) -> None:
        alone = [i for i in self._remaining.values() if i.attempt_of not in self._remaining]
        old = [info for info in alone if not info.parent and info.updated <= than]
        for start in range(0, len(old), _REMOVED_AT_ONCE):
            batch = old[start : start + _REMOVED_AT_ONCE]
            async with removing(self._sessions, self._records) as removal:
                await removal.look_ahead(batch, self._request.force)
                for info in batch:
                    with self._sparing(info):
                        await self.remove(removal, info)

    async def remove_abandoned(self, spares_of: Collection[Path]) -> None:
        """Remove the containers of removed sessions, and these projects' spares."""
        for project in spares_of:
            if spare := await self._services.spares.give_up(project, dry_run=self._request.dry_run):
                self._abandoned[spare.sandbox.id] = spare.sandbox.endpoint
        among: defaultdict[Backend, list[str]] = defaultdict(list)
        for container_id, endpoint in self._abandoned.items():  # old logs name no endpoint
            with self.result.warning():
                backend = self._services.backends.at(endpoint) if endpoint else self._backend
                among[backend].append(container_id)
        for backend, ids in among.items():
            with self.result.warning():
                for container in await backend.containers(ids, sizes=True):
                    if not self._request.dry_run:
                        await backend.remove(container.id)
                    self.result.containers.append(container)

    async def remove_idle(self) -> set[str]:
        """Remove each container that has nothing to lose. Returns the images of the others."""
        backend, gone = self._backend, {each.id for each in self.result.containers}
        listed = [each for each in await backend.containers(sizes=True) if each.id not in gone]
        owners, used = await self._records.owners([each.id for each in listed]), set()
        for each in listed:
            owner, dry_run = owners.get(each.id), self._request.dry_run
            if await release(self._sessions, self._records, backend, each, owner, dry_run):
                self.result.containers.append(each)
            else:
                used.add(each.image)
        return used

    async def remove_images(self, used: Collection[str]) -> list[ImageInfo]:
        """Keep the newest image of each project that has sessions. Returns all that stay."""
        wanting, kept = self.projects, []
        for image in await self._backend.images.saved():
            project = image.labels.get(PROJECT_LABEL, "")
            wanted = project in wanting or self._in_use(project)
            wanting.discard(project)
            if wanted or image.id in used or not await self._remove_image(image):
                kept.append(image)
        shared = await self._backend.images.outdated()
        with self.result.warning():
            shared[:0] = await self._unneeded_additions({*used, *(each.id for each in kept)})
        for image in {each.id: each for each in shared if each.id not in used}.values():
            await self._remove_image(image)
        return kept

    async def _unneeded_additions(self, needed: set[str]) -> list[ImageInfo]:
        """The images for `tools` and `packages`, less that of each project's latest session."""
        if not await self._backend.images.additions(needed):
            return []
        latest: dict[str, str] = {}
        for session, image in (await self._records.images()).items():
            if info := self._remaining.get(session):
                latest.setdefault(info.project, image)
        found = await self._backend.images.additions({*needed, *latest.values()})
        if found and any(live.in_use for live in self._sessions.alive.values()):
            raise Conflict(  # it may have just built one, and have no container yet
                "A session is at work, so the images for `tools` and `packages` stay.",
                "Let it finish.",
            )
        return found

    async def _remove_image(self, image: ImageInfo) -> bool:
        size = await self._backend.images.size(image)
        with self.result.warning():
            if self._request.dry_run or await self._backend.images.remove_unless_used(image):
                self.result.image_sizes.append(size)
                return True
        return False

    async def free_state(
        self, projects: Collection[str], images: Sequence[ImageInfo] | None
    ) -> None:
        if self._request.dry_run:
            return
        trees = None if images is None else {image.labels.get(TREE_LABEL, "") for image in images}
        holders = await self._holders()
        for root in projects:
            with self.result.warning():
                await self._free_snapshots(root, holders.get(root, ()), trees)
        with self.result.warning():
            await self._records.shrink()

    async def _holders(self) -> dict[str, list[str]]:
        """Each project's sessions that have a note of held work, even if their log is lost."""
        holders = defaultdict(list)
        for name, backup in await anyio.to_thread.run_sync(list, read_backups(self._services.home)):
            holders[backup.start.project].append(name)
        return holders

    async def _free_snapshots(
        self, root: str, holders: Collection[str], trees: Collection[str] | None
    ) -> None:
        project, store = self._services.projects[Path(root)], self._services.store
        if not project.store.folder.exists():
            return
        async with project.exclusively():
            if self._in_use(root):
                raise Conflict(
                    f"A session is at work in {root}, so its old snapshots stay.", "Let it finish."
                )
            needed = {i for i, live in self._sessions.alive.items() if str(live.root) == root}
            needed.update(i.id for i in await store.read(lambda base: base.sessions(root, -1)))
            await in_thread(free_snapshots, project.store, needed.union(holders), trees)

    async def delete_stray_stores(self, projects: Collection[str]) -> None:
        """Delete the stores of projects that no session, note of held work or image names."""
        services = self._services
        roots = {*projects, *await self._holders()}
        roots.update(info.project for info in await self._records.sessions())
        roots.update(str(live.root) for live in self._sessions.alive.values())
        named = {services.projects[Path(root)].store.folder.name for root in roots}
        strays = [
            # Moved at once, before a new session could take it up.
            folder.rename(folder.with_suffix(".stray"))
            for folder in list(services.home.state.glob("snapshots/*"))
            if folder.name not in named and not (folder / JOURNAL).exists()
        ]
        for folder in strays:
            await in_thread(delete_store, folder)

    def _in_use(self, project: str) -> bool:
        alive = self._sessions.alive.values()
        return any(live.in_use and str(live.root) == project for live in alive)

    async def state_size(self, snapshots: Path) -> int:
        database = self._services.home.database
        paths = [snapshots, *database.parent.glob(f"{database.name}*")]
        return await anyio.to_thread.run_sync(bytes_in, paths)
