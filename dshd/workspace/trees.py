"""Reading, comparing and building git trees. Like all that calls git here, it blocks."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from typing import IO, NamedTuple

from dshd.wire.events.workspace import Status
from dshd.workspace.portable.git import Git, GitFailure, joined, split
from dshd.workspace.portable.objects import (
    COMPARING,
    DESCRIBING,
    READING,
    Header,
    Object,
    differences,
    headers,
    look_up,
    object_id,
)

FILE, EXECUTABLE, SYMLINK = "100644", "100755", "120000"
EMPTY = object_id("tree", b"")  # git always has this tree
EMPTY_BLOB = object_id("blob", b"")


class Entry(NamedTuple):
    mode: str
    blob: str


class Delta(NamedTuple):
    old: Entry | None
    new: Entry | None

    @property
    def status(self) -> Status:
        return "added" if self.old is None else "deleted" if self.new is None else "modified"


Deltas = Mapping[str, Delta]
Edits = Mapping[str, Entry | None]


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    nearest = {path[: path.rfind("/") + 1] for path in paths}
    return {folder for path in nearest for folder in parents(path)}


def under(paths: Iterable[str], places: Collection[str]) -> list[str]:
    """The paths that are one of the places, or lie in one. The root is ""."""
    folders = tuple(f"{place}/" if place else "" for place in places)
    return [path for path in paths if f"{path}/".startswith(folders)]


def index_info(edits: Edits, id_length: int) -> bytes:
    """What `git update-index -z --index-info` takes."""
    nothing = Entry("0", "0" * id_length)
    ordered = sorted(edits.items(), key=lambda edit: edit[1] is not None)  # removals first
    return joined(f"{' '.join(entry or nothing)}\t{path}" for path, entry in ordered)


class Trees:
    def __init__(self, git: Git) -> None:
        self.git = git
        # One turn asks about the same few pairs several times.
        self.compare = lru_cache(maxsize=4)(self._compare)

    def dialogue(self, *args: str) -> AbstractContextManager[tuple[IO[bytes], IO[bytes]]]:
        """The input and output of a git command that answers line by line."""
        return self.git.streaming(*args)

    def _compare(self, old: str, new: str) -> Deltas:
        if old == new:
            return {}
        with self.dialogue(*COMPARING) as streams:
            return {
                each.path: Delta(_entry(each.old_mode, each.old), _entry(each.new_mode, each.new))
                for each in differences(*streams, old, new)
            }

    def entries(self, tree: str) -> dict[str, Entry]:
        entries = {}
        for record in split(self.git.run("ls-tree", "-r", "-z", "--full-tree", tree)):
            details, _, path = record.partition("\t")
            mode, _, blob = details.split()
            entries[path] = Entry(mode, blob)
        return entries

    def resolve(self, name: str) -> str:
        """The id of the object with this name, or "" if there is none."""
        return self.git.call("rev-parse", "-q", "--verify", name).stdout.decode().strip()

    def blobs(self, places: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """The id of the file at each tree and path that has one."""
        names = (f"{tree}:{path}" for tree, path in places)
        # Git reads one name from each line, so a name with a line break is given as its id.
        answers = self.describe([self.resolve(n) if "\n" in n or "\r" in n else n for n in names])
        return {
            place: found.id
            for place, found in zip(places, answers, strict=True)
            if found and found.kind == "blob"
        }

    def describe(self, names: Sequence[str]) -> list[Header | None]:
        """The id, kind and size of each object, or None if there is no such one."""
        if not names:
            return []
        with self.dialogue(*DESCRIBING) as streams:
            return headers(*streams, names)

    def renames(self, old: str, new: str) -> dict[str, str]:
        """The new path of each file that was moved, with or without an edit."""
        fields = split(self.git.run("diff-tree", "-r", "-z", "-M", "--diff-filter=R", old, new))
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def of_deltas(self, deltas: Deltas) -> tuple[str, str]:
        """Two trees that hold nothing but these files, before and after."""
        old, new = ({path: delta[side] for path, delta in deltas.items()} for side in (0, 1))
        return self.edit(EMPTY, old), self.edit(EMPTY, new)

    def edit(self, tree: str, edits: Edits) -> str:
        """The tree with these paths set, or with None removed."""
        if not edits:
            return tree
        with tempfile.TemporaryDirectory(prefix="dshd-") as scratch:
            git = self.git.using(GIT_INDEX_FILE=os.path.join(scratch, "index"))
            git.run("read-tree", tree)
            git.run("update-index", "-z", "--index-info", feed=index_info(edits, len(tree)))
            return git.line("write-tree")

    def write(self, content: bytes) -> str:
        return self.git.line("hash-object", "-w", "--no-filters", "--stdin", feed=content)

    @contextmanager
    def objects(self) -> Iterator[Callable[[str], Object]]:
        """A function from an id, or from TREE:PATH, to that object. One git process serves it.

        A symlink in a path is followed only as far as it stays in the tree.
        """
        with self.dialogue(*READING) as streams:
            yield partial(look_up, *streams)

    @contextmanager
    def reader(self) -> Iterator[Callable[[str], bytes]]:
        """A function from a blob's id to its content."""
        with self.objects() as find:

            def read(blob: str) -> bytes:
                if (found := find(blob)).kind != "blob":
                    raise GitFailure(f"the object {blob} is missing")
                return found.content

            yield read


def _entry(mode: str, blob: str) -> Entry | None:
    return None if mode == "000000" else Entry(mode, blob)
