"""What git says in the user's repository: its refs, and how its index differs from HEAD.

Every turn reads this, and with nothing changed that takes no git process. Only the names of refs
and a few plain settings are read, so no remote's URL can reach a sandbox.
"""

import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from dshd.workspace.checkout import operation_in
from dshd.workspace.host import is_repository
from dshd.workspace.portable.git import Git, GitFailure, joined, split
from dshd.workspace.portable.stamps import ask_refs, file_stamp, first_line, git_folders
from dshd.workspace.trees import EMPTY, EMPTY_BLOB, Trees
from dshd.workspace.values import Tip

_REMEMBERED = 8
_REF_FORMAT = "--format=%(HEAD)%(objectname) %(refname) %(symref) %(upstream)"
_USUAL_BASE = re.compile(r"refs/(?:heads|remotes/[^/]+)/(?:main|master|trunk|develop)")
_MOST_BASES = 8
_FARTHEST = 1000  # commits between HEAD and a base branch or a tag
_SETTINGS = r"^(core\.(autocrlf|eol|symlinks)|filter\..*\.(clean|process))$"


class IndexEntry(NamedTuple):
    mode: str  # "000000" takes the path out
    blob: str
    stage: str  # "0", unless the path is in conflict
    path: str


@dataclass(frozen=True)
class Refs:
    head: str = ""  # none before the first commit
    branch: str = "HEAD"  # the ref that is checked out
    commits: tuple[tuple[str, str, str], ...] = ()  # each ref, its object, and that one's commit
    symbolic: tuple[tuple[str, str], ...] = ()
    upstreams: tuple[tuple[str, str], ...] = ()
    tips: tuple[str, ...] = ()  # HEAD, then the commits that it is to be compared with
    too_far: tuple[str, ...] = ()  # base branches and tags that are not among those
    abbreviation: int = 7


@dataclass(frozen=True)
class Staging:
    entries: tuple[IndexEntry, ...] = ()  # those that HEAD does not have
    intended: tuple[str, ...] = ()  # added with `git add -N`
    unwatched: tuple[str, ...] = ()  # flagged so, stored through a filter, or not in the copy
    settings: tuple[tuple[str, str], ...] = ()  # those of `core` that decide what has changed


@dataclass(frozen=True)
class GitView:
    """It has no `refs` if there is no repository, or one that a sandbox cannot mirror."""

    refs: Refs | None = None
    staging: Staging = field(default_factory=Staging)
    operation: str | None = None  # such as "rebase", while one is in progress

    @cached_property
    def key(self) -> str:
        return digest(self)

    @property
    def unstaged(self) -> "GitView":
        return replace(self, staging=replace(self.staging, entries=(), intended=()))

    def unwatching(self, paths: Collection[str]) -> "GitView":
        unwatched = tuple(sorted({*self.staging.unwatched, *paths}))
        return replace(self, staging=replace(self.staging, unwatched=unwatched))


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def read_git_view(root: Path, tip: Tip | None = None) -> GitView:
    """With a `tip`, it is as if the user had a clean checkout of that."""
    if is_repository(root):
        with suppress(GitFailure, OSError):
            git, (folder, shared) = Git.repository(str(root)), git_folders(f"{root}/.git")
            kinds = ("refs/heads", "refs/remotes", "refs/tags")
            listing = ask_refs(str(root), "for-each-ref", _REF_FORMAT, *kinds)
            head, branch = _head(git, listing)
            merging = first_line(f"{folder}/MERGE_HEAD")
            if len(head) <= len(EMPTY):  # SHA-256 ids are longer than the sandbox's
                stamps = file_stamp(f"{folder}/index"), file_stamp(f"{shared}/config")
                staging = _staging(str(root), head, stamps)
                if tip:
                    branch = f"refs/heads/{tip.branch}" if tip.branch else "HEAD"
                    return GitView(
                        _refs(str(root), tip.commit, branch, "", listing), staging
                    ).unstaged
                refs = _refs(str(root), head, branch, merging, listing)
                return GitView(refs, staging, operation_in(Path(folder)))
    return GitView()


def _head(git: Git, listing: bytes) -> tuple[str, str]:
    if current := re.search(rb"^\*(\S+) (\S+)", listing, re.MULTILINE):
        return current[1].decode(), os.fsdecode(current[2])
    if commit := Trees(git).resolve("HEAD"):
        return commit, "HEAD"
    return "", git.line("symbolic-ref", "HEAD")


@lru_cache(maxsize=_REMEMBERED)
def _refs(root: str, head: str, branch: str, merging: str, listing: bytes) -> Refs:
    if not head:
        return Refs(branch=branch)
    git = Git.repository(root)
    rows = [line[1:].split(" ") for line in os.fsdecode(listing).split("\n")[:-1]]
    rows += [[merging, "MERGE_HEAD", "", ""]] if merging else []
    objects = {name: object_ for object_, name, target, _ in rows if not target}
    symbolic = {name: target for _, name, target, _ in rows if target}
    upstreams = {name: upstream for _, name, _, upstream in rows if upstream}
    commits = dict(objects)
    bases = ["MERGE_HEAD", upstreams.get(branch, "")]
    if tags := [name for name in objects if name.startswith("refs/tags/")]:
        feed = joined((f"{objects[name]}^{{}}" for name in tags), "\n")
        peeled = git.line("cat-file", "--batch-check=%(objectname)", feed=feed)
        commits.update(zip(tags, peeled.split("\n"), strict=True))
        for flags in ((), ("--tags",)):
            nearest = git.call("describe", "--abbrev=0", *flags, head).stdout
            bases.append(f"refs/tags/{os.fsdecode(nearest).strip()}")
    for target in symbolic.values():  # origin/HEAD names the default branch
        bases += [target, f"refs/heads/{target.split('/', 3)[-1]}"]
    bases += sorted(filter(_USUAL_BASE.fullmatch, objects), key=lambda name: "/origin/" not in name)
    bases = [name for name in dict.fromkeys(bases) if commits.get(name, head) != head]
    others = list(dict.fromkeys(commits[name] for name in bases))[:_MOST_BASES]
    near = [other for other in others if _distance(git, head, other) <= _FARTHEST]
    return Refs(
        head=head,
        branch=branch,
        commits=tuple((name, objects[name], commits[name]) for name in objects),
        symbolic=tuple(symbolic.items()),
        upstreams=tuple(upstreams.items()),
        tips=(head, *near),
        too_far=tuple(name for name in bases if commits[name] not in near),
        abbreviation=len(git.line("rev-parse", "--short", head)),
    )


def _distance(git: Git, one: str, other: str) -> int:
    return int(git.line("rev-list", "--count", f"-{_FARTHEST + 1}", f"{one}...{other}", "--"))


@lru_cache(maxsize=_REMEMBERED)
def _staging(root: str, head: str, stamp: object) -> Staging:
    """`stamp` changes whenever the index does."""
    git = Git.repository(root)

    def staged(*flags: str) -> list[IndexEntry]:
        options = ("--cached", "-z", "--no-renames", "--ignore-submodules=none", *flags)
        fields = split(git.run("diff-index", *options, head or EMPTY, "--"))
        records = zip(map(str.split, fields[::2]), fields[1::2], strict=True)
        return [IndexEntry(mode, blob, "0", path) for (_, mode, _, blob, _), path in records]

    entries, intended = staged(), set[str]()
    if empty := {entry.path for entry in entries if entry.blob == EMPTY_BLOB}:
        intended = empty - {entry.path for entry in staged("--ita-invisible-in-index")}
    flagged = os.fsdecode(b"\0" + git.run("ls-files", "-zv"))
    if "\0M " in flagged:
        for record in split(git.run("ls-files", "-z", "--unmerged")):
            details, _, path = record.partition("\t")
            mode, blob, stage = details.split()
            entries.append(IndexEntry(mode, blob, stage, path))
    unwatched = re.findall(r"\0[Ssh] ([^\0]*)", flagged)
    config = "\0" + os.fsdecode(git.call("config", "-z", "--get-regexp", _SETTINGS).stdout)
    if filters := set(re.findall(r"\0filter\.([\w-]+)\.", config, re.ASCII)):
        unwatched += split(git.run("ls-files", "-z", *(f":(attr:filter={f})" for f in filters)))
    return Staging(
        entries=tuple(entry for entry in entries if entry.path not in intended),
        intended=tuple(sorted(intended)),
        unwatched=tuple(unwatched),
        settings=tuple(re.findall(r"\0(core\.\w+)\n(\w+)", config)),
    )
