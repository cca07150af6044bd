"""The user's repository as a place to build commits in. All of it blocks.

Snapshots hold files byte for byte, while a repository may store them with other line ends. This
converts between the two as git would, but runs no hook or filter, and leaves the index alone.
"""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from posixpath import basename
from typing import Self

from dshd.wire.errors import UsageError
from dshd.workspace.host import is_repository
from dshd.workspace.portable.git import Git, joined, split
from dshd.workspace.portable.objects import object_id
from dshd.workspace.projects import Project
from dshd.workspace.trees import EMPTY, Delta, Deltas, Edits, Entry, Trees, index_info, under
from dshd.workspace.values import Scope

_SUBMODULE = "160000"
# For an index and files in a scratch folder, whatever the user's own are like.
_PLAIN = (
    *("core.splitIndex=false", "core.sparseCheckout=false", "index.sparse=false"),
    *("core.fileMode=true", "core.symlinks=true", "core.ignoreCase=false", "core.safecrlf=false"),
)


def users_git(project: Project) -> Git:
    if not is_repository(root := project.host.root):
        raise UsageError(
            f"{root} is not a git repository, so nothing can be committed there.",
            "Make it one with `git init`, or let the changes land in your files.",
        )
    return Git.repository(str(root))


class Repository(Trees):
    def __init__(self, project: Project, git: Git, scratch: str) -> None:
        super().__init__(git)
        self._project, self._store, self._scratch = project, project.store, scratch
        self.files = lru_cache(maxsize=4)(self.entries)
        self._stored: dict[tuple[str, Entry | None], Entry | None] = {}

    @classmethod
    @contextmanager
    def open(cls, project: Project, *, trial: bool = False) -> Iterator[Self]:
        """What is written in a `trial` is gone afterwards."""
        git = _without_filters(users_git(project)).using(*_PLAIN)
        with tempfile.TemporaryDirectory(dir=project.store.folder) as scratch:
            if trial:
                objects = git.line("rev-parse", "--path-format=absolute", "--git-path", "objects")
                os.mkdir(f"{scratch}/objects")
                git = git.borrowing(objects).using(GIT_OBJECT_DIRECTORY=f"{scratch}/objects")
            yield cls(project, git, scratch)

    def tree_of(self, commit: str) -> str:
        """With no commit, as before the first, that is the empty tree."""
        return (commit and self.resolve(f"{commit}^{{tree}}")) or self.git.line("mktree")

    def in_submodules(self, tree: str, paths: Collection[str]) -> list[str]:
        return under(
            paths, [p for p, entry in self.files(tree).items() if entry.mode == _SUBMODULE]
        )

    def filtered(self, tree: str, paths: Collection[str]) -> set[str]:
        """The paths that git stores through a filter, such as LFS."""
        values = self._attribute(tree, paths, "filter")
        return {path for path in paths if values[path] not in ("unspecified", "unset")}

    def stored(self, tree: str, files: Edits) -> Edits:
        """Files of a snapshot, as `git add` would store them in a checkout of `tree`."""
        if new := {
            p: entry for p, entry in files.items() if entry and (p, entry) not in self._stored
        }:
            with self._checkout(tree, new) as git:
                index = f"{git.folder}.snapshot"
                snapshot = self._store.git.using("core.symlinks=true").over(git.folder, index)
                snapshot.run("read-tree", "--reset", "-u", self._store.edit(EMPTY, new))
                git.run("update-index", "--add", "--replace", "-z", "--stdin", feed=joined(new))
                added = self.entries(git.line("write-tree"))
            self._stored |= {(path, entry): added[path] for path, entry in new.items()}
        return {path: self._stored.get((path, entry)) for path, entry in files.items()}

    def stored_deltas(self, tree: str, deltas: Deltas) -> Deltas:
        """Those of the changes that git would see, as it would store them."""
        old, new = (self.stored(tree, {p: d[side] for p, d in deltas.items()}) for side in (0, 1))
        return {path: Delta(old[path], new[path]) for path in deltas if old[path] != new[path]}

    def snapshot(self, tree: str, like: str, scope: Scope) -> str:
        """A snapshot of a checkout of `tree`, less what no sandbox may have.

        What a checkout would not give comes from the snapshot `like`: the files of submodules,
        those that need a filter, and untracked ones that the scope includes.
        """
        committed, known, host = self.files(tree), self._store.entries(like), self._project.host
        untracked = known.keys() - committed.keys()
        untracked -= {*self.in_submodules(tree, untracked), *scope.included(untracked)}
        differing = {p for p, e in committed.items() if e != known.get(p) and e.mode != _SUBMODULE}
        differing -= self._with_other_line_ends(
            tree, {p: known[p] for p in differing & known.keys()}
        )
        withheld = {*host.withheld(scope, differing, past=True), *host.left_out(scope, differing)}
        differing -= withheld | self.filtered(tree, differing & known.keys())
        small = self._within({path: committed[path] for path in differing}, scope)
        gone = [*untracked, *withheld, *filter(scope.hidden, known)]
        return self._store.edit(like, {**dict.fromkeys(gone), **self._checked_out(tree, small)})

    def commit(self, tree: str, parent: str, message: str) -> str:
        git = self.git
        if not self.knows_user():
            git = git.using("user.name=dshd", "user.email=dshd@localhost")
        parents = ("-p", parent) if parent else ()
        text = message.replace("\0", "").strip().encode(errors="replace") + b"\n"
        return git.line("commit-tree", "--no-gpg-sign", *parents, tree, feed=text)

    def knows_user(self) -> bool:
        return self.git.call("var", "GIT_COMMITTER_IDENT").returncode == 0

    def _attribute(self, tree: str, paths: Collection[str], name: str) -> dict[str, str]:
        if not paths:
            return {}
        with self._checkout(tree, ()) as git:
            fields = split(git.run("check-attr", "-z", "--stdin", name, feed=joined(paths)))
        return dict(zip(fields[::3], fields[2::3], strict=True))

    def _with_other_line_ends(self, tree: str, files: dict[str, Entry]) -> set[str]:
        """The files that are the tree's but for git's CRLF. That may be all, so this is quick."""
        if not files:
            return set()
        committed, alike = self.files(tree), []
        with self._store.reader() as read:
            for path, (mode, blob) in files.items():
                text = read(blob).replace(b"\r\n", b"\n")
                alike += [path] if committed[path] == (mode, object_id("blob", text)) else []
        is_text, ends = (self._attribute(tree, alike, name) for name in ("text", "eol"))
        always = self.git.call("config", "core.autocrlf").stdout.strip() in (b"true", b"input")
        return {
            path
            for path in alike
            if is_text[path] != "unset"
            and (always or {is_text[path], ends[path]} != {"unspecified"})
        }

    def _within(self, files: dict[str, Entry], scope: Scope) -> list[str]:
        """The files that are not too large to copy. A partial clone may lack some."""
        blobs = self.describe([entry.blob for entry in files.values()])
        most, included = scope.limits.max_file_size, scope.included(files)
        return [
            path
            for path, blob in zip(files, blobs, strict=True)
            if blob and (blob.size <= most or path in included)
        ]

    def _checked_out(self, tree: str, paths: Collection[str]) -> dict[str, Entry]:
        if not paths:
            return {}
        with self._checkout(tree, paths) as git:
            written = split(
                git.run("checkout-index", "--temp", "-z", "--stdin", feed=joined(paths))
            )
            names = dict(record.split("\t", 1) for record in written)
            store = self._store.git.over(git.folder, f"{git.folder}.snapshot")
            flags = ("-w", "--no-filters", "--stdin-paths")
            blobs = store.line("hash-object", *flags, feed=joined(names, "\n")).split()
        modes = self.files(tree)
        return {p: Entry(modes[p].mode, b) for p, b in zip(names.values(), blobs, strict=True)}

    @contextmanager
    def _checkout(self, tree: str, paths: Collection[str]) -> Iterator[Git]:
        """Git in an empty folder, with an index of the tree's attributes and these of its files."""
        wanted = set(paths)
        files = {
            path: entry
            for path, entry in self.files(tree).items()
            if path in wanted or basename(path) == ".gitattributes"
        }
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            git = self.git.over(folder, f"{folder}.index")
            git.run("update-index", "-z", "--index-info", feed=index_info(files, len(tree)))
            yield git


def _without_filters(git: Git) -> Git:
    """A filter is a program that the repository's config names."""
    keys = split(git.call("config", "-z", "--name-only", "--get-regexp", r"^filter\.").stdout)
    env = {"GIT_CONFIG_COUNT": str(len(keys))}
    for number, key in enumerate(keys):  # `-c` could not name a filter that has "=" in its name
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return git.using(**env)
