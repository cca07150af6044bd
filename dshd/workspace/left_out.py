"""Choosing the files that a snapshot leaves out, and remembering them so that they stay out."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, filterfalse, islice
from pathlib import Path

from dshd.wire.errors import DshdError
from dshd.workspace.disk import Disk
from dshd.workspace.folding import fold
from dshd.workspace.omissions import looks_secret, nearest_root, originals, secret_names
from dshd.workspace.portable.git import split, write_whole
from dshd.workspace.portable.index import Index
from dshd.workspace.portable.listing import Listing, is_litter
from dshd.workspace.secrets import SecretDetector
from dshd.workspace.snapshot_repo import SnapshotRepo, save_json
from dshd.workspace.trees import Deltas, folders_of, parents
from dshd.workspace.values import Scope

_MOST_IN_FOLDER = 1000  # files that are looked at in an ignored folder of secrets
_MOST_HASHED = 100 * 10**6
_MOST_ABSENT = 10_000  # a path that is gone may come back, as from a stash
_MOST_FOLLOWED = 2_000  # the paths nearest the root, which are known again after a move


def left_out_file(store: SnapshotRepo) -> Path:
    return store.folder.parent.parent / "left-out" / f"{store.folder.name}.json"


class LeftOutPaths:
    """The paths that a project has ever left out. Their file outlives the project's snapshots."""

    def __init__(self, store: SnapshotRepo, disk: Disk) -> None:
        self._file = left_out_file(store)
        self._disk = disk
        self._reasons: dict[str, str] = {}  # oldest first; a folder's path ends with a slash
        self._landed: dict[str, str] = {}  # the blobs of files that dshd made at such paths
        self._identities: dict[str, list[int]] = {}  # inode and time, which a move does not change
        self._saved = "[{}, {}, {}]"
        try:
            self._saved = self._file.read_text()
            self._reasons, self._landed, self._identities = json.loads(self._saved)
        except FileNotFoundError:
            pass
        except ValueError as error:
            raise DshdError(
                f"{self._file}, which lists the files to keep out of the sandbox, is damaged.",
                "Check that the project's private files are ignored, then delete it.",
            ) from error

    @property
    def files(self) -> list[str]:
        return [entry for entry in self._reasons if entry[-1] != "/"]

    def recall(self, paths: Collection[str], *, past: bool = False) -> dict[str, str]:
        """The paths that were once left out, each with the reason."""
        return {
            path: self._reasons[entry]
            for path, entry in self._covering(paths).items()
            if past or not self.is_agents(path)  # the agent did not write the earlier versions
        }

    def follow_moves(self, paths: Collection[str]) -> None:
        """Leave out any of these, or of their folders, that was left out under another name."""
        now = self._identify(self._identities) if paths else self._identities
        vanished = {
            inode: (entry, time)
            for entry, (inode, time) in self._identities.items()
            if entry not in now or now[entry][0] != inode
        }
        if not vanished:
            return
        folders = {f"{above}/" for path in paths for above in parents(path)}
        for path, (inode, time) in self._identify([*paths, *folders]).items():
            old, old_time = vanished.get(inode, ("", None))
            # A new file may get the inode of one that was deleted, but not its time or its name.
            if old and (time == old_time or Path(path).name == Path(old).name):
                self._reasons[path] = self._reasons.get(old, "secret")  # or else it was denied

    def learn(self, reasons: Mapping[str, str], denied: Collection[str], listing: Listing) -> None:
        """Add what is left out now. What is `denied` stays out only if it is moved."""
        lapsed = [entry for entry in self._reasons if entry not in reasons]
        self._reasons |= reasons
        present = self._tidy(lapsed, listing.untracked, listing.tracked) if lapsed else set()
        followed = (nearest_root(each, _MOST_FOLLOWED) for each in ({*reasons, *present}, denied))
        self._identities = self._identify([*chain(*followed)])
        self._save()

    def note_landing(self, deltas: Deltas) -> None:
        """A file that the agent made at such a path is not private, until the user changes it."""
        made = {
            path: new.blob
            for path, (old, new) in deltas.items()
            if new and (not old or old.blob == self._landed.get(path))
        }
        if covered := {*self._covering(made), *filter(looks_secret, made)}:
            self._landed |= {path: made[path] for path in covered}
            self._save()

    def is_agents(self, path: str) -> bool:
        """Whether the file is just as a landing made it."""
        entry = self._disk.entry(path) if path in self._landed else None
        return entry is not None and entry.blob == self._landed[path]

    def _covering(self, paths: Collection[str]) -> dict[str, str]:
        """For each path that has one, the entry for it or for a folder above it."""
        if not (paths and self._reasons):
            return {}
        key = fold if self._disk.folds else str
        entries = {key(entry): entry for entry in self._reasons}
        folders: dict[str, str | None] = {}
        covering = {}
        for path in paths:
            if (folder := path.rpartition("/")[0]) not in folders:
                above = (entries.get(key(f"{each}/")) for each in parents(path))
                folders[folder] = next(filter(None, above), None)
            if entry := entries.get(key(path)) or folders[folder]:
                covering[path] = entry
        return covering

    def _identify(self, entries: Collection[str]) -> dict[str, list[int]]:
        identities = {}
        for entry in entries:
            with suppress(OSError):
                status = os.lstat(f"{self._disk.root}/{entry}")
                identities[entry] = [status.st_ino, status.st_mtime_ns]
        return identities

    def _tidy(
        self, lapsed: list[str], untracked: Collection[str], tracked: Collection[str]
    ) -> set[str]:
        """Prune the entries that no rule names now, and return those that still cover a file."""
        covering = self._covering(untracked)
        present = set(covering.values())
        # A folder in which the user tracks files is one of the project's. New files there come in.
        if folders := tuple(entry for entry in lapsed if entry[-1] == "/" and entry in present):
            in_use = {
                f"{a}/" for path in tracked if path.startswith(folders) for a in parents(path)
            }
            opened = {folder: self._reasons.pop(folder) for folder in in_use.intersection(folders)}
            self._reasons |= {path: opened[e] for path, e in covering.items() if e in opened}
        absent = [e for e in lapsed if e not in present and self._reasons[e] == "ignored"]
        for entry in islice(absent, max(len(absent) - _MOST_ABSENT, 0)):
            del self._reasons[entry]
        return present

    def _save(self) -> None:
        if json.dumps(value := [self._reasons, self._landed, self._identities]) != self._saved:
            save_json(self._file, value)


def filled_in(disk: Disk, listing: Listing, paths: Iterable[str]) -> set[str]:
    """The tracked files among these whose content is not what the user has given to git."""

    def differs(path: str) -> bool:
        content, blob = disk.read(path, _MOST_HASHED), listing.staged[path].split()[2]
        algorithm = hashlib.sha1 if len(blob) == 40 else hashlib.sha256
        forms = {content, content.replace(b"\r\n", b"\n")}  # git may convert line ends
        blobs = (algorithm(b"blob %d\0%b" % (len(form), form)).hexdigest() for form in forms)
        return bool(content) and blob not in blobs

    return set(filter(differs, listing.tracked.intersection(paths) - listing.included))


class Selection:
    """Which files a snapshot takes (`wanted`), and why it leaves each other one out (`omitted`).

    It is made before anything is stored, and adds what it leaves out to the `LeftOutPaths`.
    """

    def __init__(
        self,
        store: SnapshotRepo,
        disk: Disk,
        scope: Scope,
        listing: Listing,
        index: Index,
        hidden: Collection[str],
    ) -> None:
        self._store, self._disk, self._git, self._scope = store, disk, listing.git, scope
        listed, denied = listing.paths, dict.fromkeys(hidden, "denied")
        doubtful = listing.untracked.difference(listing.tracked, listing.included, denied)
        ignored = {path: "ignored" for path in listing.matched() if not is_litter(path)}
        memory = LeftOutPaths(store, disk)

        memory.follow_moves(doubtful)
        recalled = memory.recall(doubtful)
        named = set(secret_names(doubtful))
        filled = filled_in(disk, listing, secret_names(listing.tracked))
        left_out = {*ignored, *memory.files} - listed

        def is_private(path: str) -> bool:
            return path in left_out or (scope.hidden(path) and bool(disk.status(path)))

        copies = {path for path in doubtful - named if any(map(is_private, originals(path)))}
        doubtful = doubtful.difference(recalled, named, copies)
        if doubtful and len(doubtful) <= scope.limits.max_files:  # more will be refused unread
            private = {*filterfalse(memory.is_agents, named), *filled, *denied}
            others = set(filterfalse(memory.is_agents, {*ignored, *recalled}))
            copies |= self._screen(doubtful, index, private, others)
        secret = dict.fromkeys(named | copies, "secret")
        wholly = (f"{folder}/" for folder in folders_of(denied) if scope.hidden(f"{folder}/file"))
        memory.learn(ignored | secret, [*denied, *wholly], listing)

        self.wanted = listed.difference(recalled, secret, filled, denied)
        self.notable = copies | (recalled.keys() - named)
        self.omitted = {p: "litter" if is_litter(p) else "ignored" for p in listing.ignored()}
        self.omitted |= dict.fromkeys(listing.environments, "litter")
        self.omitted |= dict.fromkeys(listing.unreadable, "unreadable")
        self.omitted |= recalled | secret | dict.fromkeys(filled, "secret") | denied

    def _screen(
        self, paths: set[str], index: Index, private: set[str], ignored: set[str]
    ) -> set[str]:
        """The paths that give a secret away. Each is read again only if it or a secret changes."""
        for path in ignored:
            if looks_secret(path) or looks_secret(path.rstrip("/")) or self._scope.hidden(path):
                private.update(islice(self._files(path), _MOST_IN_FOLDER))
        detector = SecretDetector(self._disk, private, ignored - private, self._is_public)
        notes, key, passed = self._store.folder / "screened.json", "", []
        with suppress(FileNotFoundError, ValueError):
            key, passed = json.loads(notes.read_bytes())
        unread = paths - index.unchanged().intersection(passed) if key == detector.key else paths
        caught = set(filter(detector.catches, unread))
        if unread or len(passed) != len(paths):
            write_whole(str(notes), json.dumps([detector.key, list(paths - caught)]))
        return caught

    def _files(self, path: str) -> Iterator[str]:
        if path[-1] != "/":
            yield path
            return
        for folder, _, names in os.walk(self._disk.root / path):
            above = os.path.relpath(folder, self._disk.root)
            yield from (f"{above}/{name}" for name in names)

    def _is_public(self, text: bytes) -> bool:
        """Whether the text is staged in git, as a password for development may be."""
        found = self._git.call(
            "grep", "--cached", "-lzF", "--no-color", "--no-recurse-submodules", "-f-", feed=text
        )
        return not all(map(self._scope.hidden, split(found.stdout)))
