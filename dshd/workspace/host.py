"""The project as it is on the host. This only reads."""

import os
import stat
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dshd.wire.errors import UsageError
from dshd.wire.events.workspace import LeftOut
from dshd.workspace.disk import Disk
from dshd.workspace.omissions import looks_secret, summarise
from dshd.workspace.portable.git import Git, GitFailure, checked, joined, split
from dshd.workspace.portable.index import Index, TooLarge
from dshd.workspace.portable.listing import Listing, as_plain_folder, is_litter
from dshd.workspace.store import Store
from dshd.workspace.trees import Deltas, parents
from dshd.workspace.values import Scope


def is_repository(folder: Path) -> bool:
    dot_git = folder / ".git"
    return os.path.isfile(dot_git) or os.path.lexists(dot_git / "HEAD")


def ignored_by(git: Git, paths: Iterable[str]) -> set[str]:
    feed = joined(f"./{path}" for path in paths)  # or git would read a leading colon as magic
    result = git.call("check-ignore", "--no-index", "-z", "--stdin", feed=feed, timeout=60)
    none = result.returncode == 1
    return set() if none else {path[2:] for path in split(checked(result).stdout)}


@dataclass(frozen=True)
class Scan:
    tree: str
    listing: Listing
    omitted: dict[str, str]

    def left_out(self) -> tuple[LeftOut, ...]:
        """This walks the project once more, to find what is ignored."""
        ignored = {p: "litter" if is_litter(p) else "ignored" for p in self.listing.ignored()}
        unlisted = dict.fromkeys(self.listing.environments, "litter")
        unlisted |= dict.fromkeys(self.listing.unreadable, "unreadable")
        return summarise(ignored | unlisted | self.omitted)


class Host:
    def __init__(self, root: Path, store: Store) -> None:
        self.root = root
        self.disk = Disk(root)
        self._store = store
        self._scanning = threading.Lock()  # the project's sessions share one index

    def scan(self, scope: Scope, known: str | None) -> Scan:
        """Take a snapshot. What would be left out stays in if `known` has the very same file.

        So a file that the agent made does not vanish for having become ignored, or for its name;
        but once the user writes into it, it is theirs.
        """
        if not self.root.is_dir():
            raise UsageError(f"The project {self.root} is no longer there.", "Put it back.")
        with self._scanning:
            self._store.prepare()
            index = Index(
                self._store.git, str(self.root), scope.limits.model_dump(), keep_unread=False
            )
            index.look_ahead()
            listing = self.listing(scope.include)
            omitted = dict.fromkeys(filter(looks_secret, listing.untracked), "secret")
            wanted = listing.tracked | (listing.untracked - omitted.keys()) | listing.included
            omitted = {path: why for path, why in omitted.items() if path not in wanted}
            omitted |= dict.fromkeys(filter(scope.hidden, wanted), "denied")
            wanted.difference_update(omitted)
            tree, unread = self._snapshot(index, wanted, listing)
        unchanged = {
            path: old
            for path, (old, new) in self._store.compare(known or tree, tree).items()
            if new is None and not scope.hidden(path) and self.disk.entry(path) == old
        }
        return Scan(self._store.edit(tree, unchanged), listing, omitted | unread)

    def still_has(self, scope: Scope, deltas: Deltas) -> bool:
        """Whether each of these files is as it was before its change."""
        return self.root.is_dir() and all(
            not scope.hidden(path) and self.disk.entry(path) == old
            for path, (old, _) in deltas.items()
        )

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths that the host's rules ignore, or would if they were there."""
        if not self.root.is_dir():
            return set()  # its rules went with it, and held work must still be shown
        questions: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for path in paths:
            repository, asked = self._place(path)
            questions[repository][path] = asked.removeprefix(f"{repository}/")
        ignored = set()
        for repository, asked_as in questions.items():
            matched = ignored_by(self.git(self.root / repository), set(asked_as.values()))
            ignored |= {path for path, asked in asked_as.items() if asked in matched}
        return ignored

    def listing(self, include: Sequence[str] = ()) -> Listing:
        return Listing(self.git(self.root), self._store.git, include)

    def git(self, folder: Path) -> Git:
        if is_repository(folder):
            return Git.repository(str(folder))
        return as_plain_folder(self._store.git, str(folder))

    def _place(self, path: str) -> tuple[str, str]:
        """The repository that judges a path, and as much of the path as git will look at."""
        repository = ""
        for above in reversed(list(parents(path))):
            try:
                mode = os.lstat(self.root / above).st_mode
            except OSError:
                break
            if stat.S_ISLNK(mode):
                return repository, above
            if is_repository(self.root / above):
                repository = above
        return repository, path

    def _snapshot(
        self, index: Index, wanted: set[str], listing: Listing
    ) -> tuple[str, dict[str, str]]:
        try:
            try:
                return index.snapshot(wanted, listing.included), index.left_out
            except GitFailure:
                index.delete()  # it is only a cache, and a power cut can damage it
                return index.snapshot(wanted, listing.included), index.left_out
        except TooLarge as excess:
            raise UsageError(
                f"{self.root} has {excess} to copy, which is past the limit.",
                "Run dshd in a smaller folder, put what is not needed in .gitignore, "
                "or raise the limit in your config.",
            ) from excess
