"""Two trees' difference, for people and for `git apply`."""

from dshd.wire.api import FileStat
from dshd.workspace.portable.git import split
from dshd.workspace.trees import Trees
from dshd.workspace.values import Diff


def diff(trees: Trees, old: str, new: str) -> Diff:
    if not (deltas := trees.compare(old, new)):
        return Diff()
    command = ("diff-tree", "-r", "--no-renames", old, new)
    files = []
    for record in split(trees.git.run(*command, "-z", "--numstat")):
        added, removed, path = record.split("\t", 2)
        counts = {} if added == "-" else {"added": int(added), "removed": int(removed)}
        files.append(FileStat(path=path, status=deltas[path].status, **counts))
    return Diff(tuple(files), trees.git.run(*command, "--patch", "--binary"))
