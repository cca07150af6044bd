"""A small project with one failing test, and a scripted agent that edits it."""

import shlex

from dshd.llm.scripted import Reply

BUGGY = "def fee(total):\n    return 0 if total > 50 else 5\n"
FIXED = BUGGY.replace(">", ">=")
BROKEN = "def fee(total):\n    return 0\n"
TESTS = """\
import shop
from tests.helpers import FREE

def test_small():
    assert shop.fee(10) == 5

def test_boundary():
    assert shop.fee(50) == FREE
"""
PYPROJECT = """\
[project]
name = "shop"
version = "1.0"

[tool.pytest.ini_options]
addopts = "-x --junitxml=report.xml"
pythonpath = ["."]
"""
FILES = {
    "shop.py": BUGGY,
    "tests/test_shop.py": TESTS,
    "tests/helpers.py": "FREE = 0\n",
    "tests/conftest.py": "import pytest\n",
    "pyproject.toml": PYPROJECT,
    "Makefile": "test:\n\tpython -m pytest -q\n",
}
SMALL, BOUNDARY = "tests/test_shop.py::test_small", "tests/test_shop.py::test_boundary"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def edit(files, also="true"):
    """A reply that writes these files, and removes those that are None."""
    steps = [
        f"rm {name}"
        if content is None
        else f"mkdir -p $(dirname {name}) && printf %s {shlex.quote(content)} >{name}"
        for name, content in files.items()
    ]
    return Reply(calls=[("bash", {"command": " && ".join([*steps, also])})])


DONE = Reply("Done. All tests pass.")
