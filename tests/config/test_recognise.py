import os
import time
from pathlib import Path

import pytest

from dshd.config.project import ProjectConfig
from dshd.config.recognise import recognise
from dshd.config.recognise.drafts import draft_config
from dshd.config.recognise.shipped import ignored_but_shipped
from dshd.config.toml import BadFile, parse_toml
from tests.support import trees

PROJECT = '[project]\nname = "shop"\n'
NODE = '{"scripts": {"test": "jest"}}'
NPM = "npm install --no-audit --no-fund"

CASES = {
    "loose Python files": ({"test_a.py": ""}, {"setup": None, "test": "python -m pytest"}),
    "requirements, with those for tests before those for development": (
        dict.fromkeys(["requirements.txt", "requirements-dev.txt", "requirements/test.txt"], ""),
        {"setup": "pip install -r requirements.txt -r requirements/test.txt"},
    ),
    "an extra, in a file with a BOM and CRLF": (
        {"pyproject.toml": f"\ufeff{PROJECT}optional-dependencies.test = []".replace("\n", "\r\n")},
        {"setup": "pip install -e '.[test]'"},
    ),
    "a dependency group": (
        {"pyproject.toml": f"{PROJECT}[dependency-groups]\ndev = []"},
        {"setup": "pip install -q -U pip && pip install -e . --group dev"},
    ),
    "only settings in pyproject.toml": ({"pyproject.toml": "[tool.ruff]"}, {"setup": None}),
    "tox, whose lines stay words": (
        {"setup.py": "", "tox.ini": "[testenv]\ndeps =\n  a>=1; rm x\n  py27: mock"},
        {"setup": "pip install -e . 'a>=1; rm x'"},
    ),
    "an extension in C": (
        {"setup.py": "setup(ext_modules=[], extras_require={'tests': []})"},
        {"setup": "pip install -e '.[tests]'", "packages": ("g++", "python3-dev")},
    ),
    "a version that comes from git": (
        {"setup.py": "setup(use_scm_version=True)", "PKG-INFO": "Name: a\nVersion: 1.2\n"},
        {"setup": "export SETUPTOOLS_SCM_PRETEND_VERSION=1.2 && pip install -e ."},
    ),
    "a newer Python": (
        {"pyproject.toml": f'{PROJECT}requires-python = ">=3.13,<4"'},
        {"image": "python:3.13"},
    ),
    "Django": ({"manage.py": "", "requirements.txt": "django"}, {"test": "python manage.py test"}),
    "uv": (
        {"uv.lock": "", "pyproject.toml": f"{PROJECT}[dependency-groups]\ntests = []"},
        {"setup": "pip install -q uv && uv sync --inexact --group tests"},
    ),
    "Poetry": (
        {"pyproject.toml": "[tool.poetry.group.test]\noptional = true"},
        {
            "setup": "python -m venv ~/.poetry && ~/.poetry/bin/pip install -q poetry"
            " && poetry lock && poetry install --with test"
        },
    ),
    "npm": ({"package.json": NODE}, {"image": "node", "setup": NPM, "test": "npm test"}),
    "npm's placeholder for tests": (
        {"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'},
        {"setup": NPM, "test": None},
    ),
    "pnpm, with tests of built files": (
        {"package.json": '{"scripts": {"test": "ava dist/", "build": ""}}', "pnpm-lock.yaml": ""},
        {"build": "pnpm run build", "test": "pnpm test"},
    ),
    "a later Yarn": (
        {"package.json": '{"packageManager": "yarn@4.1.0"}'},
        {"setup": "corepack yarn install"},
    ),
    "Go beside scripts in Python": (
        {"go.mod": "", "tests/load.py": ""},
        {"image": "go", "test": "go test ./..."},
    ),
    "Rust": (
        {"Cargo.toml": "[workspace]"},
        {"image": "rust", "test": "cargo test --workspace --no-fail-fast"},
    ),
    "Python and Node": (
        {"requirements.txt": "", "package.json": NODE},
        {"image": "node", "test": "python -m pytest && npm test"},
    ),
    "Python with Node only for its tools": (
        {"requirements.txt": "", "package.json": "{}"},
        {"image": None, "setup": "pip install -r requirements.txt"},
    ),
    "values of the wrong type": (
        {"package.json": "[]", "pyproject.toml": "tool = 1\ndependency-groups = 2"},
        {"test": "python -m pytest"},
    ),
    "nothing known": ({"main.c": ""}, {"setup": None, "test": None}),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_a_project_gets_a_valid_config_that_suits_it(tmp_path, files, expected):
    text = draft_config(recognise(trees.write(tmp_path, files)), "", {})

    config = parse_toml(text.encode(), ProjectConfig, Path("config.toml"))

    assert {key: getattr(config, key) for key in expected} == expected


@pytest.mark.parametrize("name", ["package.json", "pyproject.toml", "Cargo.toml"])
def test_a_broken_manifest_is_named(tmp_path, name):
    with pytest.raises(BadFile, match=f"{name}: The file cannot be understood"):
        recognise(trees.write(tmp_path, {name: "{oops"}))


@pytest.mark.parametrize(
    "line", ['packages = ["gcc make"]', 'env = {"A=B" = ""}', 'setup = "\\u0000"']
)
def test_a_value_that_could_not_be_used_is_refused_with_its_line(line):
    with pytest.raises(BadFile, match=r"config\.toml:2: "):
        parse_toml(f"\n{line}".encode(), ProjectConfig, Path("config.toml"))


def test_a_source_package_keeps_the_ignored_files_that_it_came_with(tmp_path):
    shipped = ["PKG-INFO", "a/_version.py", *(f"a/locale/{name}/a.mo" for name in "xyz")]
    rules = "*.mo\n_version.py\nkey.pem\n.env"
    trees.write(tmp_path, dict.fromkeys([*shipped, "key.pem", ".env"], "") | {".gitignore": rules})
    os.utime(tmp_path / "key.pem", (0, time.time() + 60))

    assert ignored_but_shipped(tmp_path) == ["/a/_version.py", "/a/locale/**/*.mo"]
    (tmp_path / ".git").mkdir()
    assert ignored_but_shipped(tmp_path) == []
