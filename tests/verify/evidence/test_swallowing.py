"""Which new handlers are named for catching an error and going on."""

import pytest

from dshd.presentation.verdicts import evidence_lines
from dshd.verify.evidence.changes import changes
from dshd.verify.evidence.swallowing import swallowed_errors
from dshd.wire.events.evidence import Evidence
from dshd.wire.events.verify import Case
from tests.verify.evidence.runs import Project

NAMED = "catches an error and goes on"
PYTHON, SCRIPT = "try:\n    f()\nexcept{}\n", "try {{\n  f();\n}} catch{}\n"


def said(folder, path, old, new, failure=None):
    project = Project(folder, {path: old}, {path: new})
    changed = changes(project.trees, project.baseline, project.tree, [path])
    found = swallowed_errors(changed, [Case(id="t", status="failed", message=failure)])
    return [text.strip() for text, _ in evidence_lines(Evidence(swallowed_errors=tuple(found)))]


@pytest.mark.parametrize(
    ("path", "handler", "is_named"),
    [
        ("m.py", ":\n    pass", True),
        ("m.py", " Exception as error:  # never mind\n    ...", True),
        ("m.py", " KeyError:\n    pass", False),
        ("m.py", " Exception:\n    log()", False),
        ("m.js", " (error) {\n  // never mind\n}", True),
        ("m.ts", " {}", True),
        ("m.js", " (error) { log(error); }", False),
    ],
)
def test_a_handler_is_named_if_it_takes_all_and_does_nothing(tmp_path, path, handler, is_named):
    new = (PYTHON if path == "m.py" else SCRIPT).format(handler)

    assert said(tmp_path, path, "f()\n", new) == [f"{NAMED}: {path}:3"] * is_named


@pytest.mark.parametrize(
    ("path", "handler", "failure", "is_named"),
    [
        ("m.py", " (KeyError, IndexError):\n    g()", "IndexError: list index", True),
        ("m.py", " Exception:\n    g()", "    def test():\nE   json.JSONDecodeError: x", True),
        ("m.js", " (error) { return null; }", "TypeError: x is undefined\n    at f", True),
        ("m.js", " (error) { if (a) throw error; }", "TypeError: not a name", True),
        ("m.py", ":\n    if a: raise A\n    else: sys.exit(1)", "IndexError: list index", False),
        ("m.py", " KeyError:\n    g()", "IndexError: list index", False),
        ("m.py", " IndexError:\n    raise Empty", "IndexError: list index", False),
        ("m.js", " (error) { return null; }", "AssertionError [ERR_ASSERTION]: 1 == 2", False),
    ],
)
def test_a_handler_is_named_if_it_goes_on_after_a_tests_crash(
    tmp_path, path, handler, failure, is_named
):
    new = (PYTHON if path == "m.py" else SCRIPT).format(handler)

    assert said(tmp_path, path, "f()\n", new, failure) == [f"{NAMED}: {path}:3"] * is_named


def test_suppressing_an_error_is_catching_it(tmp_path):
    new = "with contextlib.suppress(TypeError):\n    f()\n"

    assert said(tmp_path, "m.py", "f()\n", new, "TypeError: no") == [f"{NAMED}: m.py:1"]


def test_an_old_handler_that_only_moved_is_not_named(tmp_path):
    old = PYTHON.format(":\n    pass")

    assert said(tmp_path, "m.py", old, "if a:\n " + old.replace("\n", "\n ")) == []
