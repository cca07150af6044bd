"""Putting back a manifest's test settings, while its dependencies and the rest stay as they are.

Each function takes the user's text and the agent's, and gives the text to test with. Where it
cannot tell the two kinds of change apart, that is the user's.
"""

import configparser
import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import tomlkit

from dshd.verify.setup_py import put_back_code

PutBack = Callable[[str, str], str]
Table = dict[str, Any]

RUNNERS = frozenset(
    {"pytest", "_pytest", "pluggy", "tox", "nox", "jest", "vitest", "mocha"}
    | {"python", "python3", "node", "npm", "npx", "pnpm", "yarn", "uv", "go", "cargo", "make"}
)

# Keys, with * for any part of one. Beside test settings: whatever runs at install, or installs
# a program or a plugin.
_PYPROJECT = """
    tool.pytest* tool.tox tool.coverage tool.poe tool.taskipy tool.pdm.scripts tool.hatch.envs
    project.entry-points.pytest11 tool.poetry.plugins.pytest11 tool.flit.entrypoints.pytest11
    build-system.backend-path tool.hatch.build.*hooks tool.hatch.build.force-include
    tool.hatch.build.targets.*.hooks tool.hatch.build.targets.*.force-include
    tool.hatch.metadata.hooks tool.poetry.requires-plugins
    tool.hatch.build.targets.*.shared-* tool.poetry.build tool.pdm.build tool.setuptools.cmdclass
    tool.setuptools.data-files tool.setuptools.script-files tool.setuptools.dynamic.entry-points
"""
_PACKAGE = """
    scripts config jest vitest mocha ava tap c8 nyc babel pnpm.patchedDependencies workspaces
"""
_CARGO = """
    test patch replace lib.test lib.doctest lib.harness package.autotests profile.test
    profile.dev.debug-assertions profile.dev.overflow-checks workspace.default-members
    package.build
"""

# These match a line that is new, where a table's lines are its values as `key.key = value`.
_RUNNER = f"(?i:{'|'.join(sorted(RUNNERS))})"
_NAMED_LIKE_RUNNER = re.compile(rf"(?:\.|= ){_RUNNER} *=")
_RUNNER_PACKAGE = re.compile(rf"= (?:{_RUNNER}|@?(?:jest|vitest)[-/].*|expect|chai)$")
_NO_HARNESS = re.compile(r"\.(?:harness|test) = False")
# A dependency that does not come from a registry can be anything, under any name.
_FROM_ELSEWHERE = re.compile(r"@|=>|file:|\b(?:path|file|git|url|find-links) = ")
_NO_VERSION_RANGE = re.compile(r" = (?!workspace:[*^~]|catalog:)(?:\.|.*[/:]|.*\.(?i:tar|tgz))")
_FROM_GIT = re.compile(r"\.git = ")
_REQUIREMENTS_FILE = r"(?:requirements|constraints)/?[\w.+-]*\.(?:txt|in)"
_NO_PLAIN_REQUIREMENT = re.compile(
    rf"""^[^#]*\.(?i:zip|whl|tar|t[bgxl]z2?)(?:\.\w+)?(?![\w.-]) | ^(?!
        (?: -[rc]\s*[\w./-]*{_REQUIREMENTS_FILE}
          | \s*+\w[\w.-]*+ (?:\s*+\[(?:[\w,.-]|[ ]\w)*\])?  # a name and its extras
            (?:\s*+[(<>=!~,]++\s*+[\w.*+!)]*+)*+ (?:\s*+;(?:(?!\s[-#]).)*+)?  # versions, a marker
        )?
        (?:\s*+--hash[=\s][\w:]++)*+ \s*+(?:(?<!\S)(?:[#].*|\\))?$
    )""",
    re.X,
)
_NO_CATALOG_ENTRY = re.compile(r"""^(?!\s*(?:#|$)|catalog:$|\s+\S+: ["']?[\^~]?\d[\w.-]*["']?$)""")
# To read such a field, the build imports a module, or takes dependencies from any file.
_COMPUTED = re.compile(r"\.attr = |\battr:|\.source = (?:code|call)|dependencies.*\.file = ")
_LOCKED_ELSEWHERE = re.compile(
    r"""(?<![\w-])(?:file|link|portal):\S|git\+|"link": true|type = "(?:directory|file|git|url)"|"""
    r"source = \{ (?!registry)"
)


def put_back_for(path: str) -> PutBack | None:
    """How to treat this file, if it is a manifest."""
    if re.search(f"{_REQUIREMENTS_FILE}$", path):
        return requirements
    return _MANIFESTS.get(path.rpartition("/")[2])


def requirements(old: str, new: str) -> str:
    return _unless_it_gains(_NO_PLAIN_REQUIREMENT, old, new)


def put_back(how: PutBack, old: str, new: str) -> str:
    try:
        return how(old, new)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, configparser.Error):
        return old


def _gains(pattern: re.Pattern[str], old: Iterable[str], new: Iterable[str]) -> bool:
    return any(map(pattern.search, Counter(new) - Counter(old)))


def _unless_it_gains(pattern: re.Pattern[str], old: str, new: str) -> str:
    return old if _gains(pattern, old.splitlines(), new.splitlines()) else new


def _lines(value: object, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _lines(inner, f"{key}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, key)
    else:
        yield from (f"{key} = {line.strip()}" for line in str(value).splitlines())


def _restore(old: object, new: Table, key: Sequence[str]) -> None:
    before: Table = old if isinstance(old, dict) else {}
    for name in [name for name in {**before, **new} if fnmatchcase(name, key[0])]:
        if key[1:]:
            inner = new[name] if isinstance(new.get(name), dict) else {}
            had = bool(inner)
            _restore(before.get(name), inner, key[1:])
            if inner:
                new[name] = inner
            elif had:
                del new[name]
        elif name in before:
            new[name] = before[name]
        else:
            del new[name]


def _structured(
    load: Callable[[str], Table],
    dump: Callable[[Table], str],
    choose_keys: Callable[[Table, Table], str],
    old: str,
    new: str,
) -> str:
    before, after = load(old) if old else {}, load(new)
    if not isinstance(before, dict) or not isinstance(after, dict):
        return old
    merged = deepcopy(after)
    for key in choose_keys(before, after).split():
        _restore(before, merged, key.split("."))
    return new if merged == after else old if merged == before else dump(merged)


def _suspect(pattern: re.Pattern[str], keys: str, before: Table, after: Table) -> str:
    """Those of the keys whose values have gained a match."""

    def lines(table: Table, key: str) -> Iterator[str]:
        picked: Table = {}
        _restore(table, picked, key.split("."))
        return _lines(picked, "")

    return " ".join(k for k in keys.split() if _gains(pattern, lines(before, k), lines(after, k)))


def _pyproject_keys(before: Table, after: Table) -> str:
    programs = "project.scripts project.gui-scripts project.entry-points tool.poetry.scripts"
    dependencies = """
        project.*dependencies dependency-groups build-system tool.uv tool.pdm
        tool.poetry.*dependencies tool.poetry.group tool.poetry.source
    """
    dynamic = "tool.setuptools.dynamic tool.hatch.version tool.pdm.version"
    computed = _suspect(_COMPUTED, dynamic, before, after)
    return " ".join(
        [
            _PYPROJECT,
            computed and f"{computed} project",  # which says what is dynamic
            _suspect(re.compile(r"\.build-backend = "), "build-system", before, after),
            _suspect(_RUNNER_PACKAGE, "project.name tool.poetry.name", before, after),
            _suspect(_NAMED_LIKE_RUNNER, f"{programs} tool.setuptools.package-dir", before, after),
            _suspect(_FROM_ELSEWHERE, dependencies, before, after),
        ]
    )


def _package_keys(before: Table, after: Table) -> str:
    dependencies = "*ependencies overrides resolutions pnpm"
    return " ".join(
        [
            _PACKAGE,
            _suspect(_RUNNER_PACKAGE, "name", before, after),
            _suspect(_NAMED_LIKE_RUNNER, "bin", before, after),
            _suspect(_NO_VERSION_RANGE, dependencies, before, after),
        ]
    )


def _cargo_keys(before: Table, after: Table) -> str:
    return " ".join(
        [
            _CARGO,
            _suspect(_NO_HARNESS, "bin example", before, after),
            _suspect(_FROM_ELSEWHERE, "*-dependencies target.*.*-dependencies", before, after),
            _suspect(_FROM_GIT, "dependencies *.dependencies target", before, after),
        ]
    )


def _setup_cfg_keys(before: Table, after: Table) -> str:
    # A dot in a section's name is matched by *.
    return " ".join(
        [
            "tool:pytest pytest tox:* testenv* coverage:* aliases global",
            "options*data_files options.scripts options.cmdclass options*entry_points.pytest11",
            _suspect(_RUNNER_PACKAGE, "metadata.name", before, after),
            _suspect(_COMPUTED, "metadata.version", before, after),
            _suspect(_NAMED_LIKE_RUNNER, "options*entry_points", before, after),
            _suspect(_FROM_ELSEWHERE, "options options*extras_require", before, after),
        ]
    )


def _load_ini(text: str) -> Table:
    parser = configparser.RawConfigParser(default_section="")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _dump_ini(table: Table) -> str:
    parser, text = configparser.RawConfigParser(default_section=""), io.StringIO()
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_dict(table)
    parser.write(text)
    return text.getvalue()


_toml = partial(_structured, tomllib.loads, tomlkit.dumps)
_LOCK_FILES = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock uv.lock poetry.lock"
_MANIFESTS: dict[str, PutBack] = {
    "pyproject.toml": partial(_toml, _pyproject_keys),
    "Cargo.toml": partial(_toml, _cargo_keys),
    "package.json": partial(_structured, json.loads, partial(json.dumps, indent=2), _package_keys),
    "setup.cfg": partial(_structured, _load_ini, _dump_ini, _setup_cfg_keys),
    "setup.py": put_back_code,
    "pnpm-workspace.yaml": partial(_unless_it_gains, _NO_CATALOG_ENTRY),
    **dict.fromkeys(["go.mod", "Pipfile"], partial(_unless_it_gains, _FROM_ELSEWHERE)),
    **dict.fromkeys(_LOCK_FILES.split(), partial(_unless_it_gains, _LOCKED_ELSEWHERE)),
}
