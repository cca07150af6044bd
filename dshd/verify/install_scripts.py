"""The project's files that run when it is installed, where they could patch the test runner."""

import posixpath
import re
import tomllib
from collections.abc import Iterator
from itertools import chain

import tomlkit
from tomlkit.exceptions import TOMLKitError

from dshd.verify.scripts import Reach
from dshd.verify.tables import values_at
from dshd.workspace.browser import Contents

# Files that run just by lying beside a manifest.
_BESIDE = {"build.rs": "Cargo.toml", "binding.gyp": "package.json"}
_LIFECYCLE = "npm run install prepare prepublish dependencies"  # reaches each script of install
# The keys of a pyproject.toml or a Cargo.toml whose value is a hook's path.
_HOOK_KEYS = (
    "package.build",
    "project.build",
    "tool.pdm.build",
    "tool.poetry.build",
    "tool.poetry.build.script",
    "tool.pdm.build.custom-hook",
    "tool.hatch.*.hooks.custom.path",
    "tool.hatch.build.targets.*.hooks.custom.path",
)
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_IMPORT = re.compile(r"^[ \t]*(?:from|import) +(\w+)", re.M)


def runs_unasked(path: str, contents: Contents) -> bool:
    folder, name = posixpath.split(path)
    return name in _BESIDE and posixpath.join(folder, _BESIDE[name]) in contents.files


def install_hooks(contents: Contents) -> set[str]:
    """The files that a tree's manifests name as hooks, and the modules that only those use."""
    hooks: set[str] = set()
    packages = []
    for path in contents.named(r"package\.json|(?:pyproject|Cargo)\.toml|(?:setup|\w+_build)\.py"):
        folder, name = posixpath.split(path)
        if name == "package.json":
            packages.append((_LIFECYCLE, folder))
        elif name in ("pyproject.toml", "Cargo.toml"):
            named = _named_in(name, contents.text(path))
            hooks.update(posixpath.normpath(posixpath.join(folder, each)) for each in named)
        elif name in ("setup.py", "hatch_build.py", "pdm_build.py"):
            hooks.add(path)
    helpers = {helper for hook in hooks for helper in _imported_by(hook, contents)}
    return hooks | Reach(contents, packages).files | _unused_elsewhere(helpers, hooks, contents)


def _named_in(name: str, text: str) -> Iterator[str]:
    try:
        # Cargo takes TOML 1.1, and tomllib does not.
        manifest = tomlkit.parse(text).unwrap() if name == "Cargo.toml" else tomllib.loads(text)
    except (TOMLKitError, tomllib.TOMLDecodeError, RecursionError):
        yield from _QUOTED.findall(text)  # its own tool may still read it, so any could be a hook
        return

    def strings(key: str) -> list[str]:
        values = (each if isinstance(each, list) else [each] for each in values_at(manifest, key))
        return [each for each in chain.from_iterable(values) if isinstance(each, str)]

    for key in _HOOK_KEYS:
        yield from strings(key)
    for folder in strings("build-system.backend-path"):
        for backend in strings("build-system.build-backend"):
            module = posixpath.join(folder, backend.partition(":")[0].replace(".", "/"))
            yield from (f"{module}.py", f"{module}/__init__.py")


def _imported_by(hook: str, contents: Contents) -> Iterator[str]:
    names = _IMPORT.findall(contents.text(hook))
    paths = (posixpath.join(posixpath.dirname(hook), f"{name}.py") for name in names)
    return (path for path in paths if path in contents.files)


def _unused_elsewhere(helpers: set[str], hooks: set[str], contents: Contents) -> set[str]:
    """The helpers that only hooks use. A setup.py often imports the code under test too."""

    def users(helper: str) -> set[str]:
        found = contents.mentioning(posixpath.basename(helper).removesuffix(".py"))
        return {path for path in found if path.endswith((".py", ".sh")) and path != helper}

    return {helper for helper in helpers if users(helper) <= hooks}
