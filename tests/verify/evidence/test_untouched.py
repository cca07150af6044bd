"""Which lines are named for having been left as they were."""

import pytest

from dshd.presentation.verdicts import evidence_lines
from dshd.verify.evidence.changes import changes
from dshd.verify.evidence.untouched import untouched
from dshd.wire.events.evidence import Evidence
from dshd.wire.events.verify import Case
from tests.verify.evidence.runs import Project

PYTHON = "def pad(o):\n    return o.width\ndef show(o):\n    return pad(o)\n"
SCRIPT = "function pad(o) {\n  return o.width; }\nfunction show(o) {\n  return pad(o); }\n"
PYTEST_CRASH = "AttributeError: no width\n>   return o.width\n\nm.py:2: AttributeError"
NODE_CRASH = "TypeError: no width\n    at pad (/workspace/m.js:2:12)\n    at show (m.js:4:10)"


def said(folder, path, old, new, failure=None):
    project = Project(folder, {path: old}, {path: new})
    changed = changes(project.trees, project.baseline, project.tree, [path])
    found = untouched(changed, [Case(id="t", status="failed", message=failure)])
    return [text.strip() for text, _ in evidence_lines(Evidence(untouched=tuple(found)))]


@pytest.mark.parametrize(
    ("line", "copies", "is_named"),
    [("x = text.strip(a)", 1, True), ("x = a", 1, False), ("x = text.strip(a)", 4, False)],
    ids=["a copy", "too short to tell", "an idiom"],
)
def test_a_copy_of_a_mended_line_is_named(tmp_path, line, copies, is_named):
    old = "".join(f"def f{number}():\n    {line}\n" for number in range(1 + copies))

    found = said(tmp_path, "m.py", old, old.replace(line, "x = mended", 1))

    why = "it has the code that was replaced at line 2"
    assert found == [f"not changed: m.py:4: {why}"] * is_named


@pytest.mark.parametrize(
    ("path", "old", "failure", "is_named"),
    [
        ("m.py", f"{PYTHON}TOOLS = [pad]\n", PYTEST_CRASH, True),
        ("m.js", f"{SCRIPT}exports.pad = pad;\n", NODE_CRASH, True),
        ("m.py", f"{PYTHON}numpy.pad(1)\n", PYTEST_CRASH, False),
        ("m.py", f"{PYTHON}TOOLS = [pad]\n", PYTEST_CRASH.replace("m.py", "/lib/m.py"), False),
        ("m.js", f"{SCRIPT}exports.pad = pad;\n".replace("return o", "throw o"), NODE_CRASH, False),
        ("m.js", f"{SCRIPT}exports.pad = pad;\n", NODE_CRASH.replace("Type", "Assertion"), False),
    ],
    ids=["pytest", "node", "no other caller", "another file", "on purpose", "no crash"],
)
def test_a_crash_that_only_one_caller_avoids_is_named(tmp_path, path, old, failure, is_named):
    found = said(tmp_path, path, old, old.replace("return pad(o)", "return pad(safe(o))"), failure)

    why = "t crashed here, and other code still uses `pad`"
    assert found == [f"not changed: {path}:2: {why}"] * is_named
