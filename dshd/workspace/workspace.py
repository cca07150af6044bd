"""The agent's copy of the project: a container, kept in step with the log and the user's files."""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

import anyio
import anyio.from_thread
from anyio.abc import TaskGroup

from dshd.log.session import SessionLog
from dshd.sandbox import ContainerGone, Sandbox, SandboxLost
from dshd.sandbox.disruptions import despite_disruptions
from dshd.wire.errors import DshdError
from dshd.wire.events.workspace import BroughtIn, LeftOut, Loaded, Lost, Opened
from dshd.workspace.arriving import Arriving, Preview
from dshd.workspace.browser import Browser, T, browse
from dshd.workspace.checkout import read_checkout, read_head
from dshd.workspace.containers import Containers, OutOfReach, SandboxSource, UnusedSandbox
from dshd.workspace.copy_in import arrive, newly_hidden
from dshd.workspace.errors import TransferFailed, in_thread
from dshd.workspace.git_view import GitView, read_git_view
from dshd.workspace.guest_link import TransferHelper
from dshd.workspace.history import History
from dshd.workspace.notices import (
    describe_arrival,
    describe_git_gaps,
    describe_loss,
    describe_not_copied,
)
from dshd.workspace.omissions import summarise
from dshd.workspace.pending import barred_if_new, pending
from dshd.workspace.projects import Project
from dshd.workspace.shelf import describe
from dshd.workspace.state import State
from dshd.workspace.transfer import Gaps, Survey, Transfer
from dshd.workspace.values import Scope, Tip


@dataclass
class _Readying:
    done: anyio.Event = field(default_factory=anyio.Event)
    error: Exception | None = None
    _creating: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def want_no_new_sandbox(self) -> None:
        """On a full cluster, the wait for one can be long."""
        self._creating.cancel()

    async def new_sandbox(self, source: SandboxSource, session: str) -> UnusedSandbox:
        if not self._creating.cancel_called:
            with anyio.CancelScope() as self._creating:
                return await source.create(session)
        raise SandboxLost("it was stopped before it had started")


class SessionSandbox:
    """A session's running container, which outlives each turn and its `Workspace`."""

    def __init__(self, tasks: TaskGroup) -> None:
        self.tasks = tasks
        self.lock = anyio.Lock()
        self.helper = TransferHelper(tasks)
        self.latest: Sandbox | None = None
        self.equipped: Sandbox | None = None
        self.lent: Sandbox | None = None  # the log knows that tools may change this one
        self.lender: Workspace | None = None
        self.readying: _Readying | None = None
        self.view = GitView()  # the user's repository, when the latest turn began

    @property
    def running(self) -> Sandbox | None:
        return self.latest if self.latest and self.latest.alive else None

    async def stop(self) -> None:
        """The container keeps its files."""
        if self.readying:
            self.readying.want_no_new_sandbox()
        async with self.lock:
            await self.wait_until_idle()
            if self.latest:
                await self.latest.close()

    async def glance(self) -> None:
        """Save the files that a turn is working on, if there is one, so that they can be seen."""
        if self.lender and self.lent and self.lent.alive:
            with suppress(DshdError):  # a file may be half written; the last snapshot will do
                await self.lender.snapshot(final=False)

    async def wait_until_idle(self) -> _Readying | None:
        if readying := self.readying:
            await readying.done.wait()
        return readying


class Workspace:
    """Fills, snapshots and replaces a session's container. `scope` is all that it may be given.

    `tell(text)` queues a notice for the model.
    """

    def __init__(
        self,
        project: Project,
        log: SessionLog,
        scope: Scope,
        tell: Callable[[str], None],
        live: SessionSandbox,
        containers: Containers,
    ) -> None:
        self._project = project
        self._log = log
        self._scope = project.guard(scope)
        self._tell = tell
        self._live = live
        self._containers = containers
        self._arrival: BroughtIn | None = None
        self._arriving: Arriving | None = None

    @property
    def _state(self) -> State:
        return self._log.view(State)

    @property
    def git_key(self) -> str:
        """Changes whenever git would answer otherwise in a sandbox that has the same files."""
        return self._live.view.key

    @property
    def is_arriving(self) -> bool:
        """Whether the turn has begun on a preview, and its files are not yet in a snapshot."""
        return self._preview is not None

    @property
    def first_head(self) -> str | None:
        """The commit that the session's first files came with."""
        if preview := self._preview:
            return preview.view.refs.head if preview.view.refs else None
        return self._state.first_head

    @property
    def _preview(self) -> Preview | None:
        return self._arriving.preview if self._arriving else None

    async def start_bringing_in(self, turn: int, tip: Tip | None, stack: AsyncExitStack) -> str:
        """As `bring_in`, but a new session's many files are stored while the turn goes on.

        That stops when `stack` is left. The result is what to tell the model of its files.
        """
        if self._state.started:
            return describe_arrival(await self.bring_in(turn, tip))
        arriving = self._arriving = Arriving()
        self._live.tasks.start_soon(arriving.run, partial(self.bring_in, turn, tip))
        stack.push_async_callback(arriving.stop)
        return describe_not_copied((await arriving.first_news()).left_out)

    async def wait_for_files(self) -> None:
        """Return once the user's files are in a snapshot, or raise why they cannot be."""
        if self._arriving:
            await self._arriving.result()

    async def bring_in(self, turn: int, tip: Tip | None = None) -> BroughtIn:
        """Merge the user's files, or those of a `tip`, with held work at the start of a turn."""
        try:
            await self.rescue()
        except TransferFailed as failure:  # only the agent can mend that, so the turn goes on
            self._tell(f"{failure.cause} Nothing can land until you mend that.")
            arrival = BroughtIn(turn=turn, base=self._state.base, work=self._state.work)
        else:
            arrival = await self._arrive(turn, tip)
        self._arrival = self._log.append(arrival).data
        return arrival

    async def bring_in_like(self, other: "Workspace") -> None:
        """Start the turn from just the files that `other` did, whatever the host has by now."""
        arrival = other._arrival
        assert arrival, "its files have come in"
        await in_thread(self._project.store.keep, self._log.id, arrival.base, arrival.work)
        self._live.view = other._live.view
        self._log.append(arrival)

    async def give_up_container(self, why: str) -> None:
        async with self._live.lock:
            await self._drop_when_idle(why)

    async def rescue(self) -> None:
        """Save the files of a container that a crash left in use."""
        if self._state.opened:
            async with self._project.exclusively():
                pass  # snapshots may be being freed, and a new one has no ref at first
            await self.snapshot()

    async def warm_up(self, source: SandboxSource) -> None:
        """Ready a container in the background: a new one, if the image has changed."""
        async with self._live.lock:
            loaded = self._state.container
            if loaded and loaded.image != source.image and not self._state.opened:
                await self._drop_when_idle("the image changed")
            self._begin_readying(source)

    async def sandbox(self, source: SandboxSource, *, only_reads: bool = False) -> Sandbox:
        """The running sandbox with the session's files. Ask again for each tool call.

        A turn that `only_reads` needs no snapshot at its end.
        """
        live = self._live
        if live.lent and live.lent.alive:
            return live.lent
        async with live.lock:
            while (sandbox := self._ready()) is None:
                self._begin_readying(source)
                if (readying := await live.wait_until_idle()) and readying.error:
                    raise readying.error
            if not only_reads:
                if not self._state.opened:
                    self._log.append(Opened())
                await self._log.sync()  # or, after a crash, nobody would look for the work
                live.lent, live.lender = sandbox, self
            return sandbox

    async def snapshot(self, *, final: bool = True) -> None:
        """Save the sandbox's files: `final` when a turn ends. Free if no tool was run."""
        await self.wait_for_files()
        async with self._live.lock:
            if final:
                self._live.lent = self._live.lender = None
            try:
                await self._snapshot(final)
            except SandboxLost:
                await self._snapshot(final)  # it restarts with its files, or is found to be gone

    async def survey(self) -> tuple[LeftOut, ...]:
        """What the agent has made since the last survey that will not land."""
        async with self._live.lock:
            if not (sandbox := self._live.lent) or not sandbox.alive:
                return ()
            found = await self._session_transfer(sandbox).survey()
        return await in_thread(self._not_landing, found) if found.made or found.unmerged else ()

    async def browse(self, look: Callable[[Browser], T]) -> T:
        """Look, in a thread, at the user's files as they came in, without any held work."""
        if preview := self._preview:
            return await in_thread(look, preview.files)
        return await in_thread(browse, self._project.store, self._state.base, look)

    def transfer(self, sandbox: Sandbox) -> Transfer:
        """A way to put this project's trees into a sandbox that is not the session's."""
        return Transfer(self._project, self._scope, self._live.view, sandbox)

    async def _arrive(self, turn: int, tip: Tip | None) -> BroughtIn:
        project, scope, state, session = self._project, self._scope, self._state, self._log.id
        root = project.host.root

        def meanwhile(files: Browser, omitted: dict[str, str]) -> None:
            anyio.from_thread.check_cancelled()
            if self._arriving and not self._arriving.preview:
                self._live.view = view = read_git_view(root)
                preview = Preview(files, summarise(omitted), view)
                anyio.from_thread.run_sync(self._arriving.show, preview)

        def look() -> tuple[BroughtIn, GitView, bool]:
            arrival = arrive(project, scope, state, turn, tip, meanwhile)
            if not (state.checkout and pending(project, scope, state.base, state.work).deltas):
                arrival = arrival.model_copy(update={"checkout": read_checkout(root)})
            project.store.keep(session, arrival.base, arrival.work)
            project.note_landmarks()
            view = read_git_view(root, tip)
            if not state.forked:  # its first turn has the files as they were
                head = tip.commit if tip else view.refs.head if view.refs else read_head(root)
                arrival = arrival.model_copy(update={"head": head})
            history = History.of(project, scope, arrival.base, view)
            has_hidden = newly_hidden(project, scope, state, arrival, history, session)
            return arrival, view.unwatching(history.not_copied), has_hidden

        async with project.exclusively():
            arrival, self._live.view, has_hidden = await in_thread(look)
        if has_hidden:
            await self.give_up_container("it held files that may no longer be read")
        return arrival

    def _not_landing(self, found: Survey) -> tuple[LeftOut, ...]:
        store, base = self._project.store, self._state.base
        known = store.blobs([(base, path) for path in found.made])
        made = [path for path in found.made if (base, path) not in known]
        reasons = barred_if_new(self._project.host, self._scope, made, found.ignored)
        return describe(store, base, reasons, found.unmerged)

    async def _snapshot(self, final: bool) -> None:
        live, state = self._live, self._state
        if not state.opened:
            return
        await live.wait_until_idle()
        if not live.running and state.container:
            await self._resume(state.container)
        if not (live.latest and self._state.opened):  # the container was gone
            return
        snapshot = await self._session_transfer(live.latest).fetch(state, final=final)
        if final or (snapshot.tree, snapshot.shelf) != (state.work, state.shelf):
            trees = filter(None, [snapshot.tree, snapshot.shelf])
            await in_thread(self._project.store.keep, self._log.id, *trees)
            self._log.append(snapshot)
            live.tasks.start_soon(self._tidy)

    async def _tidy(self) -> None:
        with suppress(DshdError):  # it only saves time
            await in_thread(self._project.store.tidy)

    def _ready(self) -> Sandbox | None:
        live, state = self._live, self._state
        if live.readying or not (state.container and live.running is live.equipped):
            return None
        loaded = state.container.tree, state.container.base, state.container.git
        is_current = loaded == (state.work, state.base, self.git_key)
        return live.running if state.opened or is_current else None

    def _begin_readying(self, source: SandboxSource) -> None:
        if self._live.readying is None and self._ready() is None:
            self._live.readying = _Readying()
            self._live.tasks.start_soon(self._make_ready, self._live.readying, source)

    async def _make_ready(self, readying: _Readying, source: SandboxSource) -> None:
        live = self._live
        readying.error = SandboxLost("the daemon is stopping")
        try:
            await despite_disruptions(lambda: self._bring_up(readying, source))
            readying.error = None
        except Exception as error:  # for whoever needs the sandbox; the task group is not ours
            readying.error = error
        finally:
            live.readying = None
            readying.done.set()

    async def _bring_up(self, readying: _Readying, source: SandboxSource) -> None:
        await self.wait_for_files()
        if loaded := self._state.container:
            await self._resume(loaded)
        if self._state.container is None:
            await self._create(await readying.new_sandbox(source, self._log.id), source.image)
        if (sandbox := self._live.latest) and sandbox is not self._live.equipped:
            if trouble := await source.equip(sandbox):
                self._tell(trouble)
            self._live.equipped = sandbox

    async def _resume(self, loaded: Loaded) -> None:
        live = self._live
        try:
            sandbox = live.latest = live.running or await self._containers.restart(
                live.tasks, loaded
            )
            if not self._state.opened:
                tree, base, git = self._state.work, self._state.base, self.git_key
                gaps = await self._session_transfer(sandbox).send(tree, base, loaded)
                if git != loaded.git:
                    self._tell_of(gaps)
                now = {"tree": tree, "base": base, "git": git, "endpoint": sandbox.endpoint}
                self._log.append(loaded.model_copy(update=now))
        except OutOfReach as error:
            if not self._state.opened:  # all of its files are in a snapshot
                await self._drop("its container could not be reached")
                return
            raise OutOfReach(
                f"Session {self._log.id} may have work that only its container has. {error.cause}",
                f"{error.cure} To go on without that work, use `dshd fork {self._log.id}`.",
            ) from error
        except ContainerGone:
            await self._drop("its container had been removed")
        except TransferFailed:
            await self._drop("its files could not be brought up to date")

    async def _create(self, unused: UnusedSandbox, image: str) -> None:
        self._live.latest = sandbox = unused.sandbox
        tree, base, git = self._state.work, self._state.base, self.git_key
        try:
            filled = await self._session_transfer(sandbox).fill(tree, base, unused.preloaded)
        except BaseException:
            await unused.discard()
            raise
        self._log.append(
            Loaded(
                container=sandbox.id,
                endpoint=sandbox.endpoint,
                image=image,
                tree=tree,
                base=base,
                git=git,
            )
        )
        self._tell_of(filled.gaps)

    def _tell_of(self, gaps: Gaps) -> None:
        if text := describe_git_gaps(gaps.refs, gaps.history, self._live.view.operation):
            self._tell(text)

    async def _drop_when_idle(self, why: str) -> None:
        await self._live.wait_until_idle()
        await self._drop(why)

    async def _drop(self, why: str) -> None:
        """Remove the container. The next starts from the last snapshot."""
        if loaded := self._state.container:
            lost = Lost(container=loaded.container, why=why, unsaved=self._state.opened)
            self._log.append(lost)
            self._tell(describe_loss(lost))
            sandbox, self._live.latest, self._live.lent = self._live.latest, None, None
            if sandbox:
                await sandbox.close()
            await self._containers.remove(loaded)

    def _session_transfer(self, sandbox: Sandbox) -> Transfer:
        return Transfer(self._project, self._scope, self._live.view, sandbox, self._live.helper)
