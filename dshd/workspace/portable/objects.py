"""Single git objects: reading them, and writing them without a process for each."""

from __future__ import annotations

import hashlib
import os
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from .batch import batch
from .git import Git, GitFailure, joined, split

READING = ("cat-file", "--batch", "--follow-symlinks")
DESCRIBING = ("cat-file", "--batch-check")
COMPARING = ("diff-tree", "-r", "-z", "--no-renames", "--stdin")
FOLDER = "40000"

_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_END = b"/\n"  # diff-tree repeats a line that names no object, and no path begins like this one
_PIPE_BYTES = 4096  # any pipe holds this much
_MOST_NAMED = 100  # objects; with more, it pays to look for those that only moved


class Object(NamedTuple):
    kind: str  # such as "blob" or "tree"
    content: bytes


class Header(NamedTuple):
    id: str
    kind: str
    size: int


class Difference(NamedTuple):
    """A side that has nothing at the path has a mode and an id of zeros."""

    path: str
    old_mode: str
    new_mode: str
    old: str
    new: str


def parse_differences(raw: bytes) -> Iterator[Difference]:
    """From the output of `diff-tree -z --no-renames`."""
    fields = split(raw)
    for at in range(0, len(fields), 2):
        yield Difference(fields[at + 1], *fields[at][1:].split()[:4])


def differences(questions: IO[bytes], answers: IO[bytes], old: str, new: str) -> list[Difference]:
    """Ask a git that was started with `COMPARING` about two trees, by their ids."""
    question, answer = f"{old} {new}\n".encode(), bytearray()
    questions.write(question + _END)
    questions.flush()
    while not (answer.endswith(b"\0" + _END) or answer == question + _END):
        answer += (line := answers.readline())
        if not (line and answer.startswith(question)):
            raise GitFailure(f"the tree {old} or {new} is missing or damaged")
    return list(parse_differences(bytes(answer[len(question) :])))


def packing(store: Git, trees: Mapping[str, str | None]) -> tuple[list[str], bytes]:
    """The git command, and its input, for a pack of trees, each less one that the receiver has.

    Left to itself, git would read all of those, however little has changed.
    """
    command, held = ["pack-objects", "--window=0"], [*filter(None, trees.values())]
    if len(held) == len(trees):
        with suppress(GitFailure), batch(store, *COMPARING, "-t") as streams:
            changed = (
                d for tree, old in trees.items() for d in differences(*streams, str(old), tree)
            )
            if len(new := [each.new for each in changed if int(each.new_mode)]) <= _MOST_NAMED:
                return command, joined([*trees, *new], "\n")
    return [*command, "--revs"], joined([*trees, *(f"^{tree}" for tree in held)], "\n")


def look_up(questions: IO[bytes], answers: IO[bytes], name: str) -> Object:
    """Ask a git that was started with `READING` for an id, or for TREE:PATH."""
    questions.write(joined([name], "\n"))
    questions.flush()
    if not (header := answers.readline().split()):
        raise GitFailure(f"git could not look up {name}")
    if not header[-1].isdigit():
        return Object("missing", b"")
    content = answers.read(int(header[-1]))
    answers.read(1)
    return Object(header[-2].decode(), content)


def headers(questions: IO[bytes], answers: IO[bytes], names: Sequence[str]) -> list[Header | None]:
    """Ask a git that was started with `DESCRIBING` about objects. None is for one that it lacks."""
    found: list[Header | None] = []
    # Git stops reading while its answers are unread, so ask only one name, or what a pipe holds.
    longest = max((len(os.fsencode(name)) for name in names), default=0)
    at_once = _PIPE_BYTES // (longest + 1) or 1
    for start in range(0, len(names), at_once):
        questions.write(joined(some := names[start : start + at_once], "\n"))
        questions.flush()
        for name in some:
            if not (words := os.fsdecode(answers.readline()).split()):
                raise GitFailure(f"git could not look up {name}")
            found.append(Header(words[0], words[1], int(words[2])) if words[-1].isdigit() else None)
    return found


def parse_tree(content: bytes) -> dict[str, tuple[str, str]]:
    """The mode and the id under each name, in git's order."""
    entries = _TREE_ENTRY.findall(content)
    return {os.fsdecode(name): (mode.decode(), id_.hex()) for mode, name, id_ in entries}


def format_tree(entries: Mapping[str, tuple[str, str]]) -> bytes:
    return b"".join(
        os.fsencode(f"{mode} {name}\0") + bytes.fromhex(id_)
        for name, (mode, id_) in entries.items()
    )


def object_id(kind: str, content: bytes) -> str:
    return hashlib.sha1(_with_header(kind, content), usedforsecurity=False).hexdigest()


def _with_header(kind: str, content: bytes) -> bytes:
    return b"%b %d\0%b" % (kind.encode(), len(content), content)


def write_object(objects: str, kind: str, content: bytes, *, durable: bool) -> str:
    """Store a loose object in the folder `objects`, and give its id."""
    name = object_id(kind, content)
    folder = os.path.join(objects, name[:2])
    if not os.path.exists(path := os.path.join(folder, name[2:])):
        os.makedirs(folder, exist_ok=True)
        draft = os.path.join(folder, f"tmp_obj_{threading.get_ident()}")  # git prunes such names
        with open(draft, "wb") as file:
            file.write(zlib.compress(_with_header(kind, content), 1))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    return name


def with_contents(
    store: Git, tree: str, files: Mapping[str, tuple[str, bytes]], *, durable: bool
) -> str:
    """The tree with a new mode and content for some files that it has.

    Only their folders are read and written, however large the tree is.
    """

    def write(kind: str, content: bytes) -> str:
        if durable:  # which makes writing slower than asking, and what has landed is there already
            with batch(store, *DESCRIBING) as streams:
                if known := headers(*streams, [object_id(kind, content)])[0]:
                    return known.id
        return write_object(f"{store.folder}/objects", kind, content, durable=durable)

    edits: defaultdict[str, dict[str, tuple[str, str]]] = defaultdict(dict)  # by folder
    for path, (mode, content) in files.items():
        folder, _, name = path.rpartition("/")
        edits[folder][name] = mode, write("blob", content)
    with batch(store, *READING) as streams:
        while True:
            folder = max(edits, key=len)  # so each is written before the one above it
            old = look_up(*streams, f"{tree}:{folder}")
            if old.kind != "tree":
                raise GitFailure(f"the tree {tree} is damaged")
            written = write("tree", format_tree(parse_tree(old.content) | edits.pop(folder)))
            if not folder:
                return written
            above, _, name = folder.rpartition("/")
            edits[above][name] = FOLDER, written
