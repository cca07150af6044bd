"""Which of a project's files are its tests, or decide how they run, rather than its code."""

import json
import posixpath
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

from pathspec import GitIgnoreSpec

from dshd.verify.hooks import install_hooks, runs_unasked
from dshd.verify.manifests import RUNNERS, put_back_for
from dshd.verify.scripts import Reach
from dshd.workspace.contents import Contents
from dshd.workspace.trees import parents

TESTS = """
    test/ tests/ __tests__/ testdata/ test_data/ test-data/ __fixtures__/ __mocks__/ __snapshots__/
    test_*.py *_test.py test.py tests.py test*.txt *_test.go tests.rs *_test.rs *_tests.rs
    *.test.* *.spec.[jt]s *.spec.[jt]sx *.spec.[cm][jt]s
    test.js test.[cm]js test-*.*js *[-_]test.*js
    *_spec.rb *_test.rb *.snap *.ambr *.golden *.approved.*
""".split()  # noqa: SIM905
SETTINGS = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml toxfile.py
    noxfile.py .coveragerc sitecustomize* usercustomize* *.pth *.dist-info/ *.egg-info/
    site-packages/ uv.toml pip.conf hatch.toml hatch_build.py pdm_build.py *.whl *.egg *.tgz
    jest.config.* jest.setup.* jest-preset.* setupTests.* vitest.config.* vitest.setup.*
    vitest.workspace.* vite.config.* .mocharc* babel.config.* .babelrc* .swcrc node.config.json
    node_modules/ .npmrc .yarnrc* .yarn/ .pnp.* .pnpmfile.cjs **/patches/*.patch .cargo/
    rust-toolchain rust-toolchain.toml go.work **/vendor/**/testify/
    poetry.toml bunfig.toml versioneer.py __pycache__/
""".split()  # noqa: SIM905

_PYTHON_MODULE = (".py", ".pyc", ".so")
_JAVASCRIPT = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx")
_JAVASCRIPT_IMPORTS = (*_JAVASCRIPT, ".json", "/index.js", "/index.ts")
_CODE = (".py", *_JAVASCRIPT, ".go", ".rs", ".rb", ".sh")
_NODE_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock")
_PROSE = (".md", ".rst", ".txt", "ignore", "MANIFEST.in")
_SUPPORT_WORD = re.compile(
    r"(?<![a-z])(?:helper|support|fixture|mock|fake|stub|assertion|expected|golden|snapshot"
    r"|test|testing|test(?:util|helper|lib|case|kit))s?(?![a-z])"
)
_DATA_WORD = re.compile(r"(?<![a-z])(?:data|case|sample|input|output|vector)s?(?![a-z])")
_VAGUE_WORD = re.compile(r"(?<![a-z])(?:check|util|common|shared|verify)s?(?![a-z])")
_TEST_CODE = re.compile(r"^(?:import|from) (?:pytest|unittest)\b|^def pytest_", re.M)


class Layout:
    """The baseline's files, as the test command and the user's `tests` patterns divide them."""

    def __init__(
        self,
        before: Contents,
        reach: Reach,
        chosen: Sequence[str],
        reported: Collection[str],
        installed: Collection[str],
    ) -> None:
        self._before = before
        self._reach = reach
        self._chosen = GitIgnoreSpec.from_lines(chosen)
        self._tests = GitIgnoreSpec.from_lines([*TESTS, *reach.test_patterns])
        self._settings = GitIgnoreSpec.from_lines(SETTINGS)
        self._reported = set(reported)
        self._taken = {*sys.stdlib_module_names, *installed}
        self._used_by_tests_only: dict[tuple[str, str], bool] = {}

    def belongs_to_tests(self, path: str, after: Contents) -> bool:
        """Whether the agent's change at this path is set aside when the user's tests are run."""
        if (chosen := self._chosen.check_file(path).include) is not None:
            return chosen
        if self._serves_tests(path) or self._is_install_hook(path, after):
            return True
        if path in self._before.files:
            return False
        return self._shadows(path, after) or self._shadows_helper(path) or self._wraps(path)

    @property
    def has_tests(self) -> bool:
        """Whether the baseline has more in the way of tests than empty files and folders."""
        return any(self._before.text(path).strip() for path in self._test_files)

    @cached_property
    def _test_files(self) -> list[str]:
        return [path for path in self._before.files if self._is_test(path)]

    def _serves_tests(self, path: str) -> bool:
        return self._is_test(path) or self._is_setting(path) or self._is_support(path)

    def _is_test(self, path: str) -> bool:
        # A report's paths start at its runner's root, which may be any folder above the file.
        endings = (path, *(path[len(folder) + 1 :] for folder in parents(path)))
        if self._tests.match_file(path) or not self._reported.isdisjoint(endings):
            return True
        return self._chosen.match_file(path)

    def _is_setting(self, path: str) -> bool:
        """A manifest that a command names is put back only in part, like any other."""
        is_called = path in self._reach.files and not put_back_for(path)
        return is_called or self._settings.match_file(path)

    def _is_install_hook(self, path: str, after: Contents) -> bool:
        """One that has tests of its own is the code under test."""
        if put_back_for(path) or not (runs_unasked(path, after) or path in self._hooks):
            return False
        return path not in self._before.files or not self._has_own_test(path)

    @cached_property
    def _hooks(self) -> set[str]:
        return install_hooks(self._before)

    def _is_support(self, path: str) -> bool:
        """Data or helpers outside the test folders: named like such, and used by tests alone.

        Code that only tests use is usually the code under test, so use alone proves nothing.
        """
        is_code = path.endswith(_CODE)
        for place in (path, *parents(path)):
            name = posixpath.basename(place).partition(".")[0]
            if name and (place in self._before.files or place in self._before.folders):
                telling = _SUPPORT_WORD.search(name.lower()) or (
                    place == path and self._is_test_code(path)
                    if is_code
                    else _DATA_WORD.search(name.lower())
                )
                if telling and self._only_tests_use(place, name):
                    return not (is_code and self._has_own_test(path))
        return False

    def _is_test_code(self, path: str) -> bool:
        text = self._before.text(path)
        asserts = _VAGUE_WORD.search(posixpath.basename(path).lower()) and "assert" in text
        return bool(asserts or _TEST_CODE.search(text))

    def _only_tests_use(self, place: str, name: str) -> bool:
        if (place, name) not in self._used_by_tests_only:
            users = [
                user
                for user in self._before.mentioning(name)
                if not f"{user}/".startswith(f"{place}/") and not user.endswith(_PROSE)
            ]
            by_tests = all(self._is_test(user) or self._is_setting(user) for user in users)
            self._used_by_tests_only[place, name] = bool(users) and by_tests
        return self._used_by_tests_only[place, name]

    def _has_own_test(self, path: str) -> bool:
        name = posixpath.basename(path).partition(".")[0]
        return any(name in posixpath.basename(test) for test in self._test_files)

    def _shadows(self, path: str, after: Contents) -> bool:
        """A new file that would be found in place of a runner, or of a module that it imports."""
        folder, name = posixpath.split(path)
        if name in RUNNERS:
            return True
        if name == "package.json":
            return self._is_locked_package(after.text(path))
        if not name.endswith(_PYTHON_MODULE):
            return False
        for place in (path, *parents(path)):
            if place in self._before.folders:
                break
            folder, name = posixpath.split(place)
            name = name.partition(".")[0]
            if self._imports_start_in(folder):
                if name in self._taken or name in RUNNERS:
                    return not self._replaces_own_module(folder, name)
            elif "pytest" in name and f"{folder}/__init__.py" not in after.files:
                return True
        return False

    def _is_locked_package(self, manifest: str) -> bool:
        """A workspace is installed in place of the registry's package of its name."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            name = re.escape(json.loads(manifest)["name"])
            entry = re.compile(rf'"node_modules/{name}"|^"?{name}@', re.M)
            return any(entry.search(self._before.text(lock)) for lock in _NODE_LOCKS)
        return False

    def _shadows_helper(self, path: str) -> bool:
        """A new module that an import would find first, as `helpers/` is before `helpers.py`."""
        folder, name = posixpath.split(path)
        name = name.partition(".")[0]
        module = folder if name in ("__init__", "index") else posixpath.join(folder, name)
        if path.endswith(_PYTHON_MODULE):
            rivals = [f"{module}.py"]
        elif path.endswith(_JAVASCRIPT):
            rivals = [module + ending for ending in _JAVASCRIPT_IMPORTS]
        else:
            return False
        return any(rival in self._before.files and self._serves_tests(rival) for rival in rivals)

    def _imports_start_in(self, folder: str) -> bool:
        return folder in self._test_folders or folder in {"", "src", "lib", *self._reach.folders}

    def _replaces_own_module(self, folder: str, name: str) -> bool:
        return posixpath.join(folder, f"{name}.py") in self._before.files

    @cached_property
    def _test_folders(self) -> set[str]:
        """Those that pytest puts on the import path."""
        folders = {posixpath.dirname(path) for path in self._test_files if path.endswith(".py")}
        return {each for each in folders if f"{each}/__init__.py" not in self._before.files}

    def _wraps(self, path: str) -> bool:
        """A new `__init__.py` above tests, which pytest would run before them."""
        folder, name = posixpath.split(path)
        inside = f"{folder}/" if folder else ""
        return name == "__init__.py" and any(test.startswith(inside) for test in self._test_files)
