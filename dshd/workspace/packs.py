"""Trees as packs: out to a sandbox, and back from one, which may have sent anything."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from dshd.config.limits import TreeLimits
from dshd.workspace.errors import TransferFailed
from dshd.workspace.portable.batch import end_batches
from dshd.workspace.portable.git import Git, GitFailure, checked
from dshd.workspace.portable.objects import packing
from dshd.workspace.snapshot_repo import SnapshotRepo
from dshd.workspace.trees import EXECUTABLE, FILE, SYMLINK, Trees

_LONGEST_PATH, _LONGEST_NAME = 4095, 255
# Git finds fault with some real projects' .gitattributes and .gitmodules, which dshd never reads.
_OBJECTION = re.compile(r": (git(?:attributes|modules)[A-Z]\w+): ")


def refusal(reason: str) -> TransferFailed:
    return TransferFailed(
        f"The sandbox's files could not be saved: {reason.rstrip('.')}.",
        "They are still in the sandbox. Have the agent remove or mend what is wrong.",
    )


@contextmanager
def pack(
    store: SnapshotRepo, trees: Iterable[str], holding: str | None
) -> Iterator[Mapping[str, IO[bytes]]]:
    """A pack and then its index, by their suffixes. The index spares a sandbox reading it all."""
    command, feed = packing(store.git, dict.fromkeys(trees, holding))
    with ExitStack() as stack:
        with tempfile.TemporaryDirectory(dir=store.folder) as folder:  # the open files outlast it
            name = store.git.using("core.fsync=none").line(*command, f"{folder}/p", feed=feed)
            paths = {suffix: Path(folder, f"p-{name}.{suffix}") for suffix in ("pack", "idx")}
            files = {suffix: stack.enter_context(path.open("rb")) for suffix, path in paths.items()}
        yield files


def admit(
    store: SnapshotRepo, source: IO[bytes], trees: Mapping[str, str], limits: TreeLimits
) -> None:
    """Check a pack in quarantine, and only then move it into the store.

    `trees` has each tree that it brings, with the one that this is a change to.
    """
    with _quarantine(store) as folder:
        quarantined = SnapshotRepo(store.folder, folder)
        try:
            _index(quarantined.git.using("core.bigFileThreshold=1m"), source)
            for tree, base in trees.items():
                _walk(quarantined.git, tree, limits)
                _weigh(quarantined, tree, base, limits)
        except GitFailure as failure:
            raise refusal(str(failure)) from failure
        for suffix in ("pack", "idx"):  # git sees a pack once its index is there
            for file in folder.glob(f"pack/*.{suffix}"):
                file.replace(store.folder / "objects/pack" / file.name)


@contextmanager
def _quarantine(store: SnapshotRepo) -> Iterator[Path]:
    """An empty folder for objects. Names are used again, so that one git can serve many packs."""
    for number in count():
        with suppress(FileExistsError):
            (folder := store.folder / f"objects/incoming-{number}").mkdir()
            break
    try:
        (folder / "pack").mkdir()
        yield folder
    except BaseException:
        end_batches(str(store.folder))
        raise
    finally:
        shutil.rmtree(folder)


def _index(git: Git, source: IO[bytes]) -> None:
    start = source.tell()
    waived: set[str] = set()
    while True:
        os.lseek(source.fileno(), start, os.SEEK_SET)
        strict = "--strict=" + ",".join(f"{objection}=ignore" for objection in waived)
        result = git.call("index-pack", "--stdin", strict.rstrip("="), feed=source)
        objections = set(_OBJECTION.findall(os.fsdecode(result.stderr)))
        if result.returncode == 0 or objections <= waived:
            checked(result)
            return
        waived |= objections


def _walk(git: Git, tree: str, limits: TreeLimits) -> None:
    """A pack of a few hundred bytes can name a billion files, so count before all else."""
    entries, rest = 0, b""
    with git.streaming("ls-tree", "-r", "-t", "-z", "--name-only", tree) as (_, output):
        while data := output.read(1 << 18):
            *paths, rest = (rest + data).split(b"\0")
            entries += len(paths)
            if entries > 2 * limits.max_files:  # folders count too
                raise refusal(f"there are more than {limits.max_files:,} files")
            if max(map(len, [*paths, rest])) > _LONGEST_PATH:
                raise refusal("a path is too long")


def _weigh(trees: Trees, tree: str, base: str, limits: TreeLimits) -> None:
    written = {path: new for path, (_, new) in trees.compare(base, tree).items() if new}
    total, blobs = 0, trees.describe([entry.blob for entry in written.values()])
    for (path, entry), blob in zip(written.items(), blobs, strict=True):
        if not blob or blob.kind != "blob" or entry.mode not in (FILE, EXECUTABLE, SYMLINK):
            raise refusal(f"{path!r} is neither a file nor a symlink")
        if entry.mode == SYMLINK and not 0 < blob.size <= _LONGEST_PATH:
            raise refusal(f"the symlink {path!r} has no possible target")
        if max(map(len, os.fsencode(path).split(b"/"))) > _LONGEST_NAME:
            raise refusal("a file's name is too long")
        total += blob.size
    if total > limits.max_size:
        raise refusal(f"the changed files have more than {limits.max_size:,} bytes")
