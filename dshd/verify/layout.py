"""Which of a project's files are its tests, or decide how they run, rather than its code."""

import posixpath
import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property

from pathspec import GitIgnoreSpec

from dshd.verify.data_files import PROSE, DataFiles
from dshd.verify.install_scripts import install_hooks, runs_unasked
from dshd.verify.manifests import put_back_for
from dshd.verify.runner_shadowing import JAVASCRIPT, Shadowing, hidden_modules
from dshd.verify.scripts import Reach
from dshd.workspace.browser import Contents
from dshd.workspace.trees import Trees, parents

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

_CODE = (".py", *JAVASCRIPT, ".go", ".rs", ".rb", ".sh")
_SUPPORT_WORD = re.compile(
    r"(?<![a-z])(?:helper|support|fixture|mock|fake|stub|assertion|expected|golden|snapshot"
    r"|test|testing|test(?:util|helper|lib|case|kit))s?(?![a-z])"
)
_DATA_WORD = re.compile(r"(?<![a-z])(?:data|case|sample|input|output|vector)s?(?![a-z])")
_VAGUE_WORD = re.compile(r"(?<![a-z])(?:check|util|common|shared|verify)s?(?![a-z])")
_TEST_CODE = re.compile(r"^(?:import|from) (?:pytest|unittest)\b|^def pytest_", re.M)


def is_named_as_test(path: str) -> bool:
    """Whether a file has the usual name or folder of tests and their data, and is no setting."""
    return _named_as_tests().match_file(path)


def as_reported(path: str) -> list[str]:
    """The paths that a report may give a file. They start at any folder above it."""
    return [path, *(path[len(folder) + 1 :] for folder in parents(path))]


@cache
def _named_as_tests() -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines([*TESTS, *(f"!{name}" for name in SETTINGS)])


class Layout:
    """The baseline's files, as the test command and the user's `tests` patterns divide them."""

    def __init__(
        self,
        trees: Trees,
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
        self._installed = installed
        self._data = DataFiles(trees, before, self._is_test_or_setting)
        self._mentioning = cache(before.mentioning)

    def belongs_to_tests(self, path: str, after: Contents) -> bool:
        """Whether the agent's change at this path is set aside when the user's tests are run."""
        if (chosen := self._chosen.check_file(path).include) is not None:
            return chosen
        if self._serves_tests(path) or self._is_install_hook(path, after):
            return True
        if self._shadowing.shadows(path, after) or self._data.only_tests_read(path):
            return True
        files = self._before.files
        hidden = () if path in files else hidden_modules(path)
        return any(other in files and self._serves_tests(other) for other in hidden)

    @property
    def has_tests(self) -> bool:
        """Whether the baseline has more in the way of tests than empty files and folders."""
        return any(self._before.text(path).strip() for path in self._test_files)

    @cached_property
    def _test_files(self) -> list[str]:
        return [path for path in self._before.files if self._is_test(path)]

    @cached_property
    def _shadowing(self) -> Shadowing:
        return Shadowing(
            self._before, lambda: self._test_files, self._reach.folders, self._installed
        )

    def _serves_tests(self, path: str) -> bool:
        return self._is_test_or_setting(path) or self._is_support(path)

    def _is_test_or_setting(self, path: str) -> bool:
        return self._is_test(path) or self._is_setting(path)

    def _is_test(self, path: str) -> bool:
        if self._tests.match_file(path) or not self._reported.isdisjoint(as_reported(path)):
            return True
        return self._chosen.match_file(path)

    def _is_setting(self, path: str) -> bool:
        """Whether a file decides how tests run. Manifests are put back only in part."""
        is_called = path in self._reach.files and not put_back_for(path)
        return is_called or self._settings.match_file(path)

    def _is_install_hook(self, path: str, after: Contents) -> bool:
        """Whether a file runs at install time. With tests of its own, it is code under test."""
        if put_back_for(path) or not (runs_unasked(path, after) or path in self._hooks):
            return False
        return path not in self._before.files or not self._has_own_test(path)

    @cached_property
    def _hooks(self) -> set[str]:
        return install_hooks(self._before)

    def _is_support(self, path: str) -> bool:
        """Whether a file is named like test data or a helper, and only tests use it.

        Code that only tests use is usually the code under test, so use alone proves nothing.
        """
        is_code = path.endswith(_CODE)
        for place in (path, *parents(path)):
            name = posixpath.basename(place).partition(".")[0]
            if not name or not (place in self._before.files or place in self._before.folders):
                continue
            if _SUPPORT_WORD.search(name.lower()):
                looks_like_support = True
            elif is_code:
                looks_like_support = place == path and self._is_test_code(path)
            else:
                looks_like_support = bool(_DATA_WORD.search(name.lower()))
            if looks_like_support and self._only_tests_mention(place, name):
                return not (is_code and self._has_own_test(path))
        return False

    def _is_test_code(self, path: str) -> bool:
        text = self._before.text(path)
        asserts = _VAGUE_WORD.search(posixpath.basename(path).lower()) and "assert" in text
        return bool(asserts or _TEST_CODE.search(text))

    def _only_tests_mention(self, place: str, name: str) -> bool:
        users = [
            user
            for user in self._mentioning(name)
            if not f"{user}/".startswith(f"{place}/") and not user.endswith(PROSE)
        ]
        return bool(users) and all(map(self._is_test_or_setting, users))

    def _has_own_test(self, path: str) -> bool:
        name = posixpath.basename(path).partition(".")[0]
        return any(name in posixpath.basename(test) for test in self._test_files)
