"""Which files a folder has, as its owner sees it: what is tracked, and what is not ignored."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from .git import Git, GitFailure, checked, joined, split
from .stamps import Entries, Folders, file_stamp, git_folders

_LITTER = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
    *(".venv", ".eggs", "*.egg-info", "*.pyc", ".coverage", ".ipynb_checkpoints", ".DS_Store"),
    *("node_modules", ".parcel-cache", ".turbo", ".eslintcache", ".gradle"),
)
_LITTER_NAME = "|".join(re.escape(name).replace(r"\*", "[^/]*") for name in _LITTER)
_IN_LITTER = re.compile(f"/(?:{_LITTER_NAME})/")
_NOT_IGNORED = ("--exclude-standard", *(f"--exclude={name}" for name in _LITTER))
_VIRTUAL_ENVIRONMENT = "/pyvenv.cfg"  # marks one, whatever its name
_SUBMODULE = re.compile(r"\0. 160000 [^\t]*\t([^\0]*)")
_UNTRACKED = re.compile(r"\0\? ([^\0]*)")
_UNREADABLE = re.compile(r"could not open directory '(.*)': Permission denied")
_USERS_RULES = re.compile(r"(?:\A|\0)core\.excludesfile\n([^\0]*)")
_SECONDS = 60


def is_litter(path: str) -> bool:
    return _IN_LITTER.search(f"/{path}/") is not None


class Listing:
    """The files of `top`'s folder, and of every repository within it, as plain paths.

    A path may name something that is missing or is no file. `store` lists what has no repository.
    """

    def __init__(self, top: Git, store: Git, include: Sequence[str]) -> None:
        self.staged: dict[str, str] = {}  # git's record of each tracked path: TAG MODE BLOB STAGE
        self.untracked: set[str] = set()
        self.unreadable: list[str] = []
        self.git, self._store = top, store
        self._repositories: list[tuple[str, Git]] = []
        self._add("", top)
        marks = [path for path in self.untracked if path.endswith(_VIRTUAL_ENVIRONMENT)]
        self.environments = tuple(os.path.dirname(path) + "/" for path in marks)
        self.untracked = {path for path in self.untracked if not path.startswith(self.environments)}
        self.included = self.matching(include)

    @cached_property
    def tracked(self) -> frozenset[str]:
        return frozenset(self.staged)

    @cached_property
    def paths(self) -> frozenset[str]:
        return self.tracked.union(self.untracked, self.included)

    def ignored(self) -> list[str]:
        """What is ignored or litter. A folder of nothing else is one path."""
        ignored = self._ignored - self.included
        return [path for path in ignored if _folder_of(path) not in ignored]

    def matched(self) -> list[str]:
        """The files and folders that an ignore rule itself matches, or that are litter."""
        return sorted(self._ignored.difference(map(_folder_of, self._ignored), self.included))

    @cached_property
    def _ignored(self) -> set[str]:
        """Ignored paths and litter, along with each folder that has nothing else."""
        flags = ("-zo", "--ignored", "--directory")  # `--no-empty-directory` makes git miss some
        return {
            prefix + path
            for prefix, git in self._repositories
            for path in split(git.run("ls-files", *flags, *_NOT_IGNORED))
        }

    def _add(self, prefix: str, git: Git) -> None:
        result = checked(git.call("ls-files", "-zcost", *_NOT_IGNORED, timeout=_SECONDS))
        self._repositories.append((prefix, git))
        self.unreadable += [prefix + f for f in _UNREADABLE.findall(os.fsdecode(result.stderr))]
        records = "\0" + os.fsdecode(result.stdout)
        fields = (record.partition("\t") for record in records.split("\0")[1:-1])
        self.staged.update({prefix + path: head for head, _, path in fields if head[0] != "?"})
        untracked = _UNTRACKED.findall(records)
        self.untracked.update(prefix + path for path in untracked if path[-1] != "/")
        nested = [path[:-1] for path in untracked if path[-1] == "/"]
        for path in {*nested, *_SUBMODULE.findall(records)}:
            self._descend(f"{prefix}{path}/", os.path.join(git.folder, path))

    def _descend(self, prefix: str, folder: str) -> None:
        if os.path.realpath(folder) != folder or not os.path.isdir(folder):
            return
        try:
            self._add(prefix, Git.repository(folder))
        except GitFailure:
            if os.path.lexists(os.path.join(folder, ".git")):  # its ignore rules are unknown
                self.unreadable.append(prefix)
            else:
                self._add(prefix, as_plain_folder(self._store, folder))

    def matching(self, patterns: Sequence[str]) -> set[str]:
        """The files that these gitignore patterns match now."""
        if not patterns:
            return set()
        import tempfile  # slow, and the sandbox imports this module for every snapshot

        with tempfile.TemporaryDirectory() as scratch:
            git = self._store.over(self.git.folder, os.path.join(scratch, "index"))
            # Git stops at a nested repository, unless the index has something inside it.
            inner = (prefix for prefix, _ in self._repositories if prefix)
            if seeds := joined(f"100644 {'1' * 40}\t{prefix}.dshd-seed" for prefix in inner):
                git.run("update-index", "-z", "--index-info", feed=seeds)
            flags = (f"--exclude={pattern}" for pattern in patterns)
            found = split(git.run("ls-files", "-z", "--others", "--ignored", *flags))
        return {path for path in found if path[-1] != "/"}


class Lister:
    """Lists one folder, but asks git again only once something that it would read has changed."""

    def __init__(self, root: str, store: Git) -> None:
        self.folders = Folders(root)
        self._store = store
        self._last: tuple[Listing, object] | None = None

    def list(
        self, top: Git, include: Sequence[str], skips: Callable[[Listing], Callable[[str], bool]]
    ) -> Listing:
        """`skips(listing)` picks folders that git did not look into, such as `node_modules/`."""
        inputs, walked = None, []
        if self._last:
            last, last_inputs = self._last
            walked = [*self.folders.walk(skips(last))]
            inputs = [include, last.matching(include), *self._inputs(top, walked)]
            if inputs == last_inputs:
                return last
        listing = Listing(top, self._store, include)
        # Git may have missed a file that was away for a moment, as when an editor saves it.
        is_settled = all(self.folders.changed(path) == changed for path, _, changed in walked)
        self._last = listing, inputs if is_settled else None
        return listing

    def _inputs(self, top: Git, walked: Iterable[tuple[str, Entries, int]]) -> Iterator[Hashable]:
        yield from self._settings(top)
        for path, folder, _ in walked:
            yield path, folder
            if ".gitignore" in folder.special:
                yield file_stamp(f"{top.folder}/{path}.gitignore")
            if path and ".git" in folder.special:
                yield from self._settings(Git.repository(f"{top.folder}/{path[:-1]}"))

    def _settings(self, git: Git) -> Iterator[Hashable]:
        """A repository's index, and its ignore rules other than `.gitignore`."""
        own, shared = git_folders(git.env["GIT_DIR"])
        config = ""
        if own != self._store.folder:  # only git knows all the files that a person's is read from
            config = os.fsdecode(git.call("config", "-z", "--list", timeout=_SECONDS).stdout)
        usual = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
        rules = os.path.expanduser([usual, *_USERS_RULES.findall(config)][-1])
        index = git.env.get("GIT_INDEX_FILE", f"{own}/index")
        yield own, config, os.path.exists(f"{own}/HEAD")
        yield from map(
            file_stamp, (index, f"{shared}/info/exclude", os.path.join(git.folder, rules))
        )


def _folder_of(path: str) -> str:
    return path[: path.rfind("/", 0, -1) + 1]


def as_plain_folder(store: Git, folder: str) -> Git:
    return store.over(folder, os.path.join(store.folder, "no-index"))
