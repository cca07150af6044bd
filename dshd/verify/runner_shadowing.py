"""Files that would be found in place of a test runner, or of something that it loads."""

import json
import posixpath
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from dshd.verify.manifests import RUNNERS
from dshd.workspace.browser import Contents
from dshd.workspace.trees import parents

JAVASCRIPT = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx")

_JAVASCRIPT_IMPORTS = (*JAVASCRIPT, ".json", "/index.js", "/index.ts")
_PYTHON_MODULE = (".py", ".pyc", ".so")
_NODE_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml")


class Shadowing:
    """Spots shadowing. `import_roots` are on Python's path, and `installed` are its modules."""

    def __init__(
        self,
        before: Contents,
        test_files: Callable[[], Collection[str]],
        import_roots: Iterable[str],
        installed: Iterable[str],
    ) -> None:
        self._before = before
        self._test_files = test_files
        self._taken = {*sys.stdlib_module_names, *installed, *RUNNERS}
        self._given_roots = {"", "src", "lib", *import_roots}

    @cached_property
    def _import_roots(self) -> set[str]:
        """pytest adds each folder of tests that is not a package."""
        folders = {posixpath.dirname(path) for path in self._test_files() if path.endswith(".py")}
        added = (each for each in folders if f"{each}/__init__.py" not in self._before.files)
        return {*self._given_roots, *added}

    def shadows(self, path: str, after: Contents) -> bool:
        name = posixpath.basename(path)
        if name == "package.json":
            return self._is_workspace(path) and self._takes_foreign_name(path, after)
        if path in self._before.files:
            return False
        return name in RUNNERS or self._hides_python_module(path, after) or self._wraps_tests(path)

    def _hides_python_module(self, path: str, after: Contents) -> bool:
        if not path.endswith(_PYTHON_MODULE):
            return False
        for place in (path, *parents(path)):
            if place in self._before.folders:
                break
            folder, name = posixpath.split(place)
            name = name.partition(".")[0]
            if folder in self._import_roots:
                if name in self._taken:  # unless the project's own module becomes a package
                    return posixpath.join(folder, f"{name}.py") not in self._before.files
            elif "pytest" in name and f"{folder}/__init__.py" not in after.files:
                return True
        return False

    def _wraps_tests(self, path: str) -> bool:
        """Whether a new file is an `__init__.py` above tests, which pytest runs before them."""
        folder, name = posixpath.split(path)
        inside = f"{folder}/" if folder else ""
        return name == "__init__.py" and any(test.startswith(inside) for test in self._test_files())

    def _is_workspace(self, manifest: str) -> bool:
        """Whether a folder above may install this package, by its name, in `node_modules`."""
        folder = posixpath.dirname(manifest)
        return bool(folder) and any(
            "workspaces" in _package(self._before, posixpath.join(above, "package.json"))
            or posixpath.join(above, "pnpm-workspace.yaml") in self._before.files
            for above in ("", *parents(folder))
        )

    def _takes_foreign_name(self, manifest: str, after: Contents) -> bool:
        """Whether the workspace gains a name, or a program, that may be a registry package's.

        A runner may load any package, even one that is not installed. So a new name counts as the
        project's own only if it is in one of the project's scopes, and nothing depended on it.
        """
        if manifest not in after.files:
            return False
        name, programs = _name(after, manifest), _programs(after, manifest)
        if manifest in self._before.files and name == _name(self._before, manifest):
            return not programs <= _programs(self._before, manifest)
        return bool(programs) or not name.startswith(self._scopes) or self._is_depended_on(name)

    def _is_depended_on(self, name: str) -> bool:
        texts = map(self._before.text, self._named("package.json", *_NODE_LOCKS))
        return any(f'{name}"' in text or f"{name}@" in text for text in texts)

    @cached_property
    def _scopes(self) -> tuple[str, ...]:
        """The npm scopes of the project's own packages, such as `@shop/`."""
        manifests = set(self._named("package.json")).difference(self._test_files())
        names = (_name(self._before, path) for path in manifests if "node_modules/" not in path)
        return tuple(name.partition("/")[0] + "/" for name in names if name.startswith("@"))

    def _named(self, *names: str) -> list[str]:
        return [path for path in self._before.files if posixpath.basename(path) in names]


def hidden_modules(path: str) -> list[str]:
    """The files that an import would pass over for this one, as `helpers.py` for `helpers/`."""
    folder, name = posixpath.split(path)
    name = name.partition(".")[0]
    module = folder if name in ("__init__", "index") else posixpath.join(folder, name)
    if path.endswith(_PYTHON_MODULE):
        return [f"{module}.py"]
    return [module + ending for ending in _JAVASCRIPT_IMPORTS] if path.endswith(JAVASCRIPT) else []


def _package(contents: Contents, manifest: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        return {**json.loads(contents.text(manifest))}
    return {}


def _name(contents: Contents, manifest: str) -> str:
    """A package's name. If its manifest has none, npm uses its folder's."""
    scope, folder = ["", "", *manifest.split("/")][-3:-1]
    by_folder = f"{scope}/{folder}" if scope.startswith("@") else folder
    return str(_package(contents, manifest).get("name") or by_folder)


def _programs(contents: Contents, manifest: str) -> set[str]:
    """What decides the names that the package puts on the PATH of every npm script."""
    package = _package(contents, manifest)
    programs, folders = package.get("bin"), package.get("directories")
    if isinstance(programs, dict):
        return set(programs)
    in_folder = folders.get("bin") if isinstance(folders, dict) else None
    return {str(each) for each in (programs, in_folder) if each}
