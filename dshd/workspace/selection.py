"""Trees made of some of a session's changes."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dshd.workspace.landing import propose
from dshd.workspace.merge import MARKERS, merge_trees
from dshd.workspace.pending import landable
from dshd.workspace.projects import Project
from dshd.workspace.trees import Deltas, Trees, parents
from dshd.workspace.values import Candidate, Scope


class Selection:
    """The held changes at `paths`, or all of them, less those that may never land."""

    def __init__(
        self, project: Project, scope: Scope, base: str, work: str, paths: Collection[str] | None
    ) -> None:
        self._project = project
        self._scope = scope
        self._base = base
        held = project.store.compare(base, work)
        asked = held if paths is None else {path: held[path] for path in paths if path in held}
        allowed, _ = landable(project.host, scope, asked)
        self.displacing = _displacing(held, allowed)
        self.deltas = {path: d for path, d in allowed.items() if path not in self.displacing}
        edits = {path: delta.new for path, delta in self.deltas.items()}
        self.tree = work if len(edits) == len(held) else project.store.edit(base, edits)

    def propose(self, may_have_markers: bool, whole: bool) -> Candidate:
        candidate = propose(self._project, self._scope, self._base, self.tree, whole)
        unfit = self.displacing | (self.unresolved() if may_have_markers else set())
        return replace(candidate, conflicts=tuple(sorted({*candidate.conflicts, *unfit})))

    def unresolved(self) -> set[str]:
        """The files that still have conflict markers of dshd's."""
        with self._project.store.reader() as read:

            def marked(blob: str) -> bool:
                content = b"\n" + read(blob)
                return any(b"\n" + marker in content for marker in MARKERS)

            return {
                path
                for path, (old, new) in self.deltas.items()
                if new and marked(new.blob) and not (old and marked(old.blob))
            }


def with_host_edits(trees: Trees, tree: str, edits: Iterable[tuple[str, str]]) -> str:
    """Replay the user's edits on a tree. Where one will not merge, their file is taken whole."""
    for before, after in edits:
        tree, _ = merge_trees(trees, before, after, tree)
    return tree


def _displacing(held: Deltas, chosen: Deltas) -> set[str]:
    """New files that need the place of one whose removal was not chosen."""
    staying = {path for path, delta in held.items() if delta.new is None and path not in chosen}
    folders = {above for path in staying for above in parents(path)}
    return {
        path
        for path, delta in chosen.items()
        if delta.new and (path in folders or not staying.isdisjoint(parents(path)))
    }
