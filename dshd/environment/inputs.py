"""The files of a tree that decide what `setup` installs."""

import re
from functools import lru_cache

from dshd.workspace.portable.git import split
from dshd.workspace.store import Store
from dshd.workspace.trees import EMPTY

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


@lru_cache(maxsize=64)
def setup_inputs(store: Store, tree: str, command: str) -> dict[str, str]:
    """Manifests, lock files and the files that the command names, each with its blob's id."""
    named = {word.removeprefix("/workspace/").removeprefix("./") for word in _PATH.findall(command)}
    if "make" in named:
        named |= {"Makefile", "makefile", "GNUmakefile"}
    patterns = [f"**/{name}" for name in _MANIFESTS]
    # The brackets keep a folder's name from matching all that is in it.
    patterns += [f"**/{name[:-1]}[{name[-1]}]" for name in named if ".." not in name]
    specs = (f":(glob){pattern}" for pattern in patterns)
    fields = split(store.git.run("diff-tree", "-r", "-z", EMPTY, tree, "--", *specs))
    return {path: record.split()[3] for record, path in zip(fields[::2], fields[1::2], strict=True)}
