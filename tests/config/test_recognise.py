import json
import os
import time
from pathlib import Path

import pytest

from dshd.config.project import ProjectConfig
from dshd.config.recognise import recognise
from dshd.config.recognise.shipped import ignored_but_shipped
from dshd.config.toml import BadFile, parse_toml
from tests.support import trees
from tests.support.drafts import drafted

PROJECT = '[project]\nname = "shop"\n'
NODE = '{"scripts": {"test": "jest"}}'
NPM = "npm install --no-audit --no-fund"


def node_in_ci(*versions):
    step = {"uses": "actions/setup-node@v6", "with": {"node-version": "${{ matrix.node }}"}}
    job = {"strategy": {"matrix": {"node": versions}}, "steps": [step]}
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": job}})}


CASES = {
    "loose Python files": ({"test_a.py": ""}, {"setup": None, "test": "python -m pytest"}),
    "a file that pytest does not look for": (
        {"tests.py": ""},
        {"test": "python -m pytest tests.py"},
    ),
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
        {
            "setup.py": "",
            "tox.ini": "[testenv]\ndeps =\n  a>=1\n  b; rm x\n  py27: mock\ncommands = pytest",
        },
        {"setup": "pip install -e . && pip install 'a>=1'"},
    ),
    "an extra in setup.py": (
        {"setup.py": "setup(extras_require={'tests': []})"},
        {"setup": "pip install -e '.[tests]'"},
    ),
    "a version that comes from git": (
        {"setup.py": "setup(use_scm_version=True)", "PKG-INFO": "Name: a\nVersion: 1.2\n"},
        {"setup": "export SETUPTOOLS_SCM_PRETEND_VERSION=1.2 && pip install -e ."},
    ),
    "a newer Python": (
        {"pyproject.toml": f'{PROJECT}requires-python = ">=3.13,<4"'},
        {"tools": {"python": "3.13"}},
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
    "npm": ({"package.json": NODE}, {"tools": {"node": "24"}, "setup": NPM, "test": "npm test"}),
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
        {"setup": "yarn install", "tools": {"node": "24", "yarn": "4.1.0"}},
    ),
    "Go beside scripts in Python": (
        {"go.mod": "", "tests/load.py": ""},
        {"tools": {"go": "latest"}, "test": "go test ./..."},
    ),
    "Rust": (
        {"Cargo.toml": "[workspace]"},
        {"tools": {"rust": "latest"}, "test": "cargo test --workspace --no-fail-fast"},
    ),
    "Python and Node": (
        {"requirements.txt": "", "app/tests/test_a.py": "", "package.json": NODE},
        {"tools": {"node": "24"}, "test": "python -m pytest && npm test"},
    ),
    "Node beside Python that has no tests": (
        {"requirements.txt": "", "package.json": NODE},
        {"setup": f"pip install -r requirements.txt && {NPM}", "test": "npm test"},
    ),
    "Python with Node only for its tools": (
        {"requirements.txt": "", "package.json": "{}"},
        {"tools": {}, "setup": "pip install -r requirements.txt"},
    ),
    "values of the wrong type": (
        {"package.json": "[]", "pyproject.toml": "tool = 1\ndependency-groups = 2"},
        {"test": "python -m pytest"},
    ),
    "Python with a web folder, and samples that are no part of it": (
        {"requirements.txt": "", "test_a.py": "", "web/package.json": NODE, "examples/go.mod": ""},
        {
            "tools": {"node": "24"},
            "setup": f"pip install -r requirements.txt && (cd ./web && {NPM})",
            "test": "python -m pytest && (cd ./web && npm test)",
        },
    ),
    "two folders, and one that git ignores": (
        {"api/go.mod": "", "cli/Cargo.toml": "", "old/pom.xml": "", ".gitignore": "/old"},
        {"test": "(cd ./api && go test ./...) && (cd ./cli && cargo test --no-fail-fast)"},
    ),
    "Maven": (
        {"pom.xml": "<maven.compiler.release>21</maven.compiler.release>"},
        {"tools": {"java": "21", "maven": "3"}, "test": "mvn -B --fail-at-end test"},
    ),
    "Gradle, with a wrapper that lost its mode": (
        {"build.gradle.kts": "kotlin { jvmToolchain(11) }", "gradlew": ""},
        {"tools": {"java": "11"}, "test": "bash gradlew --no-daemon --continue test"},
    ),
    "workspaces": (
        {"package.json": '{"workspaces": ["a"]}'},
        {"test": "npm test --workspaces --if-present"},
    ),
    "only a Makefile": ({"Makefile": "check: all\n\t./t"}, {"test": "make check"}),
    "nothing known": ({"main.c": ""}, {"setup": None, "test": None}),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_a_project_gets_a_valid_config_that_suits_it(tmp_path, files, expected):
    config = drafted(tmp_path, files)

    assert {key: getattr(config, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("files", "tool", "version"),
    [
        ({".nvmrc": "v22.11.0\r\n"}, "node", "22"),
        ({".nvmrc": "20\r\n".encode("utf-16")}, "node", "20"),
        ({".nvmrc": "# ours\nlts/iron"}, "node", "20"),
        ({".nvmrc": "lts/*"}, "node", "24"),
        (node_in_ci("18.x", "20.x", "22.x"), "node", "22"),
        (node_in_ci("20", "lts/*"), "node", "24"),
        (node_in_ci("12", "14"), "node", "24"),
        ({"package.json": '{"engines": {"node": ">= 18"}}'}, "node", "24"),
        ({"package.json": '{"engines": {"node": "^18.18 || ^20.9"}}'}, "node", "20"),
        ({"package.json": '{"engines": {"node": ">=20 <23"}}'}, "node", "22"),
        ({"package.json": '{"engines": {"node": "16 - 18"}}'}, "node", "18"),
        ({"package.json": '{"engines": {"node": "23.x"}}'}, "node", "23"),
        ({"package.json": '{"packageManager": "pnpm@9.1.0+sha512.0a"}'}, "pnpm", "9.1.0"),
        ({".tool-versions": "nodejs 22.1.0 20\nterraform 1"}, "node", "22"),
        ({"mise.toml": '[tools]\nnode = { version = "20" }'}, "node", "20"),
        ({"uv.lock": "", "setup.py": "", ".python-version": "3.14.1\n3.12"}, "python", "3.14"),
        ({"setup.py": "setup(python_requires='>=3.8, <3.11')"}, "python", "3.10"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.12"'}, "python", "3.12"),
        ({"pyproject.toml": f'{PROJECT}requires-python = ">=3.9"'}, "python", None),
        ({"go.mod": "go 1.23.0\ntoolchain go1.24.2"}, "go", "1.24"),
        (
            {"Cargo.toml": "", "rust-toolchain.toml": '[toolchain]\nchannel="1.80.1"'},
            "rust",
            "1.80",
        ),
        ({"Cargo.toml": "", "rust-toolchain": "nightly-2025-01-01"}, "rust", "latest"),
        ({"pom.xml": "", ".java-version": "1.8"}, "java", "8"),
        ({"pom.xml": "", ".sdkmanrc": "java=21.0.2-tem"}, "java", "21"),
    ],
)
def test_the_version_that_a_project_asks_for_is_followed(tmp_path, files, tool, version):
    config = drafted(tmp_path, {"package.json": NODE} | files if tool == "node" else files)

    assert config.tools.get(tool) == version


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


def test_a_lock_file_may_be_of_any_size(tmp_path):
    trees.write(tmp_path, {"package.json": NODE, "pnpm-lock.yaml": "lockfileVersion: '6.0'\n"})
    os.truncate(tmp_path / "pnpm-lock.yaml", 10_000_000)
    assert recognise(tmp_path)[0].tools["pnpm"] == "8"
