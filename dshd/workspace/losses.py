"""Changes that would take away work of the user's, and so need their yes. All of it blocks.

A file that was only moved is not lost. What earlier landings wrote is not the user's work, unless
the agent has run git in a way that wipes out all that is uncommitted, whoever wrote it.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import ToolCall
from dshd.wire.events.workspace import BroughtIn, Landed
from dshd.workspace.host import is_repository
from dshd.workspace.merge import merge_texts
from dshd.workspace.portable.git import Git
from dshd.workspace.portable.index import count_files
from dshd.workspace.projects import Project
from dshd.workspace.trees import (
    EMPTY_BLOB,
    SYMLINK,
    Delta,
    Deltas,
    Entry,
    Trees,
    folders_of,
    parents,
)

_UNTRACKED = "These changes would delete files that you have never committed"
_UNCOMMITTED = "These changes would take back edits that you have not committed"

# Much of a project is more than a quarter of its files. The bounds spare tiny and huge ones.
_MUCH_SHARE, _NEVER_MUCH, _ALWAYS_MUCH = 0.25, 2, 100
_WIPING = re.compile(
    r"git\b[^;|&]{0,200}?\s(?:checkout|restore|reset|stash|clean|switch)\b"
    r"(?! (?:-q?[bc]|list|show)\b)"  # making a branch, or looking at a stash
)
_STAGED = ":0"  # git reads `:0:PATH` from the index


class _Version(NamedTuple):
    path: str
    blob: str | None  # none if there was no such file


Lineages = dict[str, list[_Version]]  # each file's versions, the newest first


class GitWipes:
    """Whether the pending changes follow a git command that can wipe out uncommitted work."""

    def __init__(self) -> None:
        self.seen = False

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case BroughtIn(checkout=checkout) if checkout:  # no work is held
                self.seen = False
            case ToolCall(name="task"):  # its commands are in a log of its own
                self.seen = True
            case ToolCall(kind="execute", arguments=arguments):
                self.seen = self.seen or bool(_WIPING.search(arguments))


def losses(
    project: Project, deltas: Deltas, landings: Sequence[Landed], *, wiped: bool = False
) -> dict[str, str]:
    """Why each of these changes needs a yes, if it does. `landings` are the newest first.

    If git may have `wiped` the files, an edit that is gone is lost even if another took its place.
    """
    store, root = project.store, project.host.root
    moved = _moved(store, deltas)
    erased = set(_erased(deltas))
    if wiped:  # even an empty file, such as `__init__.py`, was not meant to go
        erased |= {path for path, delta in deltas.items() if not delta.new}
    erased -= moved.keys()
    # A moved file counts as edited where it was, since the move may drop an edit of the user's.
    deltas = {
        path: Delta(old, deltas[moved.get(path, path)].new) for path, (old, _) in deltas.items()
    }
    lineages = _lineages(store, deltas, landings)
    erased = {path for path in erased if lineages[path][-1].blob}
    much = max(_NEVER_MUCH, min(_ALWAYS_MUCH, _MUCH_SHARE * count_files(store.git)))
    why = f"These changes would delete {len(erased):,} of the project's files"
    found = dict.fromkeys(erased, why) if len(erased) > much else {}
    if not is_repository(root):
        return found
    paths = deltas.keys() - found.keys()
    for against in ("HEAD", _STAGED):  # `git checkout .` takes back only what is not staged
        uncommitted = list(_uncommitted(project, lineages, paths, against))
        for path, committed, users in uncommitted:
            if path in erased:
                found[path] = _UNTRACKED if committed is None else _UNCOMMITTED
            elif (committed is not None and _reverts(store, committed, users, *deltas[path])) or (
                wiped and _overwrites(store, committed, users, deltas[path].new)
            ):
                found[path] = _UNCOMMITTED
        paths = {path for path, _, _ in uncommitted} - found.keys()
    if wiped:
        found |= dict.fromkeys(_modes_taken_back(root, deltas), _UNCOMMITTED)
    # Undoing a move of the user's is a move too, and its halves must not land apart.
    return found | {old: found[new] for old, new in moved.items() if new in found}


def only_copies(project: Project, landings: Sequence[Landed]) -> set[str]:
    """The user's files that these landings deleted, and that neither git nor the disk still has."""
    store, root, found = project.store, project.host.root, set()
    for position, landing in enumerate(landings):
        if all(change.status == "added" for change in landing.changes):
            continue
        deltas = store.compare(landing.before, landing.after)
        erased = set(_erased(deltas)).difference(_moved(store, deltas))
        deleted = {p: deltas[p] for p in erased if not project.host.disk.has(p, deltas[p].old)}
        lineages = _lineages(store, deleted, landings[position + 1 :])
        own = {path: versions[-1].blob for path, versions in lineages.items()}
        for folder, paths in _by_repository(root, [path for path in own if own[path]]).items():
            found |= paths - _known_to_git(root / folder, {path: str(own[path]) for path in paths})
    return found


def committed(project: Project, paths: Collection[str], trees: Sequence[str]) -> set[str]:
    """The paths that the user's HEAD has just as one of these trees does."""
    if not is_repository(project.host.root):
        return set()
    blobs = project.store.blobs([(tree, path) for tree in trees for path in paths])
    versions = {p: [_Version(p, blobs.get((tree, p))) for tree in trees] for p in paths}
    return set(paths).difference(
        path for path, *_ in _uncommitted(project, versions, paths, "HEAD")
    )


def _erased(deltas: Deltas) -> Iterator[str]:
    """The files that are deleted, emptied, or replaced by a symlink or by a moved file."""
    leaving = {old.blob for old, new in deltas.values() if old and not new}
    arriving = {new.blob for _, new in deltas.values() if new}
    for path, (old, new) in deltas.items():
        if not old or old.blob in arriving or old.blob == EMPTY_BLOB:
            continue
        if (
            not new
            or new.blob in leaving
            or new.blob == EMPTY_BLOB
            or new.mode == SYMLINK != old.mode
        ):
            yield path


def _moved(store: Trees, deltas: Deltas) -> dict[str, str]:
    if {"added", "deleted"} <= {delta.status for delta in deltas.values()}:
        return store.renames(*store.of_deltas(deltas))
    return {}


def _lineages(store: Trees, deltas: Deltas, landings: Sequence[Landed]) -> Lineages:
    """Each file's versions, back through the landings that changed or moved it, to the user's."""
    found = {path: [_Version(path, old.blob if old else None)] for path, (old, _) in deltas.items()}
    traced, steps = {path: path for path in deltas}, []  # by the name that each had at the time
    for landing in landings:
        changes = [change for change in landing.changes if change.path in traced]
        sources = {}
        if any(change.status == "added" for change in changes):
            moved = _moved(store, store.compare(landing.before, landing.after))
            sources = {new: old for old, new in moved.items()}
        earlier = {}
        for change in changes:
            path, source = traced.pop(change.path), sources.get(change.path, change.path)
            steps.append((path, (landing.after, change.path), (landing.before, source)))
            earlier[source] = path
        traced |= earlier
    blobs = store.blobs({place for _, *places in steps for place in places})
    for path, after, before in steps:
        if found[path][-1] == (after[1], blobs.get(after)):
            found[path].append(_Version(before[1], blobs.get(before)))
    return found


def _uncommitted(
    project: Project, lineages: Lineages, paths: Collection[str], against: str
) -> Iterator[tuple[str, bytes | None, bytes | None]]:
    """The files of which `against` has no version since the user's, with its content and theirs."""
    for folder, inside in _by_repository(project.host.root, paths).items():
        repository = Trees(Git.repository(str(project.host.root / folder)))
        places = {
            name: (against, name.removeprefix(folder)) for p in inside for name, _ in lineages[p]
        }
        blobs = repository.blobs(places.values())
        at_head = {name: blobs.get(place) for name, place in places.items()}
        if differing := [p for p in inside if all(at_head[n] != blob for n, blob in lineages[p])]:
            with repository.reader() as read_committed, project.store.reader() as read:
                for path in differing:
                    for name, blob in lineages[path]:
                        committed = read_committed(head) if (head := at_head[name]) else None
                        if _stored_as(committed, on_disk := read(blob) if blob else None):
                            break
                    else:
                        yield path, committed, on_disk


def _stored_as(committed: bytes | None, on_disk: bytes | None) -> bool:
    """Git may store a file with other line ends, or as an LFS pointer that holds its digest."""
    if committed is None or on_disk is None:
        return False
    pointer = f"oid sha256:{hashlib.sha256(on_disk).hexdigest()}".encode()
    return with_lf(committed) == with_lf(on_disk) or pointer in committed


def _reverts(
    store: Trees, committed: bytes, users: bytes | None, old: Entry | None, new: Entry | None
) -> bool:
    """Whether all of the user's edit is gone after the change, and was not before it."""

    def lacks_edit(content: bytes) -> bool:
        if (content := with_lf(content)) == with_lf(committed):
            return True
        if users is None:
            return False
        reverted, clean = merge_texts(store, content, with_lf(users), with_lf(committed))
        return clean and reverted == content

    with store.reader() as read:
        return bool(new and lacks_edit(read(new.blob)) and not (old and lacks_edit(read(old.blob))))


def _overwrites(
    store: Trees, committed: bytes | None, users: bytes | None, new: Entry | None
) -> bool:
    """Whether none of the lines that the user added is left."""
    added = set((users or b"").splitlines()).difference((committed or b"").splitlines(), [b""])
    with store.reader() as read:
        return bool(new and added and added.isdisjoint(read(new.blob).splitlines()))


def _modes_taken_back(root: Path, deltas: Deltas) -> list[str]:
    modes = {
        p: new.mode for p, (old, new) in deltas.items() if old and new and old.mode != new.mode
    }
    repository = Trees(Git.repository(str(root)))
    committed = repository.entries("HEAD") if modes and repository.resolve("HEAD") else {}
    return [path for path in modes.keys() & committed.keys() if committed[path].mode == modes[path]]


def with_lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _by_repository(root: Path, paths: Collection[str]) -> dict[str, set[str]]:
    """The paths, grouped by the submodule or nested repository that has them: "lib/", or ""."""
    inner = {f for f in folders_of(paths) if is_repository(root / f)}
    groups = defaultdict(set)
    for path in paths:
        groups[next((f"{f}/" for f in parents(path) if f in inner), "")].add(path)
    return groups


def _known_to_git(folder: Path, blobs: dict[str, str]) -> set[str]:
    if not is_repository(folder):
        return set()
    known = Trees(Git.repository(str(folder))).describe(list(blobs.values()))
    return {path for path, blob in zip(blobs, known, strict=True) if blob}
