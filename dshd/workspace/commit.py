"""The daemon's part of `dshd commit`, before and after the user's own git runs."""

from collections.abc import Collection, Mapping, Sequence

from dshd.wire.api import CommitPlan, Filtered, Kept
from dshd.wire.errors import Conflict, DshdError, NotFound, builds_on_uncommitted
from dshd.wire.events.workspace import Changed, Committed, Landed, Reformatted, listing
from dshd.workspace.changes import Changes
from dshd.workspace.checkout import read_checkout
from dshd.workspace.errors import in_thread
from dshd.workspace.hooks import run_by_a_commit
from dshd.workspace.landing import listed
from dshd.workspace.merge import merge_deltas, merge_trees
from dshd.workspace.portable.git import GitFailure, split
from dshd.workspace.replay import landed_steps, private, replay
from dshd.workspace.repository import Repository, users_git
from dshd.workspace.trees import EMPTY_BLOB, Delta, Deltas, Edits, Entry, Trees, index_info, under

_IGNORED = "Git ignores them, or they look like secrets. Name each file to commit it."
_LEFT_OUT = "They are now left out of dshd's copy, so commit them yourself."
_SUBMODULE = "They are in a submodule, which has its own commits."
_FILTERED = "Git stores them through a filter, and you have changed them since. --whole takes them."


class Committer:
    """Its private methods block."""

    def __init__(self, changes: Changes) -> None:
        self._changes, self._state, self._log = changes, changes.state, changes.log
        self._project, self._store = changes.project, changes.project.store

    async def plan(self, places: Collection[str], *, whole: bool) -> CommitPlan:
        """What is to be committed: all that has landed, or that at these places."""
        paths = set(under(self._state.landed, places or [""]))
        if missing := [place for place in places or [""] if not under(paths, [place])]:
            raise self._nothing_landed(f" at {missing[0]}" if missing[0] else "")
        landings = [each.landed for each in await self._changes.recent_landings()]
        landings += (each.event.data for each in self._state.landings)
        async with self._project.exclusively():
            plan = await in_thread(self._plan, paths, places, whole)
        paths = {*(each.path for each in plan.changes), *(each.path for each in plan.filtered)}
        message = await self._changes.message(sorted(paths))
        programs = await in_thread(self._landed_programs, landings)
        return plan.model_copy(update={"programs": programs, "message": message})

    async def follow_refusal(self, before: str) -> tuple[Changed, ...]:
        """A hook has refused the commit. What it did to the landed files belongs in the next."""
        async with self._project.exclusively():
            after = await in_thread(self._snapshot)
            deltas = await in_thread(self._store.compare, before, after)
        changes = listed(
            {path: deltas[path] for path in sorted(self._state.landed & deltas.keys())}
        )
        if changes:
            self._log.append(Reformatted(before=before, after=after, changes=changes))
        return changes

    async def follow(self, parent: str | None, commit: str) -> Committed:
        """The user's git has made the commit, from another index than theirs."""
        committed = await in_thread(self._follow, parent or "", commit)
        self._log.append(committed)
        return committed

    async def files_of(self, commit: str, like: str) -> str:
        """A snapshot of the commit's files, to compare with the snapshot `like`."""

        def look() -> str:
            with Repository.open(self._project, trial=True) as repository:
                return repository.snapshot(repository.tree_of(commit), like, self._changes.scope)

        async with self._project.exclusively():  # snapshots may be being freed
            return await in_thread(look)

    async def left_uncommitted(self, files: str, baseline: str, tested: str) -> list[str]:
        """The paths at which a commit's `files` lack edits of the user's that were `tested` too.

        There are none unless it has all of the work, and their files are still those tested.
        """

        def look() -> list[str]:
            with_work, collisions = merge_trees(self._store, baseline, files, tested)
            if files == tested or collisions or with_work != files or self._snapshot() != tested:
                return []
            return list(self._store.compare(files, tested))

        async with self._project.exclusively():
            return await in_thread(look)

    def _plan(self, paths: set[str], named: Collection[str], whole: bool) -> CommitPlan:
        root = self._project.host.root
        with Repository.open(self._project) as repository:
            if operation := read_checkout(root).operation:
                raise Conflict(
                    f"You are in the middle of a {operation}, which a commit would become part of.",
                    "Finish or abort it first, or use `dshd apply --branch NAME`.",
                )
            head, snapshot = repository.resolve("HEAD"), self._snapshot()
            tree, on_disk = repository.tree_of(head), self._store.entries(snapshot)
            untracked = paths.difference(repository.files(tree), named)
            filtered = repository.filtered(tree, paths)
            bases = {} if whole else self._bases(filtered, on_disk)
            kept = {
                _SUBMODULE: set(repository.in_submodules(tree, paths)),
                _IGNORED: private(self._project, self._changes.scope, untracked),
                _FILTERED: {path for path in bases if not bases[path]},
            }
            paths = paths.difference(*kept.values())
            kept[_LEFT_OUT] = set(filter(self._project.host.disk.entry, paths - on_disk.keys()))
            paths -= kept[_LEFT_OUT]
            now = repository.stored(tree, {path: on_disk.get(path) for path in paths - filtered})
            working = repository.edit(tree, now)
            wanted = working if whole else self._only_landed(repository, tree, working)
            deltas, later = repository.compare(tree, wanted), repository.compare(wanted, working)
        return CommitPlan(
            root=str(root),
            head=head or None,
            tree=wanted,
            store=str(self._store.folder),
            snapshot=snapshot,
            changes=listed(deltas),
            filtered=tuple(
                Filtered(path=p, bases=bases.get(p, ())) for p in sorted(paths & filtered)
            ),
            edited=tuple(path for path in deltas if path in later),
            kept=tuple(Kept(paths=tuple(sorted(kept[why])), why=why) for why in kept if kept[why]),
        )

    def _only_landed(self, repository: Repository, tree: str, working: str) -> str:
        """The tree with the session's changes, but for those that the user has since removed."""
        steps = landed_steps(self._store, self._state, repository.compare(tree, working))
        edits, groundwork = replay(repository, tree, steps)
        if groundwork:
            raise builds_on_uncommitted(listing(list(groundwork)))
        wanted = repository.edit(tree, edits)
        put_back, _ = merge_trees(repository, tree, working, wanted, host_wins=True)
        return merge_trees(repository, put_back, wanted, working, host_wins=True)[0]

    def _snapshot(self) -> str:
        tree = self._project.host.scan(self._changes.scope, self._state.base).tree
        self._store.keep(self._log.id, tree)
        return tree

    def _bases(self, paths: set[str], on_disk: Mapping[str, Entry]) -> dict[str, tuple[str, ...]]:
        """Each file's versions since the user last edited it. With none, theirs is the latest."""
        runs: dict[str, list[Entry | None]] = {path: [] for path in paths}
        for step in landed_steps(self._store, self._state, paths):
            for path, (old, new) in step.deltas.items():
                runs[path] = [*runs[path], new] if runs[path][-1:] == [old] else [old, new]
        current = {path: run for path, run in runs.items() if run[-1:] == [on_disk.get(path)]}
        return {p: tuple(each.blob if each else "" for each in current.get(p, ())) for p in paths}

    def _landed_programs(self, landings: Sequence[Landed]) -> tuple[str, ...]:
        """The uncommitted files that sessions have changed, and that git would run or obey."""
        repository, disk = Trees(users_git(self._project)), self._project.host.disk
        landed = {change.path for each in landings for change in each.changes}
        run = run_by_a_commit(repository.git, landed)
        committed = repository.entries("HEAD") if run and repository.resolve("HEAD") else {}
        return tuple(path for path in run if not disk.has(path, committed.get(path)))

    def _follow(self, parent: str, commit: str) -> Committed:
        git = users_git(self._project)
        with Repository.open(self._project) as repository:
            tree = repository.tree_of(parent)
            deltas = repository.compare(tree, repository.tree_of(commit))
            edits = self._restaged(repository, tree, deltas)
        try:
            git.run("update-index", "-z", "--index-info", feed=index_info(edits, len(commit)))
        except GitFailure as failure:
            raise DshdError(
                f"The commit {commit:.12} is made, but your index could not follow it: {failure}",
                f"Once git works there again, run `git reset --` on: {listing(list(edits))}.",
            ) from failure
        return Committed(
            commit=commit,
            branch=read_checkout(self._project.host.root).branch,
            subject=git.line("log", "-1", "--no-show-signature", "--format=%s", commit, "--"),
            changes=listed(deltas),
        )

    def _restaged(self, repository: Repository, tree: str, committed: Deltas) -> Edits:
        """What gives the index a commit's changes beside the user's, or git would show a revert."""
        deltas, staged = dict(committed), dict[str, Entry]()
        for record in split(users_git(self._project).run("ls-files", "-z", "--stage")):
            details, _, path = record.partition("\t")
            mode, blob, stage = details.split()
            if stage != "0":  # it is for the user to resolve
                deltas.pop(path, None)
            elif path in deltas and (deltas[path].old or blob != EMPTY_BLOB):  # not `git add -N`
                staged[path] = Entry(mode, blob)
        found = {path: Delta(old, staged.get(path)) for path, (old, _) in deltas.items()}
        own = {path: delta for path, delta in found.items() if delta.old != delta.new}
        merge = merge_deltas(repository, own, deltas)
        # Where the two touch, the landings tell which lines come first.
        index = repository.edit(tree, {path: staged.get(path) for path in merge.collisions})
        steps = landed_steps(self._store, self._state, merge.collisions)
        edits, rewritten = replay(repository, index, (s._replace(head=None) for s in steps))
        return merge.edits | {path: edits[path] for path in edits.keys() - rewritten.keys()}

    def _nothing_landed(self, where: str) -> NotFound:
        state, session = self._state, self._log.id
        cure = f"`dshd diff --stat {session}` lists its changes."
        if state.base != state.work:
            cure = f"Land its held work first, with `dshd apply -s {session}`."
        elif state.follows_branch:
            cure = f"Its work is committed already, on the branch {state.branch}."
        return NotFound(f"Session {session} has landed nothing to commit{where}.", cure)
