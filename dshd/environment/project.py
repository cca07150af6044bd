"""What a project's environment is made from, its settings and its files, and how it fails."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from dshd.config.project import ProjectConfig
from dshd.egress import Keyring
from dshd.log.session import SessionLog
from dshd.sandbox import Limits, Sandbox
from dshd.wire.errors import DshdError
from dshd.workspace.errors import in_thread
from dshd.workspace.history import holds_withheld
from dshd.workspace.portable.git import GitFailure, split
from dshd.workspace.projects import Project
from dshd.workspace.snapshot_repo import SnapshotRepo
from dshd.workspace.state import State
from dshd.workspace.transfer import PreloadedTree, Transfer
from dshd.workspace.trees import EMPTY, folders_of
from dshd.workspace.values import Scope

PROJECT_LABEL = "dshd.project"

_MOST_DRIFT = 2000  # changed files, beyond which an image of nothing but files saves little
_MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock", "pylock*.toml"),
    *("*requirements*.txt", "*requirements*.in", "requirements/*", "constraints*.txt"),
    *("uv.lock", "uv.toml", "poetry.lock", "poetry.toml", "pdm.lock", ".python-version"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", "bun.lock*"),
    *("yarn.lock", ".yarnrc*", "pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs"),
    *("patches/*.patch", "go.mod", "go.sum", "go.work", "go.work.sum"),
    *("Cargo.toml", "Cargo.lock", ".cargo/config.toml", "rust-toolchain*"),
    *("Gemfile", "Gemfile.lock", "*.gemspec", "composer.json", "composer.lock"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "mix.exs", "mix.lock"),
)
_PATH = re.compile(r"[\w@+-]*(?:[./]+[\w@+-]+)+|[\w@+-]+")


@dataclass(frozen=True)
class EnvironmentSpec:
    """The settings that decide what a project's sandboxes are like."""

    config: ProjectConfig
    base: str  # the image, with the project's `packages`
    limits: Limits
    hiding: str  # changes whenever the `read` rules do
    setup_env: Mapping[str, str] = field(repr=False)
    time_zone: str = "UTC"
    keyring: Keyring = field(default_factory=Keyring)


@dataclass(frozen=True)
class ProjectFiles:
    """A project's trees as one session sees them. `transfer` puts them into a sandbox."""

    project: Project
    log: SessionLog
    transfer: Callable[[Sandbox], Transfer]
    scope: Scope

    @property
    def labels(self) -> dict[str, str]:
        return {PROJECT_LABEL: str(self.project.host.root)}

    @property
    def host_tree(self) -> str:
        """The files on the user's machine, with what the session has landed."""
        return self.log.view(State).base

    async def can_start_from(self, preloaded: PreloadedTree, tree: str, setup: str | None) -> bool:
        """Whether a sandbox that was filled with `preloaded` can be brought up to `tree`.

        It cannot if it has a file that the user has since chosen to keep out.
        """
        store, host_tree = self.project.store, self.host_tree

        def compare() -> bool:
            try:
                deltas = store.compare(preloaded.tree, tree)
            except GitFailure:  # `dshd gc` has deleted the preloaded tree
                return False
            if len(deltas) > _MOST_DRIFT and not setup:
                return False
            if holds_withheld(self.project, self.scope, preloaded.tree, preloaded.head, tree):
                return False
            gone = [path for path, delta in deltas.items() if delta.new is None]
            on_disk = set(filter(self.project.host.disk.entry, gone))
            return not on_disk or store.entries(host_tree).keys() >= on_disk

        return await in_thread(compare)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@lru_cache(maxsize=64)
def setup_inputs(store: SnapshotRepo, tree: str, command: str | None) -> dict[str, str]:
    """Manifests, lock files and the files that the command names, each with its blob's id."""
    if not command:
        return {}
    named = {word.removeprefix("/workspace/").removeprefix("./") for word in _PATH.findall(command)}
    if "make" in named:
        named |= {"Makefile", "makefile", "GNUmakefile"}
    patterns = [f"**/{name}" for name in _MANIFESTS]
    # The brackets keep a folder's name from matching all that is in it.
    patterns += [f"**/{name[:-1]}[{name[-1]}]" for name in named if ".." not in name]
    specs = (f":(glob){pattern}" for pattern in patterns)
    fields = split(store.git.run("diff-tree", "-r", "-z", EMPTY, tree, "--", *specs))
    return {path: record.split()[3] for record, path in zip(fields[::2], fields[1::2], strict=True)}


def only_adds_lines(store: SnapshotRepo, before: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Whether each file still has all its lines, in order. Both arguments are `setup_inputs`."""

    def lines(blob: str) -> Iterator[bytes]:
        # In JSON, a new last entry gives the one before it a comma.
        return (line.rstrip(b", ") for line in store.git.run("cat-file", "blob", blob).splitlines())

    def keeps_lines(old: str, new: str) -> bool:
        remaining = lines(new)
        return all(line in remaining for line in lines(old))

    changed = before.items() - now.items()
    return all(path in now and keeps_lines(blob, now[path]) for path, blob in changed)


def changed_inputs(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted({path for path, _ in before.items() ^ now.items()})


@lru_cache(maxsize=64)
def tree_to_set_up(store: SnapshotRepo, own: str, tree: str, command: str | None) -> str:
    """The files on which `setup` runs for tests of `tree`, whose manifests are not those of `own`.

    That is `own`, the user's tree, with these manifests. So many trees share the result, and none
    is affected by another's code. But manifests that lead to other changes need `tree` itself.
    """
    before, now = setup_inputs(store, own, command), setup_inputs(store, tree, command)
    manifests, deltas = changed_inputs(before, now), store.compare(own, tree)
    named = set(map(posixpath.dirname, manifests))
    with store.reader() as read:
        for path in now.keys() & manifests:
            old = read(before[path]).splitlines() if path in before else ()
            added = b"\n".join(set(read(now[path]).splitlines()).difference(old))
            for word in set(_PATH.findall(added.decode(errors="replace"))):
                near = posixpath.join(posixpath.dirname(path), word)
                named |= {
                    posixpath.normpath(each).removeprefix("/workspace/") for each in (word, near)
                }
    others = deltas.keys() - manifests
    new_folders = (
        each for each in folders_of(others) & named if not store.resolve(f"{own}:{each}")
    )
    if others & named or any(new_folders):
        return tree
    return store.edit(own, {path: deltas[path].new for path in manifests})


class SetupFailed(DshdError):
    """`setup` or a service failed, so nothing is known about the project's own code."""
