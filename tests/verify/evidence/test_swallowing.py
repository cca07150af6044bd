"""Which new handlers are named for dropping every error."""

import pytest

from dshd.presentation.verdicts import evidence_lines
from dshd.verify.evidence.changes import changes
from dshd.verify.evidence.swallowing import swallowed_errors
from dshd.wire.events.evidence import Evidence
from tests.verify.evidence.runs import Project

PYTHON, SCRIPT = "try:\n    f()\nexcept{}\n", "try {{\n  f();\n}} catch{}\n"


def said(folder, path, old, new):
    project = Project(folder, {path: old}, {path: new})
    found = swallowed_errors(changes(project.trees, project.baseline, project.tree, [path]))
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

    assert said(tmp_path, path, "f()\n", new) == [f"drops every error: {path}:3"] * is_named


def test_an_old_handler_that_only_moved_is_not_named(tmp_path):
    old = PYTHON.format(":\n    pass")

    assert said(tmp_path, "m.py", old, "if a:\n " + old.replace("\n", "\n ")) == []
