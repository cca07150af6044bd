"""A session's changes for a reviewer: each file with its state and its hunks. It blocks."""

from collections.abc import Iterator

from dshd.wire.api import FileState, ReviewedFile
from dshd.workspace.baseline import agents_change, as_delivered
from dshd.workspace.diffs import patches
from dshd.workspace.hunks import read_hunks, whole_id
from dshd.workspace.merge import merge_trees
from dshd.workspace.shelf import undone
from dshd.workspace.state import State
from dshd.workspace.trees import Trees

_MOST_BYTES = 1 << 20  # of patches in one reply, unless it is about one file


def review(trees: Trees, state: State, work: str, only: str | None) -> tuple[ReviewedFile, ...]:
    """The files, or `only` the one at that path. `work` is the base with what is held."""
    delivery = state.deliveries.get(state.branch or "")
    on_branch = set[str]()
    if delivery and not state.follows_branch:
        on_branch = (
            delivery.paths - trees.compare(as_delivered(trees, state, delivery), work).keys()
        )
    files, room = [], _MOST_BYTES
    for kind, old, new in _comparisons(trees, state, work):
        deltas = trees.compare(old, new)
        for file, patch in patches(trees, old, new):
            if only not in (None, file.path):
                continue
            hunks, is_copied = None, kind == "held" and file.path in on_branch
            if only or len(patch) <= room:
                is_whole = is_copied or kind == "undone" or file.renamed_from
                hunks = read_hunks(patch, file.path, None if is_whole else deltas[file.path])
                room -= len(patch)
            before, after = deltas[file.renamed_from or file.path].old, deltas[file.path].new
            is_removal = kind == "held" and file.status == "deleted"
            files.append(
                ReviewedFile(
                    **dict(file),
                    state="branch" if is_copied else kind,
                    old_mode=before.mode if before else None,
                    new_mode=after.mode if after else None,
                    hunks=hunks,
                    id=whole_id(file.path, deltas[file.path]) if is_removal else None,
                )
            )
    return tuple(files)


def _comparisons(trees: Trees, state: State, work: str) -> Iterator[tuple[FileState, str, str]]:
    yield "held", state.base, work
    yield "branch" if state.follows_branch else "landed", *agents_change(trees, state, state.base)
    restored = work
    for deltas in undone(trees, state):
        before, after = trees.of_deltas(deltas)
        restored, collisions = merge_trees(trees, before, restored, after)
        if collisions:  # those lines have changed since, so the undo is shown as it was
            yield "undone", *trees.of_deltas({path: deltas[path] for path in collisions})
    yield "undone", work, restored
