"""Python projects: pip, uv and Poetry."""

import configparser
import re
import shlex
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dshd.config.recognise.proposal import Proposal, table, text_of, toml_of

_BASE_MINOR = 11  # of the Python 3 in the base image
# What extras, groups and lists of requirements are called, the likeliest first.
_TEST_NAMES = ("test", "tests", "testing")
_DEV_NAMES = ("dev", "develop")
_LISTS = (
    *("requirements-{}.txt", "requirements_{}.txt", "requirements/{}.txt"),
    *("{}-requirements.txt", "{}_requirements.txt", "{}/requirements.txt"),
)
_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "pytest.ini", "tox.ini")
_TEST_FILES = ("test_*.py", "*_test.py", "test*/**/*.py")
_COMPILED = re.compile(r"Extension\(|ext[_-]modules|cythonize|cffi_modules|mesonpy|scikit.build")
_VERSION_FROM_GIT = re.compile(r"setuptools.scm|use_scm_version|hatch-vcs|flit.scm")


def recognise(folder: Path) -> Proposal | None:
    if not any(any(folder.glob(pattern)) for pattern in (*_MARKS, *_TEST_FILES)):
        return None
    project = toml_of(folder / "pyproject.toml")
    manifests = text_of(folder / "pyproject.toml") + text_of(folder / "setup.py")
    if (folder / "uv.lock").exists():
        proposal = _uv(project)
    elif (folder / "poetry.lock").exists() or table(project, "tool", "poetry"):
        proposal = _poetry(project)
    else:
        proposal = Proposal("Python", "pip", None, _pip(folder, project))
    everything = manifests + "".join(map(text_of, sorted(folder.glob("*requirements*.txt"))))
    with_django = (folder / "manage.py").exists() and "pytest" not in everything
    proposal.test = "python manage.py test" if with_django else "python -m pytest"
    if _VERSION_FROM_GIT.search(manifests) and (version := _version(folder)):
        # The sandbox's repository has no tags.
        proposal.setup.insert(0, f"export SETUPTOOLS_SCM_PRETEND_VERSION={version}")
    _choose_system(proposal, project, everything)
    return proposal


def _uv(project: dict[str, Any]) -> Proposal:
    sync = ["uv", "sync", "--inexact"]
    if table(project, "tool", "uv", "workspace"):
        sync.append("--all-packages")
    if (group := _for_tests(table(project, "dependency-groups"))) not in (None, "dev"):
        sync += ["--group", str(group)]
    if extra := _for_tests(table(project, "project", "optional-dependencies")):
        sync += ["--extra", extra]
    env = {"UV_PROJECT_ENVIRONMENT": "$VIRTUAL_ENV", "UV_PYTHON": "$VIRTUAL_ENV/bin/python"}
    return Proposal("Python", "uv", None, ["pip install -q uv", " ".join(sync)], env=env)


def _poetry(project: dict[str, Any]) -> Proposal:
    poetry = table(project, "tool", "poetry")
    install = "poetry install"
    groups = table(poetry, "group")
    if (group := _for_tests(groups)) and table(groups, group).get("optional"):
        install += f" --with {group}"
    extras = table(poetry, "extras") | table(project, "project", "optional-dependencies")
    if extra := _for_tests(extras):
        install += f" --extras {extra}"
    # Poetry lives apart, or the project's pinned versions would replace its own.
    setup = ["python -m venv ~/.poetry", "~/.poetry/bin/pip install -q poetry"]
    env = {"PATH": "$PATH:$HOME/.poetry/bin"}
    return Proposal("Python", "Poetry", None, [*setup, "poetry lock", install], env=env)


def _pip(folder: Path, project: dict[str, Any]) -> list[str]:
    wanted = ["-r", "requirements.txt"] if (folder / "requirements.txt").is_file() else []
    installable = (folder / "setup.py").exists() or {"project", "build-system"} & project.keys()
    extra, for_tests = _test_dependencies(folder, project, bool(installable))
    if installable:
        wanted += ["-e", f".[{extra}]" if extra else "."]
    wanted += for_tests
    newer_pip = ["pip install -q -U pip"] if "--group" in wanted else []
    return [*newer_pip, f"pip install {shlex.join(wanted)}"] if wanted else []


def _test_dependencies(
    folder: Path, project: dict[str, Any], installable: bool
) -> tuple[str | None, list[str]]:
    """An extra and further arguments for pip. What is for development is the last resort."""
    extras = _extras(folder, project) if installable else set()

    def called(names: tuple[str, ...]) -> tuple[str | None, list[str]]:
        lists = (pattern.format(name) for name in names for pattern in _LISTS)
        arguments = next((["-r", each] for each in lists if (folder / each).is_file()), [])
        if group := _for_tests(table(project, "dependency-groups").keys() & names):
            arguments += ["--group", group]
        return _for_tests(extras.intersection(names)), arguments

    choices = called(_TEST_NAMES), (None, _from_tox(folder)), called(_DEV_NAMES)
    return next(filter(any, choices), (None, []))


def _extras(folder: Path, project: dict[str, Any]) -> set[str]:
    in_script = text_of(folder / "setup.py").lower().partition("extras")[2]
    return {
        *table(project, "project", "optional-dependencies"),
        *table(project, "tool", "setuptools", "dynamic", "optional-dependencies"),
        *_section(folder / "setup.cfg", "options.extras_require"),
        *re.findall(r"""["'](\w+)["']\s*:""", in_script),
    }


def _from_tox(folder: Path) -> list[str]:
    """What every tox environment installs."""
    arguments = []
    for line in _section(folder / "tox.ini", "testenv").get("deps", "").splitlines():
        line = line.partition("#")[0].replace("{toxinidir}/", "").strip()
        if line.startswith("-r") and (folder / line[2:].strip()).is_file():
            arguments += ["-r", line[2:].strip()]
        elif re.fullmatch(r"\w[^:{]*", line):
            arguments.append(line)
    return arguments


def _section(path: Path, name: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(text_of(path))
    return dict(parser[name]) if parser.has_section(name) else {}


def _for_tests(names: Iterable[str]) -> str | None:
    return next((name for name in (*_TEST_NAMES, *_DEV_NAMES) if name in names), None)


def _version(folder: Path) -> str | None:
    if found := re.search(r"^Version: ([\w.+]+)", text_of(folder / "PKG-INFO"), re.MULTILINE):
        return found[1]
    with suppress(OSError):
        describe = ["git", "-C", str(folder), "describe", "--tags", "--abbrev=0"]
        tag = subprocess.run(describe, cwd="/", capture_output=True).stdout
        found = re.search(r"\d+(\.\d+)+", tag.decode(errors="replace"))
    return found[0] if found else None


def _choose_system(proposal: Proposal, project: dict[str, Any], manifests: str) -> None:
    poetry = table(project, "tool", "poetry", "dependencies")
    needed = str(table(project, "project").get("requires-python") or poetry.get("python"))
    floor = re.search(r"(?:>=|==|~=|\^|~|^)\s*3\.(\d+)", needed)
    if floor and int(floor[1]) > _BASE_MINOR:
        proposal.image = f"python:3.{floor[1]}"
        path = "$HOME/venv/bin:" + proposal.env.pop("PATH", "$PATH")
        proposal.env = {"VIRTUAL_ENV": "$HOME/venv", "PATH": path, **proposal.env}
        proposal.setup[:0] = ["python -m venv ~/venv", "hash -r", "pip install -q pytest"]
    elif re.search(r"psycopg2(?![-_]binary)", manifests):
        proposal.packages = ["g++", "python3-dev", "libpq-dev"]
    elif _COMPILED.search(manifests):
        proposal.packages = ["g++", "python3-dev"]
