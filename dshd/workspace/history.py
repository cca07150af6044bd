"""The user's recent commits, for the repository in the sandbox, less all that is withheld."""

import hashlib
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import permutations
from posixpath import basename, dirname, join
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

from dshd.workspace.git_view import GitView
from dshd.workspace.inventory import inventory
from dshd.workspace.portable.git import Git, GitFailure, joined, split
from dshd.workspace.portable.objects import format_tree, parse_differences, parse_tree, write_object
from dshd.workspace.projects import Project
from dshd.workspace.trees import EMPTY, EMPTY_BLOB, Delta, Deltas, Trees, parents
from dshd.workspace.values import Scope

_KEPT_HEADERS = (b"author ", b"committer ", b"encoding ")  # a signature would no longer hold

_SIGNATURE = re.compile(rb"^-----BEGIN [A-Z ]+-----$.*", re.DOTALL | re.MULTILINE)

_FEWEST_COMMITS, _MOST_COMMITS = 50, 2000
_REMEMBERED = 8
_MOST_COPIES = 8  # a file that is in more folders, as a licence may be, shows no rename
_MOST_NAMES = 32
_NO_FILE = ("000000", "160000")  # the modes of nothing, and of a submodule

Commits = Mapping[str, Sequence[str]]  # each with its parents; children come first


class Version(NamedTuple):
    path: str
    blob: str


class _Compared(NamedTuple):
    tip: str
    base: str
    deltas: Deltas


_last_compared: WeakKeyDictionary[Project, _Compared] = WeakKeyDictionary()


def rewrite(
    git: Git, commits: Commits, unwanted: Collection[Version], objects: str
) -> dict[str, str]:
    """The new id of each commit.

    A commit keeps its id unless it, or one before it, has an unwanted file. New objects are
    written to the folder `objects`.
    """
    ids = {commit: commit for commit in commits}
    if not unwanted:
        return ids
    folders = {above for version in unwanted for above in parents(version.path)}
    with Trees(git).objects() as look_up:

        @cache
        def prune(tree: str, prefix: str) -> str:
            kept = {}
            for name, (mode, child) in parse_tree(look_up(tree).content).items():
                if (path := prefix + name) in folders and stat.S_ISDIR(int(mode, 8)):
                    child = prune(child, f"{path}/")
                if child != EMPTY and Version(path, child) not in unwanted:
                    kept[name] = mode, child
            return _write(objects, "tree", format_tree(kept))

        for commit in reversed(list(commits)):
            header, _, message = look_up(commit).content.partition(b"\n\n")
            first, *lines = header.split(b"\n")
            old_tree = first.split()[1].decode()
            tree, above = prune(old_tree, ""), [each for each in commits[commit] if each in ids]
            if tree != old_tree or any(ids[each] != each for each in above):
                links = [f"tree {tree}", *(f"parent {ids[each]}" for each in above)]
                kept = [line for line in lines if line.startswith(_KEPT_HEADERS)]
                content = joined(links, "\n") + b"\n".join([*kept, b"", message])
                ids[commit] = _write(objects, "commit", content)
    return ids


def retag(git: Git, commits: Mapping[str, str], objects: str) -> dict[str, str]:
    """The new id of each annotated tag, given the commit that it is to name."""
    ids = {tag: tag for tag in commits}
    with Trees(git).objects() as look_up:
        for tag, commit in commits.items():
            start, content = f"object {commit}\ntype commit\n".encode(), look_up(tag).content
            if not content.startswith(start):
                rest = _SIGNATURE.sub(b"", content.split(b"\n", 2)[2])
                ids[tag] = _write(objects, "tag", start + rest)
    return ids


def _write(objects: str, kind: str, content: bytes) -> str:
    """Git's own command would touch the user's packs that have the object."""
    return write_object(objects, kind, content, durable=False)


class History:
    """The commits that lead to `tips`, and the `staged` files, as they differ from the tree `base`.

    The first tip is HEAD. It `is_unreadable` if the repository lacks some of their trees.
    """

    def __init__(
        self,
        project: Project,
        scope: Scope,
        base: str,
        tips: tuple[str, ...],
        staged: Collection[Version] = (),
    ) -> None:
        self._project, self._scope, self._base = project, scope, base
        self._root = str(project.host.root)
        self._tips, self.staged, self.is_unreadable = tips, frozenset(staged), False
        self._versions = self.staged  # all but those that `base` still has
        self._gone: Collection[str] = ()  # the files of HEAD that `base` lacks
        self._added: set[Version] = set()  # and those of `base` that HEAD lacks
        try:
            if tips:
                since = _changed_since(project, tips[0], base).items()
                self._gone = [path for path, delta in since if not delta.new]
                self._added = {Version(p, new.blob) for p, (old, new) in since if new and not old}
                self._versions |= _changed_within(self._root, tips)
                self._versions |= {
                    Version(p, old.blob)
                    for p, (old, _) in since
                    if old and old.mode not in _NO_FILE
                }
        except GitFailure:
            self._tips, self._versions, self.is_unreadable = (), frozenset(), True
        self.paths = {version.path for version in self._versions}

    @classmethod
    def of(cls, project: Project, scope: Scope, base: str, view: GitView) -> Self:
        staged = [Version(e.path, e.blob) for e in view.staging.entries if e.mode not in _NO_FILE]
        return cls(project, scope, base, view.refs.tips if view.refs else (), staged)

    @cached_property
    def withheld(self) -> set[Version]:
        """The versions that no sandbox gets. What is staged for a left-out file is among them."""
        private = self.versions_of(self._project.host.withheld(self._scope, self.paths, past=True))
        return private | {each for each in self.staged if each.path in self.not_copied}

    @cached_property
    def not_copied(self) -> set[str]:
        """The files that git knows and the user has, and that were left out of `base`."""
        places = {(self._base, version.path) for version in self.staged}
        lacking = {path for _, path in places - self._project.store.blobs(places).keys()}
        found = ((path, self._project.host.disk.status(path)) for path in {*lacking, *self._gone})
        return {path for path, status in found if status and not stat.S_ISDIR(status.st_mode)}

    def versions_of(self, withheld: Collection[str]) -> set[Version]:
        """Every version of these paths and of left-out files, also under their other names."""
        if not self._versions:
            return set()
        host = self._project.host
        paths = self.paths.intersection(withheld) | self._renamed_to_withheld
        paths |= host.former_places(self.paths)
        blobs = host.private_blobs() & {version.blob for version in self._versions}
        if not (paths or blobs):
            return set()
        current = inventory(self._project.store, self._base).files
        public = {EMPTY_BLOB, *(entry.blob for entry in current.values())}
        # A name leads to its blobs and to its renames, and a blob to its names that are now gone.
        leads: defaultdict[str, set[str]] = defaultdict(set)
        for path, blob in self._versions:
            if blob not in public:
                leads[f"/{path}"].add(blob)
                leads[blob].update([] if path in current else [f"/{path}"])
        for names in _renames(self._root, self._tips) or ():
            for name in names:
                leads[f"/{name}"].update(f"/{other}" for other in names if other not in current)
        reached, edge = set[str](), {f"/{path}" for path in paths} | (blobs - public)
        while edge:
            reached |= edge
            edge = set[str]().union(*(leads[each] for each in edge)) - reached
        return {each for each in self._versions if {f"/{each.path}", each.blob} & reached}

    @cached_property
    def _renamed_to_withheld(self) -> set[str]:
        """The paths in a folder that is gone, which would be withheld in the one that it became."""
        host = self._project.host
        is_gone = cache(lambda folder: not host.disk.status(folder))
        renames = _folder_renames(self._versions | self._added, is_gone)
        later = {path: set(_later_names(path, renames)) for path in self.paths} if renames else {}
        names = set[str]().union(*later.values())
        withheld = host.withheld(self._scope, names, past=True) if names else {}
        return {path for path in later if not later[path].isdisjoint(withheld)}

    @property
    def key(self) -> str:
        digest = hashlib.sha256(joined(sorted(map(repr, self.withheld)))).hexdigest()[:16]
        return " ".join([digest, *self._tips])

    def choices(self) -> Iterator[Commits]:
        """The commits to send, and then fewer and fewer of them, in case they are too large."""
        commits = _commits(self._root, self._tips)
        if self.withheld and _renames(self._root, self._tips) is None:
            commits = {self._tips[0]: ()}  # a withheld file may have had another name in the rest
        yield commits
        reached, own = set(self._tips[:1]), []
        for commit, above in commits.items():
            if commit in reached:
                reached.update(above)
                own.append((commit, above))
        yield from (dict(own[:depth]) for depth in (_FEWEST_COMMITS, 1) if depth < len(commits))


def _folder_renames(
    versions: Iterable[Version], is_gone: Callable[[str], bool]
) -> dict[str, set[str]]:
    """What folders that are gone may have become, as shown by files that went along unchanged."""
    folders: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for path, blob in versions:
        folder, _, name = path.rpartition("/")
        folders[name, blob].add(folder)
    renames: defaultdict[str, set[str]] = defaultdict(set)
    for (_, blob), places in folders.items():
        for old, new in permutations(places, 2) if len(places) <= _MOST_COPIES else ():
            while old and blob != EMPTY_BLOB and is_gone(old):
                renames[old].add(new)
                if basename(old) != basename(new):
                    break
                old, new = dirname(old), dirname(new)
    return renames


def _later_names(path: str, renames: Mapping[str, set[str]]) -> list[str]:
    """What a path may have become, through one renamed folder after another."""
    names = [path]
    for name in names:  # the list grows
        for old in parents(name):
            moved = (join(new, name[len(old) + 1 :]) for new in renames.get(old, ()))
            names += [each for each in moved if each not in names][: _MOST_NAMES - len(names)]
    return names[1:]


# Every turn asks these of git, and the answers for a commit never change.


@lru_cache(maxsize=_REMEMBERED)
def _commits(root: str, tips: tuple[str, ...]) -> Commits:
    """HEAD's latest commits, and all back to where the tips have every older commit in common.

    So git finds the same merge bases and counts among these as among all.
    """
    if not tips:
        return {}
    flags = ("--date-order", "--parents", f"-{_MOST_COMMITS}")
    lines = Git.repository(root).line("rev-list", *flags, *tips, "--").splitlines()
    commits, own = dict[str, Sequence[str]](), 0
    edge = {tip: {tip} for tip in tips}  # the commits that come next, with the tips that have each
    for commit, *above in map(str.split, lines):
        if own + len(edge) >= _FEWEST_COMMITS and all(len(e) == len(tips) for e in edge.values()):
            break
        commits[commit], reached_from = above, edge.pop(commit)
        own += tips[0] in reached_from
        for parent in above:
            edge.setdefault(parent, set()).update(reached_from)
    return commits | dict.fromkeys(edge, ())  # with these, no merge lacks one of its parents


@lru_cache(maxsize=_REMEMBERED)
def _changed_within(root: str, tips: tuple[str, ...]) -> frozenset[Version]:
    return frozenset(_versions(_compare(root, tips, "--no-renames")))


def _changed_since(project: Project, tip: str, base: str) -> Deltas:
    """The changes from the user's commit `tip` to the snapshot `base`.

    Landings change the base in every turn, so this goes on from the last answer for that commit.
    """
    store = project.store
    if (last := _last_compared.get(project)) and last.tip == tip:
        with suppress(GitFailure):  # that base may have been freed
            deltas = dict(last.deltas)
            for path, (old, new) in store.compare(last.base, base).items():
                deltas[path] = Delta(deltas[path].old if path in deltas else old, new)
            last = _Compared(tip, base, {p: d for p, d in deltas.items() if d.old != d.new})
    if not (last and (last.tip, last.base) == (tip, base)):
        both = Trees(Git.repository(str(project.host.root)).borrowing(f"{store.folder}/objects"))
        last = _Compared(
            tip, base, both.compare(both.git.line("rev-parse", f"{tip}^{{tree}}"), base)
        )
    _last_compared[project] = last
    return last.deltas


@lru_cache(maxsize=_REMEMBERED)
def _renames(root: str, tips: tuple[str, ...]) -> list[tuple[str, str]] | None:
    """None if a partial clone lacks the files to tell."""
    with suppress(GitFailure):
        fields = split(_compare(root, tips, "-M", "--diff-filter=R", "--name-status"))
        return list(zip(fields[1::3], fields[2::3], strict=True))
    return None


def _compare(root: str, tips: tuple[str, ...], *flags: str) -> bytes:
    """Git's list of what each commit changes from each parent, and each tip from HEAD.

    The last is for a tip that has no commit in common with HEAD.
    """
    commits = _commits(root, tips)
    pairs = [f"{commit} {parent}" for commit in commits for parent in commits[commit]]
    pairs += (f"{tip} {tips[0]}" for tip in tips[1:])
    options = ("-r", "-z", "--no-commit-id", "--stdin", *flags)
    return Git.repository(root).run("diff-tree", *options, feed=joined(pairs, "\n"))


def _versions(raw: bytes) -> Iterator[Version]:
    for path, old_mode, new_mode, old, new in parse_differences(raw):
        if old_mode not in _NO_FILE:
            yield Version(path, old)
        if new_mode not in _NO_FILE:
            yield Version(path, new)


def holds_withheld(project: Project, scope: Scope, held: str, key: str, tree: str) -> bool:
    """Whether an image or a spare that was filled with `held` has what is now withheld.

    `key` is the `history_key` of the mirror in it, and `tree` the files that it would be given.
    """
    given = key.partition(":")[0]
    gone = [path for path, delta in project.store.compare(held, tree).items() if not delta.new]
    if project.host.withheld(scope, gone):
        return True
    return History(project, scope, held, tuple(given.split()[1:])).key != given
