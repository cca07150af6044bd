"""The daemon's end of moving trees into and out of a sandbox."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import IO, Annotated, Literal, TypeVar

import anyio
from pydantic import Field

from dshd.policy.actions import WORKSPACE
from dshd.sandbox import Sandbox
from dshd.wire.base import Wire
from dshd.wire.errors import ungrouped
from dshd.wire.events.workspace import LISTED, Loaded, Snapshot
from dshd.workspace.empty_folders import empty_folders, new_folders
from dshd.workspace.errors import TransferFailed, in_thread
from dshd.workspace.git_view import GitView
from dshd.workspace.guest_link import GuestFailure, GuestLink, TransferHelper
from dshd.workspace.mirror import Mirror
from dshd.workspace.omissions import summarise
from dshd.workspace.packs import admit, pack, refusal
from dshd.workspace.projects import Project
from dshd.workspace.state import State
from dshd.workspace.trees import EMPTY
from dshd.workspace.values import Scope

W = TypeVar("W", bound=Wire)

GUEST_STORE = "/var/tmp/.dshd"

_LONGEST_ANSWER = 5 << 20
_PIECE = 1 << 20


_TreeId = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]


class _Fetched(Wire):
    tree: _TreeId | None = None
    shelf: _TreeId | None = None
    left_out: dict[str, Literal["too-large", "unreadable"]] = {}
    rolled_back: tuple[str, ...] = Field(default=(), max_length=LISTED)
    left_on: str | None = Field(default=None, max_length=100)
    empty: tuple[str, ...] = Field(default=(), max_length=LISTED)  # folders
    excess: str | None = Field(default=None, max_length=100)


class Gaps(Wire):
    """What a sandbox's repository lacks of the user's."""

    refs: tuple[str, ...] = Field(default=(), max_length=LISTED)  # base branches and nearest tags
    history: bool = False


class Survey(Wire):
    """What has appeared in the sandbox since the last survey."""

    made: tuple[str, ...] = Field(default=(), max_length=5 * LISTED)
    ignored: tuple[str, ...] = ()  # those of them that the sandbox's own rules ignore
    unmerged: tuple[str, ...] = ()  # branches and stashes


@dataclass(frozen=True)
class PreloadedTree:
    """What was put into a container before it had a use, perhaps by way of its image."""

    tree: str
    head: str  # the `history_key` of its mirror
    indexed: bool = True  # git there knows the files' inodes, which no image can
    view: str = ""  # the key of the `GitView` that it was given, if known
    gaps: Gaps = field(default_factory=Gaps, compare=False)


class Transfer:
    """Moves trees to and from one sandbox, whose git is to answer as `view` has it.

    A session's sandbox has a `helper`, which keeps the program there running.
    """

    def __init__(
        self,
        project: Project,
        scope: Scope,
        view: GitView,
        sandbox: Sandbox,
        helper: TransferHelper | None = None,
    ) -> None:
        self._helper = helper
        self._project = project
        self._store = project.store
        self._scope = scope
        self._view = view
        self._sandbox = sandbox

    async def send(self, tree: str, base: str, loaded: Loaded) -> Gaps:
        """Bring a session's sandbox to `tree`, with `base` as the user's files."""
        mirror = None if loaded.git == self._view.key else await self._mirror(base, self._view)
        try:
            return await self._send(tree, base, loaded.tree, mirror, anew=False)
        except GuestFailure:
            mirror = mirror or await self._mirror(base, self._view)
            return await self._send(tree, base, loaded.tree, mirror, anew=True)

    async def fill(
        self, tree: str, base: str, preloaded: PreloadedTree | None, *, for_session: bool = True
    ) -> PreloadedTree:
        """Load a container for the first time: for a session, now or later, or else for tests.

        One that is kept for later gets no staged files, which `holds_withheld` could not check.
        """
        view = self._view.unstaged if for_session and not self._helper else self._view
        mirror = await self._mirror(base, view)
        filled = PreloadedTree(tree, await in_thread(lambda: mirror.history_key), view=view.key)
        folders = await in_thread(empty_folders, self._project, self._scope, tree)
        if preloaded == filled and base == tree and not folders:
            return preloaded
        holding, renew = None, None
        if preloaded:
            holding = preloaded.tree
            # Only a session takes snapshots, for which it pays to read all of an image's files.
            refreshes = for_session and not preloaded.indexed
            renew = {"history": preloaded.head != filled.head, "index": refreshes}
        gaps = await self._send(
            tree, base, holding, mirror, anew=not preloaded, renew=renew, folders=folders
        )
        return replace(filled, gaps=gaps)

    async def reset(self, tree: str) -> None:
        """Undo what was done to the files of `tree`, and keep any others out of all snapshots."""
        with self._scratch() as reply:
            await self._exchange({"op": "reset", "tree": tree}, [], reply)

    async def fetch(self, state: State, *, final: bool) -> Snapshot:
        """Store the sandbox's files."""
        try:
            return await self._fetch(state, state.shelf, final)
        except GuestFailure:
            await self._send(state.work, None, state.work, None, anew=True)
            return await self._fetch(state, None, final)

    async def survey(self) -> Survey:
        with self._scratch() as reply:
            await self._exchange({"op": "survey"}, [], reply)
            found = _answer_in(reply, Survey)
        _check_paths(found.made)
        return found

    async def _mirror(self, base: str, view: GitView) -> Mirror:
        return await in_thread(Mirror, self._project, self._scope, base, view)

    async def _send(
        self,
        tree: str,
        base: str | None,
        holding: str | None,
        mirror: Mirror | None,  # none if the sandbox has it already
        anew: bool,
        renew: dict[str, bool] | None = None,  # for a preloaded container: what is out of date
        folders: Sequence[str] = (),  # empty ones to make
    ) -> Gaps:
        def prepare() -> dict[str, object]:
            has = None if anew else holding
            if wanted := {each for each in (tree, base, holding) if each and each != has}:
                files.update(stack.enter_context(pack(self._store, wanted, has)))
            with_history = not renew or renew["history"]
            news = mirror.pack(commits, with_history=with_history) if mirror else {}
            sizes = {suffix: _size(file) for suffix, file in files.items()}
            return {"sizes": sizes, "mirror_size": _size(commits), "mirror": news}

        request: dict[str, object] = {
            "op": "load",
            "tree": tree,
            "base": base,
            "holding": holding,
            "anew": anew,
        }
        request |= {"renew": renew, "folders": folders}
        files: dict[str, IO[bytes]] = {}
        with ExitStack() as stack, self._scratch() as commits, self._scratch() as reply:
            request |= await in_thread(prepare)
            await self._exchange(request, [*files.values(), commits], reply)
            return _answer_in(reply, Gaps)

    async def _fetch(self, state: State, shelf: str | None, final: bool) -> Snapshot:
        request = {"holding": state.work, "shelf": shelf, "include": self._scope.include}
        with self._scratch() as reply:
            await self._exchange(
                {"op": "snapshot", "base": state.base, "final": final, **request}, [], reply
            )
            answer = _answer_in(reply, _Fetched)
            if not answer.tree:
                raise refusal(f"it has {answer.excess}")
            sent = {answer.shelf: EMPTY, answer.tree: state.base}
            if new := {t: base for t, base in sent.items() if t and t not in (state.work, shelf)}:
                await in_thread(admit, self._store, reply, new, self._scope.limits)
        _check_paths(answer.empty)
        folders = await in_thread(new_folders, self._project, answer.empty) if answer.empty else []
        return Snapshot(
            tree=answer.tree,
            final=final,
            left_out=summarise({**answer.left_out, **dict.fromkeys(folders, "empty")}),
            shelf=answer.shelf,
            rolled_back=answer.rolled_back,
            left_on=answer.left_on,
        )

    async def _exchange(
        self, request: dict[str, object], packs: Sequence[IO[bytes]], reply: IO[bytes]
    ) -> None:
        request |= {
            "root": WORKSPACE,
            "store": GUEST_STORE,
            "limits": self._scope.limits.model_dump(),
        }
        helper, sandbox = self._helper, self._sandbox
        try:
            with ungrouped():
                async with anyio.create_task_group() as tasks:
                    starting = helper.link(sandbox) if helper else GuestLink(sandbox).start(tasks)
                    link = await starting
                    tasks.start_soon(_feed, link, json.dumps(request).encode() + b"\n", packs)
                    await self._collect(link, reply)
                    if not helper:
                        await link.finish()
        except BaseException:
            if helper:
                helper.dismiss()  # it may be in the middle of a request
            raise

    async def _collect(self, link: GuestLink, reply: IO[bytes]) -> None:
        try:
            async for data in link.answer():
                if reply.tell() + len(data) > self._scope.limits.max_size + _LONGEST_ANSWER:
                    raise refusal(f"it sent more than {self._scope.limits.max_size:,} bytes")
                reply.write(data)
            reply.flush()
        except OSError as error:
            raise TransferFailed(
                f"The sandbox's files could not be saved: {error.strerror}.",
                f"Free some space on the disk that holds {self._store.folder}.",
            ) from error

    def _scratch(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._store.folder)  # /tmp may be small, or in memory


def _answer_in(reply: IO[bytes], kind: type[W]) -> W:
    reply.seek(0)
    try:
        return kind.model_validate(json.loads(reply.readline(_LONGEST_ANSWER)))
    except (ValueError, RecursionError) as error:
        raise refusal("its answer made no sense") from error


def _check_paths(paths: Sequence[str]) -> None:
    if any("\0" in path or {"", ".", ".."} & set(path.split("/")) for path in paths):
        raise refusal("its answer made no sense")


async def _feed(link: GuestLink, request: bytes, packs: Sequence[IO[bytes]]) -> None:
    await link.send(request)
    for file in packs:
        for offset in range(0, _size(file), _PIECE):
            await link.send(os.pread(file.fileno(), _PIECE, offset))


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size
