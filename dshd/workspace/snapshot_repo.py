"""The bare repository that holds one project's snapshots, and freeing those that nothing needs."""

import json
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from dshd.config.durability import sync_to_disk
from dshd.wire.errors import DshdError
from dshd.workspace.portable.batch import batch, end_batches
from dshd.workspace.portable.git import Git, GitFailure, create_repository, write_whole
from dshd.workspace.trees import Trees

_OLDEST_GIT = (2, 34)
_MOST_PACKS = 16
_MOST_REMEMBERED = 10_000


class SnapshotRepo(Trees):
    """With `objects`, a view of it that has the objects in that folder too, and writes there."""

    def __init__(self, folder: Path, objects: Path | None = None) -> None:
        git = Git.store(str(folder))
        if objects:
            git = git.borrowing(f"{folder}/objects").using(GIT_OBJECT_DIRECTORY=str(objects))
        super().__init__(git)
        self.folder = folder
        self._tidying = threading.Lock()
        self._blobs: dict[tuple[str, str], str] = {}

    def dialogue(self, *args: str) -> AbstractContextManager[tuple[IO[bytes], IO[bytes]]]:
        return batch(self.git, *args)

    def blobs(self, places: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Each landing asks about all the earlier ones, and a tree never changes."""
        known = self._blobs
        found = {place: known[place] for place in places if place in known}
        found |= super().blobs([place for place in places if place not in found])
        self._blobs = known | found if len(known) + len(found) <= _MOST_REMEMBERED else {}
        return found

    def prepare(self) -> None:
        if not (self.folder / "HEAD").exists():
            check_git()
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            create_repository(str(self.folder), durable=True)

    def keep(self, session: str, *trees: str) -> None:
        """Give each tree a ref, so that it is known which session needs it."""
        refs = self.folder / "refs" / "sessions" / session
        refs.mkdir(parents=True, exist_ok=True)
        for tree in trees:
            if not (refs / tree).exists():
                write_whole(str(refs / tree), f"{tree}\n")

    def keep_as(self, session: str, other: str) -> None:
        """Keep for a session all that is kept for another."""
        refs = (self.folder / "refs" / "sessions" / other).glob("*")
        self.keep(session, *(ref.name for ref in refs if not ref.suffix))

    def tidy(self) -> None:
        """Join small packs, each of which slows every git call. This drops no object."""
        has_many = len(list(self.folder.glob("objects/pack/*.pack"))) > _MOST_PACKS
        if has_many and self._tidying.acquire(blocking=False):
            try:
                flags = ("--geometric=2", "--window=0", "--no-write-bitmap-index")
                self.git.run("repack", "-d", "-n", *flags)
            finally:
                self._tidying.release()


def save_json(path: Path, value: object) -> None:
    """Replace a file so that it is whole, old or new, even after a power cut."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    with draft.open("w") as file:
        file.write(json.dumps(value))
        file.flush()
        sync_to_disk(file.fileno())
    draft.replace(path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        sync_to_disk(descriptor)
    finally:
        os.close(descriptor)


@cache
def check_git() -> str:
    cure = "Install git {}.{} or later.".format(*_OLDEST_GIT)
    try:
        version = Git("/", {}).line("version")
    except GitFailure as failure:
        raise DshdError(f"dshd needs git, and {failure}.", cure) from failure
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        raise DshdError(f"This machine has {version}, which is too old.", cure)
    return version


def free_snapshots(
    store: SnapshotRepo, sessions: Collection[str], trees: Collection[str] | None
) -> None:
    """Keep only what these sessions need, and images of these trees (with None, of any).

    Nothing else may be using the store: a tree on its way in has no ref yet.
    """
    refs = store.folder / "refs"
    unwanted = [ref for ref in refs.glob("sessions/*") if ref.name not in sessions]
    unwanted += [note for note in store.folder.glob("given/*") if note.stem not in sessions]
    if trees is not None:
        unwanted += [ref for ref in refs.glob("images/*") if ref.name not in trees]
    # Lasts until the objects have gone, so that a run that was cut short is finished by the next.
    due = store.folder / "freeing"
    if unwanted:
        due.touch()
    for path in [*unwanted, *store.folder.glob("objects/incoming-*")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if not sessions and not any(refs.glob("images/*")):
        delete_store(store.folder)
    elif due.exists():
        for ref in refs.glob("sessions/*/*"):
            if not ref.suffix and not ref.stat().st_size:  # a power cut leaves only its name
                write_whole(str(ref), f"{ref.name}\n")
        git = store.git.using(GIT_REF_PARANOIA="0")  # an image can outlive its tree
        git.run("repack", "-a", "-d", "-n", "--window=0", "--no-write-bitmap-index")
        git.run("prune", "--expire=now")
        end_batches(str(store.folder))
        due.unlink()


def delete_store(folder: Path) -> None:
    with suppress(FileNotFoundError):
        # First the index and HEAD, so that whatever a crash leaves is taken for a new store.
        for name in ("index.json", "index", "HEAD"):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder)
    end_batches(str(folder))


def bytes_in(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        inside = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in inside if path.is_dir() else [path]:
            with suppress(OSError):
                total += file.stat().st_size
    return total
