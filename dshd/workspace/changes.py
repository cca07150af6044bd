"""A session's changes on the host's side: seeing, landing, undoing and dropping them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cache, partial

from dshd.log.database import Database
from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.log.summary import Summary
from dshd.wire.api import ReviewedFile
from dshd.wire.errors import Conflict, NotFound
from dshd.wire.events import Event, Payload, parse_event
from dshd.wire.events import workspace as events
from dshd.wire.events.workspace import LISTED, Changed, LeftOut
from dshd.workspace import landing
from dshd.workspace.baseline import agents_change, summed_up, with_edits
from dshd.workspace.checkout import departure, read_checkout
from dshd.workspace.conflicts import RecentLanding, blame
from dshd.workspace.diffs import diff
from dshd.workspace.errors import in_thread
from dshd.workspace.hunks import split_at
from dshd.workspace.installs import install_notes
from dshd.workspace.losses import GitWipes, committed, losses
from dshd.workspace.message import Accounts, default_message
from dshd.workspace.notices import describe_discard, describe_restore, describe_twins, describe_undo
from dshd.workspace.pending import chosen_tree, nothing_held_at, partly, pending, propose, requested
from dshd.workspace.projects import Project
from dshd.workspace.review import review
from dshd.workspace.shelf import agents_commits, made_this_turn
from dshd.workspace.state import State
from dshd.workspace.trees import Edits, under
from dshd.workspace.undo import plan_reversal, reversal_of, without
from dshd.workspace.values import Candidate, Commit, Diff, Landing, Pending, Scope, Tip

_STILL_COMMITTED = "What you had committed stays in your history, and the undo is not committed."


class Changes:
    """One session's changes, bound for the user's files. All that this knows is in the log.

    `tell(text)` queues a notice for the model. Paths are relative to the project's root.
    """

    branch: str | None = None  # where they go instead
    source: Tip | None = None  # what a turn starts from, in place of the user's files

    def __init__(
        self, project: Project, log: SessionLog, scope: Scope, tell: Callable[[str], None]
    ) -> None:
        self.project = project
        self.log = log
        self._store = project.store
        self.scope = project.guard(scope)
        self.tell = tell

    @property
    def state(self) -> State:
        return self.log.view(State)

    # What there is

    async def pending(self) -> Pending:
        """The changes that have yet to land."""
        base, work = self.state.base, self.state.work
        if base == work:
            return Pending(base, work)
        return await in_thread(pending, self.project, self.scope, base, work)

    async def requested(self, named: Mapping[str, str], hunks: Collection[str] = ()) -> Pending:
        """What `apply` is to land. `named` has each word that the user gave, with its path."""
        held = await self.pending()
        taken = (await in_thread(split_at, self._store, held.deltas, hunks)).taken
        if hunks and not named:
            return replace(held, deltas=taken, barred={})
        whole = await in_thread(requested, self.project, self.scope, self.state, named, self.log.id)
        return replace(whole, deltas={**taken, **whole.deltas})

    async def has_any(self) -> bool:
        """Whether any change of the agent's is left, landed or held."""
        work = await self.tree(await self.pending())
        old, new = await in_thread(agents_change, self._store, self.state, work)
        return old != new

    async def during_turn(self) -> Collection[str]:
        """The paths that the latest turn changed."""
        start, end = self.state.turns[self.state.turn]
        return await in_thread(self._store.compare, start, end) if start != end else ()

    async def left_behind(self, held: Pending) -> tuple[LeftOut, ...]:
        """What the latest turn made that will not land by itself."""
        if not (held.barred or self.state.shelf):
            return self.state.unsaved
        return await in_thread(made_this_turn, self._store, self.state, held.barred)

    async def losses(self, changes: Pending) -> dict[str, str]:
        """The changes that would take away work of the user's, each with a sentence on how."""
        if self.log.view(GitWipes).seen:
            return await in_thread(lambda: losses(self.project, changes.deltas, (), wiped=True))
        own = [landing.event.data for landing in reversed(self.state.landings)]
        if not await in_thread(losses, self.project, changes.deltas, own):
            return {}
        # What looks like the user's work may be that of another session.
        recent = [each.landed for each in await self.recent_landings()]
        return await in_thread(losses, self.project, changes.deltas, recent)

    async def recent_landings(self) -> list[RecentLanding]:
        """Those of the project's latest sessions, newest first."""
        root = str(self.project.host.root)

        def read(database: Database) -> list[RecentLanding]:
            title = cache(lambda session: database.matching(session, 1)[0].title)
            found = (
                (session, parse_event(line).data)
                for session, line in database.recent_landings(root)
            )
            return [RecentLanding(s, title(s), e) for s, e in found if isinstance(e, events.Landed)]

        return await self.log.store.scan(read)

    async def departure(self, changes: Pending) -> str | None:
        """How the user has left the branch or the repository where the held work began, if so."""
        root, began = self.project.host.root, self.state.checkout
        return await in_thread(departure, root, began, changes.paths) if began else None

    async def name_clash(self, changes: Pending) -> str | None:
        """Why the user's disk cannot hold some of the new files under their names, if it cannot."""
        host = self.project.host
        if not await in_thread(lambda: host.disk.folds):
            return None
        twins = await in_thread(host.twins, changes.base, await self.tree(changes))
        return describe_twins(twins) if twins else None

    def rolled_back(self, held: Pending) -> str | None:
        """A sentence, if the changes are mostly git's, from leaving the copy at another commit."""
        paths, branch = self.state.rolled_back, self.state.left_on
        if not paths or 2 * len(paths.intersection(held.deltas)) < len(paths):
            return None
        where = f"on the branch {branch}" if branch else "at an earlier commit"
        back = "the branch that you began on" if branch else "the latest commit"
        return (
            f"The agent left its copy {where}, so these changes would take back work of yours. "
            f'Try `dshd run -s {self.log.id} "go back to {back}"`.'
        )

    async def tree(self, changes: Pending) -> str:
        """The session's base with just these changes."""
        return await in_thread(chosen_tree, self._store, changes)

    async def merge(self, changes: Pending) -> Candidate:
        """Merge the changes with the whole of the host as it is now. Nothing is written."""
        async with self.project.exclusively():
            return await self._blamed(*await self._candidate(changes, whole=True))

    async def for_tests(self, changes: Pending) -> tuple[str, str]:
        """The tree that tests these changes before the turn is over, and its baseline."""
        return await self.tree(changes), self.state.baseline

    async def commits(self, changes: Pending) -> list[Commit]:
        """The agent's own commits, where they could be kept. Only files land in the user's."""
        return []

    def has_news(self, changes: Pending) -> bool:
        """Whether landing the changes may write anything."""
        return bool(changes.deltas)

    async def message(self, paths: Collection[str]) -> str:
        """What a commit of the changes to these paths says, unless the user chooses."""
        return await in_thread(self._messenger(), paths)

    # Changing the user's files, or the session's

    async def land(self, changes: Pending, *, whole: bool, only_as: str | None = None) -> Landing:
        """Merge the changes into the user's files, unless that gives another tree than `only_as`.

        With `whole`, the outcome has the host's whole new tree, as a verdict needs.
        """
        async with self.project.exclusively():
            state, store = self.state, self._store
            candidate = await self._fit(changes, whole=whole)
            if candidate.chosen == candidate.base or only_as not in (None, candidate.merged):
                return Landing(conflicts=candidate.conflicts, met=candidate.met)
            work, checkout = await self._work_with(changes), None
            if candidate.chosen != state.work:
                checkout = await in_thread(read_checkout, self.project.host.root)
            in_part = await in_thread(partly, store, changes)

            def landed(written: tuple[Changed, ...], modes: dict[str, int]) -> Payload:
                now = self.log.view(Progress)
                if work or (now.had_model and not now.turn_open):  # it is a person's `apply`
                    self.tell(describe_restore(written, in_part))
                return events.Landed(
                    before=candidate.host,
                    after=candidate.merged,
                    base=candidate.chosen,
                    changes=written,
                    modes=modes,
                    work=work,
                    checkout=checkout,
                    partly=in_part,
                    notes=notes,
                )

            notes = await in_thread(install_notes, self.project, changes.deltas)
            done = await landing.write(self.project, self.log, candidate, landed, {})
            return replace(done, notes=notes) if done.changes else done

    async def undo(self, places: Collection[str] = (), hunks: Collection[str] = ()) -> Landing:
        """Reverse the latest landing, or its part at these places, keeping the edits made since.

        Single `hunks` are reversed whichever landings made them.
        """
        async with self.project.exclusively():
            state, past = self.state, None
            in_part: tuple[str, ...] = ()
            if hunks:
                back, in_part = await in_thread(
                    reversal_of, self._store, state, places, hunks, self.log.id
                )
                reverse = partial(propose, whole=False, restoring=True)
                candidate = await in_thread(reverse, self.project, self.scope, back)
                paths = list(back.paths)
                if candidate.merged == candidate.host and not candidate.conflicts:
                    return Landing(absent=back.paths)
            else:
                past, paths, candidate = await in_thread(
                    plan_reversal, self.project, self.scope, state, places, self.log.id
                )
            candidate, base, work = await self._blamed(candidate, "HEAD"), None, None
            if not (candidate.conflicts or state.opened):  # a container in use cannot follow yet
                base, work = await in_thread(
                    without, self._store, candidate, state.base, state.work
                )
                await in_thread(self._store.keep, self.log.id, base, work)

            def undone(written: tuple[Changed, ...], _: dict[str, int]) -> Payload:
                self.tell(describe_undo(written))
                return events.Undone(
                    landing=past.event.seq if past else None,
                    changes=written[:LISTED],
                    count=len(written),
                    paths=tuple(change.path for change in written),
                    base=base,
                    work=work,
                    partly=in_part,
                )

            modes = past.event.data.modes if past else {}
            done = await landing.write(self.project, self.log, candidate, undone, modes)
        absent = set(paths).difference(change.path for change in done.changes)
        if done.conflicts:
            return done
        written = [change.path for change in done.changes]
        is_committed = await in_thread(committed, self.project, written, [candidate.host])
        notes = (_STILL_COMMITTED,) if is_committed else ()
        return replace(done, absent=tuple(sorted(absent)), notes=notes)

    async def discard(
        self, places: Collection[str] = (), hunks: Collection[str] = ()
    ) -> tuple[Changed, ...]:
        """Drop these held hunks, and the held and undone changes at these places. Or else all."""
        state, where = self.state, places if places or hunks else [""]
        deltas = await in_thread(self._store.compare, state.base, state.work)
        whole = under(deltas, where)
        undone = under({path for undo in state.undos for path in undo.paths}, where)
        if missing := [place for place in places if not under([*whole, *undone], [place])]:
            raise nothing_held_at(missing[0] or ".", self.log.id)
        async with self.project.exclusively():  # snapshots may be being freed
            split = await in_thread(split_at, self._store, deltas, hunks)
            edits = {path: delta.new for path, delta in split.rest.items()}
            edits |= {path: deltas[path].old for path in whole}
            work = await self._edited(state.work, edits)
        dropped = landing.listed({path: deltas[path] for path in edits})
        in_part = tuple(path for path in split.partly if path not in whole)
        if dropped or undone:
            self.log.append(
                events.Discarded(paths=tuple({*edits, *undone}), work=work, partly=in_part)
            )
        if dropped:
            self.tell(describe_discard(dropped, in_part))
        return dropped

    # Differences

    async def diff(self, changes: Pending, *flags: str) -> Diff:
        return await in_thread(diff, self._store, changes.base, await self.tree(changes), *flags)

    async def diff_turn(self, turn: int) -> Diff:
        """All that changed in the sandbox during a turn, whether it landed or not."""
        if turn not in self.state.turns:
            cure = f"See `dshd log {self.log.id}`."
            raise NotFound(f"This session has no files from a turn {turn}.", cure)
        return await in_thread(diff, self._store, *self.state.turns[turn])

    async def diff_session(self) -> Diff:
        """All that the agent has changed, landed or held, without the user's own edits."""
        store, state, work = self._store, self.state, await self.tree(await self.pending())
        old, new = await in_thread(agents_change, store, state, work)
        return await in_thread(diff, store, old, new)

    async def review(self, path: str | None) -> tuple[ReviewedFile, ...]:
        state = copy(self.state)  # a turn may go on meanwhile
        held = await in_thread(pending, self.project, self.scope, state.base, state.work)
        return await in_thread(review, self._store, state, await self.tree(held), path)

    async def update_baseline(self) -> str:
        """The session's first tree with all that the user has since done, or made their own."""
        state = self.state
        if state.user_changes or (state.may_have_committed and state.baseline != state.base):
            summed = await in_thread(summed_up, self.project, state)
            if state.user_changes or summed.tree != state.baseline:
                trees = summed.tree, summed.origin, *(without for _, without in summed.overlaps)
                await in_thread(self._store.keep, self.log.id, *trees)
                self.log.append(summed)
        return self.state.baseline

    async def baseline(self, candidate: Candidate) -> str:
        """The turn's baseline, with the edits that the user has made during the turn."""
        edits = [*self.state.user_changes, (candidate.base, candidate.host)]
        return await in_thread(with_edits, self._store, self.state.baseline, edits)

    async def _fit(self, changes: Pending, *, whole: bool) -> Candidate:
        """The candidate of changes that are about to land."""
        if changes.base != self.state.base:
            raise Conflict("The session's files have moved on.", "Apply its changes again.")
        if clash := await self.name_clash(changes):
            raise Conflict(clash, f'Try `dshd run -s {self.log.id} "rename them"`.')
        return await self._blamed(*await self._candidate(changes, whole=whole))

    async def _candidate(self, changes: Pending, *, whole: bool) -> tuple[Candidate, str]:
        """The changes merged with their destination, and the commit that this is at."""
        work = partial(propose, whole=whole, marked=self.state.marked)
        return await in_thread(work, self.project, self.scope, changes), "HEAD"

    async def _blamed(self, candidate: Candidate, tip: str) -> Candidate:
        if not candidate.conflicts:
            return candidate
        others = [each for each in await self.recent_landings() if each.session != self.log.id]
        commits = f"{self.state.head}..{tip}" if self.state.head else tip
        return replace(
            candidate, met=await in_thread(blame, self.project, candidate, others, commits)
        )

    def _messenger(self) -> Callable[[Collection[str]], str]:
        """A function for a thread, which may not ask for a view."""
        told, shelf = self.log.view(Accounts), self.state.shelf
        accounts, task = list(told.texts.values()), told.task or self.log.view(Summary).title

        def message(paths: Collection[str]) -> str:
            own = [message for message, _ in agents_commits(self._store, shelf)]
            return default_message(accounts, own, task, list(paths))

        return message

    async def _work_with(self, changes: Pending) -> str | None:
        """The agent's files with changes that were kept aside until now, if these are such."""
        if changes.work == self.state.work:
            return None
        aside = await in_thread(self._store.compare, self.state.work, changes.work)
        edits = {path: aside[path].new for path in aside.keys() & changes.deltas.keys()}
        return await self._edited(self.state.work, edits)

    async def _edited(self, tree: str, edits: Edits) -> str:
        """The tree with these edits, kept for the session."""
        if edits:
            tree = await in_thread(self._store.edit, tree, edits)
            await in_thread(self._store.keep, self.log.id, tree)
        return tree


async def fork_files(project: Project, log: SessionLog, history: Iterable[Event[Payload]]) -> None:
    """Start a session from the files at the end of `history`, which is another session's events."""
    source, kept = State(), set[str]()
    for event in history:
        source.apply(event)
        if source.started:  # the other session may be removed, and this one forked in turn
            kept |= {source.origin, source.baseline, source.base, source.work}
    if source.started:
        store = project.store
        async with project.exclusively():  # snapshots may be being freed
            baseline = await in_thread(with_edits, store, source.baseline, source.user_changes)
            await in_thread(store.keep, log.id, baseline, *kept)
        base, work, marked = source.base, source.work, source.marked
        log.append(events.Forked(base=base, work=work, baseline=baseline, marked=marked))
