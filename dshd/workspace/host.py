"""The project as it is on the host. This only reads."""

import os
import stat
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from posixpath import basename, dirname

from dshd.wire.errors import UsageError
from dshd.workspace.browser import Browser, DiskBrowser
from dshd.workspace.disk import Disk
from dshd.workspace.folding import fold, respelled_folders
from dshd.workspace.left_out import LeftOutPaths, Selection, filled_in
from dshd.workspace.omissions import looks_secret, nearest_root
from dshd.workspace.portable.git import Git, GitFailure, checked, joined, split
from dshd.workspace.portable.index import Index, TooLarge
from dshd.workspace.portable.listing import Lister, Listing, as_plain_folder, is_litter
from dshd.workspace.snapshot_repo import SnapshotRepo
from dshd.workspace.trees import EXECUTABLE, FILE, SYMLINK, Deltas, Entry, parents
from dshd.workspace.values import Scope

_MOST_HASHED, _LARGEST_HASHED = 200, 1 << 17
SLOW_FROM = 2000  # storing this many files takes long enough to do something else meanwhile

# Told, again and again during a slow snapshot, of its files and of those that it omits.
Meanwhile = Callable[[Browser, dict[str, str]], None]


def is_repository(folder: Path) -> bool:
    dot_git = folder / ".git"
    return os.path.isfile(dot_git) or os.path.lexists(dot_git / "HEAD")


def _ignored_by(git: Git, paths: Iterable[str]) -> set[str]:
    feed = joined(f"./{path}" for path in paths)  # or git would read a leading colon as magic
    result = git.call("check-ignore", "--no-index", "-z", "--stdin", feed=feed, timeout=60)
    none = result.returncode == 1
    return set() if none else {path[2:] for path in split(checked(result).stdout)}


def _tracked_by(git: Git, paths: set[str]) -> set[str]:
    return paths.intersection(split(git.run("ls-files", "-z")))


def _is_ignored_folder(listing: Listing) -> Callable[[str], bool]:
    return set(listing.matched()).__contains__


@dataclass(frozen=True)
class Scan:
    tree: str
    omitted: dict[str, str]  # path: why; a folder's path ends with a slash
    kept: dict[str, str]  # what would have been omitted, had the known tree not had it
    notable: set[str]  # omitted paths that neither their name nor a rule explains


class Host:
    def __init__(self, root: Path, store: SnapshotRepo) -> None:
        self.root = root
        self.disk = Disk(root)
        self._store = store
        self._scanning = threading.Lock()  # the project's sessions share one index
        self._index = cache(self._open_index)
        self._lister = Lister(str(root), store.git)
        self._denials: tuple[object, frozenset[str]] = None, frozenset()
        self.folders = self._lister.folders

    def scan(self, scope: Scope, known: str | None, meanwhile: Meanwhile | None = None) -> Scan:
        """Take a snapshot. What would be left out stays in if `known` has the very same file.

        So a file that the agent made does not vanish for having become ignored, or for its name;
        but once the user writes into it, it is theirs.
        """
        if not self.root.is_dir():
            raise UsageError(f"The project {self.root} is no longer there.", "Put it back.")
        with self._scanning:
            self._store.prepare()
            keeps_modes = self.disk.traits.keeps_modes
            index = self._index(keeps_modes)
            index.look_ahead()
            listing = self.listing(scope.include)
            selection = Selection(
                self._store, self.disk, scope, listing, index, self._denied(scope, listing)
            )
            tree = self._snapshot(index, selection, listing, scope, meanwhile)
            omitted = selection.omitted | index.left_out
        if not keeps_modes:
            tree = self._with_modes(tree, listing, known)
        unchanged = {
            path: old
            for path, (old, new) in self._store.compare(known or tree, tree).items()
            if new is None and not scope.hidden(path) and self.disk.has(path, old)
        }
        kept = {path: omitted.pop(path, "ignored") for path in unchanged}
        tree = self._store.edit(tree, unchanged)
        return Scan(tree, omitted, kept, selection.notable - kept.keys())

    def still_has(self, scope: Scope, deltas: Deltas) -> bool:
        """Whether these changes can be made without a scan: each file is as it was before.

        Ignore rules never change without one, since a scan remembers what they leave out.
        """
        return self.root.is_dir() and all(
            fold(basename(path)) != ".gitignore"
            and not scope.hidden(path)
            and self.disk.has(path, old)
            for path, (old, _) in deltas.items()
        )

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """The paths that the host's rules ignore, or would if they were there."""
        if not self.root.is_dir():
            return set()  # its rules went with it, and held work must still be shown
        return self._ask(_ignored_by, paths)

    def withheld(
        self, scope: Scope, paths: Collection[str], *, past: bool = False
    ) -> dict[str, str]:
        """The paths, on the disk or not, of which no version may be in a sandbox, and why."""
        reasons = LeftOutPaths(self._store, self.disk).recall(paths, past=past)
        reasons |= dict.fromkeys(self.ignored(paths), "ignored")
        reasons |= dict.fromkeys(filter(looks_secret, paths), "secret")
        present = [path for path in reasons if self.disk.status(path)]
        for path in self._ask(_tracked_by, present) | scope.included(reasons):
            del reasons[path]
        return reasons | dict.fromkeys(filter(scope.hidden, paths), "denied")

    def left_out(self, scope: Scope, paths: Collection[str]) -> dict[str, str]:
        """The paths at which the user has a file that a new copy would lack, and why.

        On a disk that folds case, that file may be spelled otherwise.
        """
        spelled = self.disk.spell(paths)
        sizes = {
            path: status.st_size
            for path in spelled.values()
            if (status := self.disk.status(path)) and not stat.S_ISDIR(status.st_mode)
        }
        large = [path for path in sizes if sizes[path] > scope.limits.max_file_size]
        litter = list(filter(is_litter, sizes))
        reasons = dict.fromkeys(large, "too-large")
        reasons |= dict.fromkeys(set(litter) - self._ask(_tracked_by, litter), "litter")
        for path in scope.included(reasons):
            del reasons[path]
        reasons |= self.withheld(scope, sizes)
        if tracked := [path for path in sizes if path not in reasons and looks_secret(path)]:
            filled = filled_in(self.disk, self.listing(scope.include), tracked)
            reasons |= dict.fromkeys(filled, "secret")
        return {path: reasons[there] for path, there in spelled.items() if there in reasons}

    def private_blobs(self) -> set[str]:
        """The ids that git would give to the files that are left out as ignored or secret."""
        return {
            entry.blob
            for path in nearest_root(LeftOutPaths(self._store, self.disk).files, _MOST_HASHED)
            if (status := self.disk.status(path))
            and status.st_size <= _LARGEST_HASHED
            and (entry := self.disk.entry(path))
        }

    def former_places(self, paths: Iterable[str]) -> set[str]:
        """The paths that have a left-out file's name, in a folder that is gone, as if renamed."""
        names = set(map(basename, LeftOutPaths(self._store, self.disk).files))
        alike = (path for path in paths if "/" in path and basename(path) in names)
        return {path for path in alike if not self.disk.status(dirname(path))}

    def twins(self, before: str, after: str) -> dict[str, str]:
        """The files that a change adds and this disk cannot hold under their names.

        Each comes with the other file or folder that the disk would take it, or its folder, for.
        """
        deltas = self._store.compare(before, after)
        added = [path for path, delta in deltas.items() if not delta.old]
        if not (added and self.disk.folds):
            return {}
        arriving = sorted({*added}.union(*map(parents, added)))
        leaving = {path for path, delta in deltas.items() if not delta.new}
        leaving.update(respelled_folders(self._store, before, after))
        spellings = defaultdict(set)
        for name in {*arriving, *(set(self.disk.spell(arriving).values()) - leaving)}:
            spellings[fold(name)].add(name)
        return {
            path: min(others)
            for path in added
            for name in (path, *parents(path))
            if (others := spellings[fold(name)] - {name})
        }

    def listing(self, include: Sequence[str] = ()) -> Listing:
        listing = self._lister.list(self.git(self.root), include, _is_ignored_folder)
        if self.disk.folds:  # git's index keeps the spelling that a file once had
            spelled = self.disk.spell(listing.staged)
            listing.staged = {there: listing.staged[path] for path, there in spelled.items()}
        return listing

    def git(self, folder: Path) -> Git:
        if is_repository(folder):
            return Git.repository(str(folder))
        return as_plain_folder(self._store.git, str(folder))

    def _open_index(self, keeps_modes: bool) -> Index:
        git = self._store.git if keeps_modes else self._store.git.using("core.filemode=false")
        return Index(git, str(self.root), in_sandbox=False)

    def _denied(self, scope: Scope, listing: Listing) -> frozenset[str]:
        """The listed paths that a rule denies reading. Trying the rules on all is slow."""
        key = scope.hiding_key(), listing
        if key[0] is None or key != self._denials[0]:
            self._denials = key, frozenset(filter(scope.hidden, listing.paths))
        return self._denials[1]

    def _ask(self, question: Callable[[Git, set[str]], set[str]], paths: Iterable[str]) -> set[str]:
        """The paths that `question` picks, when each is put to the repository that it is in."""
        questions: defaultdict[str, dict[str, str]] = defaultdict(dict)
        repository_of = cache(self._repository_of)
        for path in paths:
            repository, link = repository_of(dirname(path))
            questions[repository][path] = (link or path).removeprefix(f"{repository}/")
        picked = set()
        for repository, asked_as in questions.items():
            matched = question(self.git(self.root / repository), set(asked_as.values()))
            picked |= {path for path, asked in asked_as.items() if asked in matched}
        return picked

    def _with_modes(self, tree: str, listing: Listing, known: str | None) -> str:
        """The tree with each file's mode as `known` has it, or else as git does."""
        before = self._store.entries(known) if known else {}
        edits = {}
        for path, (mode, blob) in self._store.entries(tree).items():
            record = before[path] if path in before else listing.staged.get(path, "").split()
            runs = EXECUTABLE in record
            if mode not in (SYMLINK, wanted := EXECUTABLE if runs else FILE):
                edits[path] = Entry(wanted, blob)
        return self._store.edit(tree, edits)

    def _repository_of(self, folder: str) -> tuple[str, str | None]:
        """The repository that a folder is in, and any symlink at which git would stop."""
        repository = ""
        for above in reversed(list(parents(f"{folder}/"))):
            try:
                mode = os.lstat(self.root / above).st_mode
            except OSError:
                break
            if stat.S_ISLNK(mode):
                return repository, above
            if is_repository(self.root / above):
                repository = above
        return repository, None

    def _snapshot(
        self,
        index: Index,
        selection: Selection,
        listing: Listing,
        scope: Scope,
        meanwhile: Meanwhile | None,
    ) -> str:
        wanted, limits = selection.wanted, scope.limits

        def before_storing(count: int) -> None:
            if meanwhile and count >= SLOW_FROM:
                chosen = wanted.difference(index.left_out)
                files = DiskBrowser(self.disk, self.folders, chosen, limits.max_size)
                meanwhile(files, selection.omitted | index.left_out)

        take = partial(
            index.snapshot, wanted, listing.included, limits.model_dump(), before_storing
        )
        try:
            with suppress(GitFailure):
                return take()
            index.delete()  # it is only a cache, and a power cut can damage it
            return take()
        except TooLarge as excess:
            raise UsageError(
                f"{self.root} has {excess} to copy, which is past the limit.",
                "Run dshd in a smaller folder, put what is not needed in .gitignore, "
                "or raise the limit in your config.",
            ) from excess
