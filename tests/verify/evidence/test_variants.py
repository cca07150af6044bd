"""Which alterations of a change are tried, and what is said of those that no test notices."""

import pytest

from dshd.presentation.verdicts import evidence_lines
from dshd.verify import mutation
from dshd.verify.evidence.tracing import FileTrace, Trace
from dshd.verify.evidence.variants import MOST_VARIANTS, variants
from dshd.wire.events.evidence import Evidence, Mutations, Unchecked
from tests.verify.evidence.runs import Project
from tests.verify.shop import DONE, edit, write

TWO = "def f(a):\n    return a\n\ndef g(a):\n    return a\n"
ALL_RAN = FileTrace(lines="f" * 20, calls="f" * 20)


def variants_of(folder, old, new, path="m.py", trace=ALL_RAN):
    project = Project(folder, {path: old}, {path: new})
    about = project.trees, project.baseline, project.tree, [path]
    return variants(*about, Trace(files={path: trace}))


@pytest.mark.parametrize(
    ("path", "old", "new", "altered"),
    [
        ("m.py", "x = a[:7]\n", "x = a[:7] + b[1:]\n", ["x = a[:7] + b[2:]\n"]),
        ("m.py", "x = 1\n", "x = a if a < b else b\n", ["a <= b", "a if (not (a < b)) else"]),
        ("m.ts", "f(a);\r\n", "if (a >= b) f<T>(a);\r\n", ["(a > b) f<T>", "if (!((a >= b))) f"]),
        ("m.js", "if (a) f();\n", "if (a && !b) f();\n", ["if (a && true) f", "(!((a && !b)))"]),
        ("m.py", TWO, TWO.replace("n a", "n -a"), ["n a\n\ndef g(a):\n    return -a", "n -a\n\n"]),
        ("m.js", "a();\nb();\nc();\n", "b();\nd();\n", ["a();\nb();\nd();\n", "b();\nc();\n"]),
        (
            "m.py",
            "if a: f()\n",
            "if (a or b) and c: f()\n",
            ["b) and True", "(a or False)", "not"],
        ),
        ("m.js", "return a;\n", "return a == b || c != d;\n", ["false || c", "b || false"]),
        ("m.py", "x = a\n", "x = max(a - b, 0.5)\n", ["x = (a - b)\n"]),
        ("m.js", "x = a;\n", "x = Math.min(1.5, a) + Math.max(a, b);\n", ["x = (a) + Math.max"]),
        ("m.py", "f(a.strip())\n", "g(a.strip().lower())\n", ["f(a.strip().l", "g(a.strip())"]),
        ("m.py", "f(a)\n", "f(a.lower(), a.pop(b), c.pop())\n", ["f(a, a.pop(b), c.pop())"]),
        ("m.py", "x = a\n", "x = [b for b in a if b.c]\n", ["for b in a if True]"]),
        ("m.py", "f(a, b)\n", "f(-a, set(b))\n", ["f(a, set(b))", "f(-a, b)"]),
        ("m.js", "f(/(a|b)cd/);\n", "f(/(a)cd*/);\n", ["/(a|b)cd*/", "/(a)cd/"]),
        ("m.js", "f(/(?:a)?b?c/);\n", "f(/(?:a)?b?\\s?c/);\n", ["/(?:a)?b?\\s*c/"]),
        ("m.py", "f(a)\n", "f(re.sub('[a-z\\x90-\\xa6]', '?', a))\n", ["z\\x8f-\\xa6]"]),
    ],
    ids=[
        *("number", "condition", "typescript", "check", "two edits", "deletion"),
        *("alternative", "answer", "limit", "limit in JavaScript", "wrapped", "conversion"),
        "filter",
        *("parts of a line", "parts of a pattern", "optional piece", "range of codes"),
    ],
)
def test_new_code_is_altered_in_one_place_at_a_time(tmp_path, path, old, new, altered):
    found = [each.code.decode() for each in variants_of(tmp_path, old, new, path)]

    assert len(found) == len(altered)
    assert all(piece in code for piece, code in zip(altered, found, strict=True))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = a > 5\n", "x = a >= 5\n"),
        ("wait()\n", "TRIES = 3\nwait(timeout=5)\n"),
        ("a()\nb()\n", "import os\n__version__ = '2'\n# why\na()\nc()\n"),
        ("a()\nb()\n", "def c():\n    return a\na()\nc()\n"),
        ("return a\n", "return a or b\n"),
        ("x: int = f('a',  # one\n  b)\n", 'x: str = f("a",  # two\n  c)\n'),
        ("", "re.compile('[" + "\\\\d" * 40 + "')\n"),
    ],
    ids=[
        "the old code",
        "settings",
        "no second edit that acts",
        "a new function",
        "a default",
        "style",
        "an open class",
    ],
)
def test_alterations_that_would_say_nothing_are_left_out(tmp_path, old, new):
    assert variants_of(tmp_path, old, new) == []


def test_only_the_first_variants_of_lines_that_ran_are_tried(tmp_path):
    all_but_two = FileTrace(lines=f"{2**50 - 1 - 0b110:x}")

    found = variants_of(tmp_path, "", "f(1)\n" * 40, trace=all_but_two)

    assert [each.line for each in found] == [*range(3, 3 + MOST_VARIANTS)]


def test_the_words_claim_no_more_than_was_run():
    missed = Unchecked(path="m.py", line=2, how="with this edit taken back", all_tests=False)

    lines = evidence_lines(Evidence(mutations=Mutations(planned=3, tried=1, unchecked=(missed,))))

    assert [text.strip() for text, _ in lines] == [
        "unchecked: m.py:2: the change's own tests also pass with this edit taken back "
        "(no others were run)",
        "not measured: Whether tests notice 2 of 3 small alterations to the change.",
    ]


@pytest.mark.slow
async def test_a_line_is_unchecked_only_if_the_whole_suite_misses_it(harness, monkeypatch):
    monkeypatch.setattr(mutation, "_PATIENCE", 60)
    code = "def cents(n):\n    return {}\n\ndef head(s):\n    return {}\n"
    tests = (
        "from m import cents, head\n"
        "def test_cents():\n    assert cents('1.5') == '5'\n"
        "def test_head():\n    assert head('abc') == 'a'\n"
    )
    write(harness.project, {"m.py": code.format("n", "s[0]"), "test_m.py": tests})
    harness.model.script = [edit({"m.py": code.format("n.split('.').pop()[:1]", "s[:1]")}), DONE]

    report = await harness.run(test="pytest")

    assert report.verdict == "verified"
    assert report.evidence.mutations == Mutations(
        planned=4,
        tried=4,
        unchecked=(
            Unchecked(path="m.py", line=2, how="with `2` in place of `1`", all_tests=True),
            Unchecked(path="m.py", line=5, how="with this edit taken back", all_tests=True),
        ),
    )
