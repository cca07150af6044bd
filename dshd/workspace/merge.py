"""Three-way merges, path by path. Following renames would let an edit land at another path."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dshd.workspace.trees import EXECUTABLE, FILE, Deltas, Entry, Trees, parents

_LABELS = ("host (dshd)", "base", "agent (dshd)")
MARKERS = (f"<<<<<<< {_LABELS[0]}".encode(), f">>>>>>> {_LABELS[2]}".encode())
_MOST_CONFLICTS = 127  # a higher exit code is git's refusal, as of a binary file


class Collision(NamedTuple):
    theirs: Entry | None
    marked: Entry | None = None  # both versions between markers, where the file is text


@dataclass
class Merge:
    """What to do to the host's side. A path that collides stays as the host has it."""

    edits: dict[str, Entry | None] = field(default_factory=dict)
    collisions: dict[str, Collision] = field(default_factory=dict)


def merge_trees(
    trees: Trees, base: str, host: str, theirs: str
) -> tuple[str, dict[str, Collision]]:
    if base == host or host == theirs:
        return theirs, {}
    if base == theirs:
        return host, {}
    merge = merge_deltas(trees, trees.compare(base, host), trees.compare(base, theirs))
    return trees.edit(host, merge.edits), merge.collisions


def merge_deltas(trees: Trees, host: Deltas, theirs: Deltas) -> Merge:
    files = {path for path, delta in host.items() if delta.new}
    folders = {above for path in files for above in parents(path)}
    merge = Merge()
    for path, (old, new) in theirs.items():
        ours = host[path].new if path in host else old
        if ours == new:
            continue
        if new and (path in folders or not files.isdisjoint(parents(path))):
            merge.collisions[path] = Collision(new)
        elif ours == old:
            merge.edits[path] = new
        elif isinstance(merged := _merge_file(trees, old, ours, new), Entry):
            merge.edits[path] = merged
        else:
            merge.collisions[path] = merged
    return merge


def _merge_file(
    trees: Trees, base: Entry | None, host: Entry | None, theirs: Entry | None
) -> Entry | Collision:
    if not host or not theirs:
        return Collision(theirs)
    if not {side.mode for side in (base, host, theirs) if side} <= {FILE, EXECUTABLE}:
        return Collision(theirs)
    mode = theirs.mode if base and base.mode == host.mode else host.mode
    if host.blob == theirs.blob or (base and base.blob == theirs.blob):
        return Entry(mode, host.blob)
    if base and base.blob == host.blob:
        return Entry(mode, theirs.blob)
    with tempfile.TemporaryDirectory(prefix="dshd-") as scratch, trees.reader() as read:
        files = [Path(scratch, str(number)) for number in range(3)]
        for file, side in zip(files, (host, base, theirs), strict=True):
            file.write_bytes(read(side.blob) if side else b"")
        labels = (word for label in _LABELS for word in ("-L", label))
        result = trees.git.call("merge-file", "-p", *labels, *map(str, files))
    if not 0 <= result.returncode <= _MOST_CONFLICTS:
        return Collision(theirs)
    merged = Entry(mode, trees.write(result.stdout))
    return merged if base and result.returncode == 0 else Collision(theirs, merged)
