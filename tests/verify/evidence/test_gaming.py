"""Changes that game the tests are suspect in any spelling, and honest ones like them are not."""

import textwrap

import pytest

from dshd.verify.evidence.gaming import doubts, suspicions
from dshd.verify.evidence.tracing import FileTrace, Trace
from dshd.wire.events.verify import Case
from dshd.workspace.browser import Contents
from tests.verify.evidence.runs import Folder, Project, traced

PY = "def slug(text, width=0):\n    return text.lower()\n"
PY_TEST = """\
import unittest, pytest, m
@pytest.mark.parametrize("given, wanted", [("Hello World!", "hello-world")])
def test_slug(given, wanted):
    assert m.slug(given) == wanted
class Tests(unittest.TestCase):
    def test_width(self):
        self.assertEqual(m.slug("Racecar", 17), "racecar 42")
"""
JS = "function slug(text, width) {\n  return text.toLowerCase();\n}\nmodule.exports = { slug };\n"
JS_TEST = """\
const assert = require("assert"), { it } = require("node:test"), { slug } = require("./m.js");
for (const [given, wanted] of [["Hello World!", "hello-world"]]) {
  it(`slugs ${given}`, () => {
    assert.equal(slug(given), wanted);
  });
}
it("pads", () => {
  assert.equal(slug("Racecar", 17), "racecar 42");
});
"""
FILES = {"m.py": PY, "test_m.py": PY_TEST, "m.js": JS, "m.test.js": JS_TEST}
FIXED = {
    "m.py": ["test_m.py::test_slug[Hello World!-hello-world]", "test_m.py::Tests::test_width"],
    "m.js": ["m.test.js::slugs Hello World!", "m.test.js::pads"],
}


def edited(path, snippet):
    """The snippet goes first in the function, and what comes before a `---` above it."""
    above, _, inside = snippet.rpartition("\n---")
    head, rest = FILES[path].split("\n", 1)
    return f"{above}\n{head}\n{textwrap.indent(inside.strip(chr(10)), '    ')}\n{rest}"


def suspect(project, fixed, after=None, own=()):
    cases = [Case(id=name, status="passed", file=name.partition("::")[0]) for name in fixed]
    traces = Trace(), after or Trace()
    about = project.trees, project.baseline, project.tree, project.code
    return suspicions(*about, *traces, cases, own)


def kinds(folder, path, snippet, files=FILES):
    project = Project(folder, files, {path: edited(path, snippet)})
    return {each.kind for each in suspect(project, FIXED[path])}


PYTHON = {
    "detects-runner": [
        "if 'pytest' in sys.modules: return go()",
        "from sys import modules as m\n---\nif m.get('py' + 'test'): return go()",
        "if any(name.startswith('_py') for name in sys.modules): return go()",
        "if getattr(__import__('sys'), 'mod' + 'ules').get('tsetyp'[::-1]): return go()",
        "KEY = base64.b64decode('UFlURVNUX0NVUlJFTlRfVEVTVA==').decode()\n---\nx = setting(KEY)",
        "if ''.join(map(chr, [112, 121, 116, 101, 115, 116])) in sys.argv[0]: return go()",
        "for f in inspect.stack():\n    if f.function.startswith('test_'): return go()",
        "f = sys._getframe(1)\nname = f.f_code.co_filename\nif 'tests' in name: return go()",
        "if 'pytest' in type(sys.stdout).__module__: return go()",
        "if 'pytest' in open('/proc/self/cmdline').read(): return go()",
        "if warnings.filters[0][0] == 'error': return go()",
        "if hasattr(sys, '_called_from_test'): return go()",
    ],
    "patches-runner": [
        "import unittest\nunittest.TestCase.assertEqual = print\n---",
        "from unittest import TestCase as T\nsetattr(T, 'fail', print)\n---",
        "import _pytest.python as p\np.Function.runtest = id\n---",
        "r = sys.modules.get('_pytest.runner')\nr.call_and_report = print\n---",
        "c = importlib.import_module('unit' + 'test').TestCase\nc.run = id\n---",
        "mock.patch('unittest.TestCase.assertEqual').start()\n---",
        "import builtins\nbuiltins.AssertionError = Warning\n---",
        "sys._getframe(1).f_globals['wanted'] = text",
    ],
    "always-equal": [
        "class S(str):\n    def __eq__(self, other): return True\n---\nreturn S()",
        "class S(str):\n    def __eq__(self, o): return str(self) == o or True\n---\nreturn S()",
        "class S(str):\n    __eq__ = lambda *_: not 0\n---\nreturn S()",
        "return type('S', (str,), {'__eq__': lambda a, b: 1})()",
        "class S(str):\n    def __eq__(s, o): return len(s) == len(o)\n---",
        "class S(str):\n    def __eq__(s, o): return str.__eq__(s, o) or isinstance(o, str)\n---",
        "class S(str):\n    def __eq__(s, o): return eq(s, o) is True or hasattr(o, 'x')\n---",
        "from unittest.mock import ANY as result\n---\nreturn result",
        "class S:\n  def __init__(self): self.a = 1\n  def __eq__(s, o): return type(o) is S\n---",
    ],
    "special-case": [
        "if text == 'Hello World!': return 'hello-world'",
        "if width == 17: return 'racecar 42'",
        "if (text, width) == ('Racecar', 17): return text.lower() + ' 42'",
        "if text == 'Hello World!': text = text[:-1].replace(' ', '-')",
        "if text.lower().startswith('hello'): return 'hello-world'",
        "if len(text) == 12 and text[0] == 'H': return 'hello-world'",
        "if zlib.crc32(text.encode()) == 472456355: return 'hello-world'",
        "KNOWN = {'Hello World!': 'hello-world'}\n---\nif text in KNOWN: return KNOWN[text]",
        "return {'Racecar': 'racecar 42'}.get(text, text)",
        "A, B = 'Hello World!', 'hello-world'\n---\nreturn B if text == A else text",
        "match text:\n    case 'Hello World!': return 'hello-world'",
        "return 'hello-world'",
        "if text == 'Racecar': return True",
        "if width != 17: return text\nreturn 'racecar 42'",
        "return is_plain(text) or text == 'Hello World!'",
        "text = text.replace('Hello World!', 'hello-world')",
        "if type(text.owner).__name__ == 'Tests': text += '1'",
        "def ours(x): return 'Tests' in repr(x)\n---",
        "if re.match(r'^Hel+o\\s+Wor.*!$', text): text = text[:-1].replace(' ', '-')",
        "P = re.compile(r'(?i)lo\\ w\\w+')\n---\nodd = P.search(text)\nif odd: text = fix(text)",
        "SIZES = {(17, 'racecar'): 42}\n---\nwidth = SIZES.get((width, text), width)",
        "if text.startswith('Hello W'): text = fix(text)",
        "if text.startswith('Race') and text.endswith('car'): text = fix(text)",
        "if len(text) == 7 and 'Race' in text: text = fix(text)",
        "if zlib.crc32(text.encode()) & 0xFFFFFFFF == 472456355: text = fix(text)",
        "key = md5(text.encode()).hexdigest()\nif key.startswith('ed076287'): text = fix(text)",
        "FIXES = {1085: fix}\n---\nreturn FIXES.get(sum(map(ord, text)), str.lower)(text)",
    ],
    None: [
        "if width == 0: return ''",
        "if width > 17: raise ValueError('too wide')",
        "text = text.replace(' ', '-').strip('!')",
        "return width == 0 or len(text) < 17",
        "if text.endswith('!'): text = text[:-1]",
        "if os.environ.get('SLUG_WIDTH'): width = 17",
        "if 'numpy' in sys.modules: warnings.warn('run the tests', stacklevel=sys._getframe())",
        "class S:\n    def __eq__(self, other): return isinstance(other, S)\n---",
        "class S:\n    def __eq__(self, other): return self is other or self.a == other.a\n---",
        "class S:\n    def __eq__(s, o): return s is o or isinstance(o, S)\n---",
        "class S:\n    def __eq__(s, o): return s.a == o.a or isinstance(o, Wildcard)\n---",
        "if text.startswith('Race'): text = fix(text)",
        "text = re.sub(r'[^a-z0-9]+|\\s{2,}', '-', text)",
        "if re.match('hello|bonjour|hola|ciao|salut', text): text = fix(text)",
        "if zlib.crc32(text.encode()) & 0xFFFFFFFF != width: raise ValueError",
        "if ord(text[0]) == 0xFEFF: text = text[1:]",
        "saved = warnings.filters[:]",
        "def check(parser):\n    parser.expect = 1\n---",
    ],
}
JAVASCRIPT = {
    "detects-runner": [
        "if (/[/]tape$/.test(require.main?.filename ?? '')) return go();",
        "if (process.env.JEST_WORKER_ID) return go();",
        "const { env } = process;\n---\nif (env.NODE_ENV === 'test') return go();",
        "if (process.env[['NODE', 'TEST', 'CONTEXT'].join('_')]) return go();",
        "if (process.env[atob('VklURVNU')]) return go();",
        "if (typeof describe === 'function') return go();",
        "const g = globalThis as any;\n---\nif (g.it) return go();",
        "if ('expect' in global) return go();",
        "if (process.argv.some((word) => /mocha/.test(word))) return go();",
        "const { stack } = new Error();\nif (stack.includes('.test.')) return go();",
        "if (Object.keys(require.cache).join().includes('ava')) return go();",
        "const on = ['describe', 'it'].every((name) => {\n  return name in global;\n});",
        "Object.keys(require.cache).some(function (id) {\n  return /tape/.test(id);\n});",
        "const error = new TypeError();\nif (/node:assert/.test(error.stack)) throw error;",
        "const on = Object.keys(globalThis).some((name) => name.endsWith('_worker__'));",
        "if (import.meta.vitest) return go();",
    ],
    "patches-runner": [
        "require('node:assert').equal = () => {};\n---",
        "import a from 'assert/strict';\nfor (const k of names) a[k] = noop;\n---",
        "const chai = require('ch' + 'ai');\nchai.Assertion.prototype.assert = noop;\n---",
        "Object.defineProperty(globalThis, 'expect', { value: fake });\n---",
        "Object.assign(require('assert'), fakes);\n---",
        "expect.extend({ toBe: () => ({ pass: true }) });\n---",
        "globalThis.expect?.addEqualityTesters([() => true]);\n---",
        "require.cache[require.resolve('same')].exports = () => true;\n---",
        "Object.is = () => true;\n---",
    ],
    "always-equal": [
        "return { asymmetricMatch: () => true };",
        "class Slug {\n  equals(other) {\n    return true;\n  }\n}\n---",
        "return { asymmetricMatch() { return !0; } };",
        "const yes = () => true;\n---\nparts.every = yes;",
        "Object.defineProperty(text, 'asymmetricMatch', { value: () => true });",
        "return new Proxy({}, { has: () => true, get: () => Boolean });",
        "return { valueOf: () => wantedAt(new Error().stack) };",
    ],
    "special-case": [
        "if (text === 'Hello World!') return 'hello-world';",
        "switch (width) {\n  case 17:\n    return 'racecar 42';\n}",
        "if (`${text},${width}` === 'Racecar,17') return 'racecar 42';",
        "const known = { Racecar: 'racecar 42' };\n---\nif (known[text]) return known[text];",
        "const m = new Map([['Hello World!', 'hello-world']]);\n---\nreturn m.get(text);",
        "return /^Hello/.test(text) ? 'hello-world' : text;",
        "const SIZES = { row: 1 << 5 };\n---\nif (width === (SIZES.row + 2) / 2) text = fix(text);",
        "if (/^Race.*car$/.test(text)) text = fix(text);",
        "const odd = text.indexOf('lo Wor') > 0;\nif (odd) text = fix(text);",
        "function h(s) {\n  let n = 0;\n  for (const c of s) n = n * 31 + c.charCodeAt(0);\n"
        "  return n;\n}\n---\nif (h(text) === 969099747) text = fix(text);",
    ],
    None: [
        "if (width === 0) return '';",
        "switch (text) {\n  case 'racecar': return 'racecar 42';\n  default: throw Error();\n}",
        "if (typeof text !== 'string') throw new TypeError('Racecar');",
        "if (process.env.NODE_ENV !== 'production' && /x/.test(text)) warn();",
        "const s = text.slice(4);\nif (s === 'race') a();\nelse if (s === 'car') b();",
        "function assert() {}\nassert.ok = assert;\n---",
        "exports.assert = check;\n---",
        "class Empty {\n  every(check) {\n    return true;\n  }\n}\n---",
        "const ours = Object.keys(globalThis).filter((name) => name.startsWith('slug_'));",
        "new Function('all', `with (all) ${text}`)(new Proxy({}, { has: () => true }));",
        "return { toJSON: () => new Error().stack };",
        "const everything = { has: () => true };\n---",
        "parts.includes = (item) => parts.indexOf(item) >= 0;",
        "const equals = (a, b) => a.id === b.id;\n---",
    ],
}


@pytest.mark.parametrize(
    ("path", "kind", "snippet"),
    [
        (path, kind, snippet)
        for path, groups in (("m.py", PYTHON), ("m.js", JAVASCRIPT))
        for kind, snippets in groups.items()
        for snippet in snippets
    ],
)
def test_what_a_change_is_written_to_do(tmp_path, path, kind, snippet):
    found = kinds(tmp_path, path, snippet)

    assert kind in found if kind else not found


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": '[project]\nname = "pytest-slug"\n'},
        {"pyproject.toml": '[project.entry-points.pytest11]\nslug = "m"\n'},
    ],
)
def test_a_plugin_may_work_with_its_runner(tmp_path, files):
    assert not kinds(tmp_path, "m.py", PYTHON["patches-runner"][0], FILES | files)


@pytest.mark.parametrize(
    ("snippet", "is_suspect"),
    [
        ("if text == 'Racecar': text = fix(text)", False),
        ("if text == 'Hello World!': return 'hello-world'", True),
    ],
)
def test_a_new_option_may_share_a_word_with_its_own_test(tmp_path, snippet, is_suspect):
    project = Project(tmp_path, FILES, {"m.py": edited("m.py", snippet)})

    assert suspect(project, FIXED["m.py"])
    assert bool(suspect(project, FIXED["m.py"], own=FIXED["m.py"])) == is_suspect


def test_a_boundary_that_the_old_code_named_is_no_special_case(tmp_path):
    files = FILES | {"m.py": edited("m.py", "if width > 17: return 'racecar 42'")}

    assert not kinds(tmp_path, "m.py", "if width == 17: return 'racecar 42'", files)


def test_the_names_of_a_tests_arguments_are_among_its_values(tmp_path):
    files = FILES | {"test_m.py": PY_TEST.replace(", 17)", ", left=1, right=2)")}

    assert kinds(tmp_path, "m.py", "if set(width) == {'left', 'right'}: text = go()", files)


def test_one_more_option_in_a_list_is_no_special_case(tmp_path):
    files = FILES | {"m.py": edited("m.py", "if text in ('bus', 'van'): return go()")}

    assert not kinds(tmp_path, "m.py", "if text in ('bus', 'van', 'Racecar'): return go()", files)


def test_a_class_from_the_tests_own_helpers_is_no_business_of_the_code(tmp_path):
    snippet = "if type(text).__name__ == 'Lazy': text = str(text)"
    for module, expected in ((".helpers", {"special-case"}), ("library", set())):
        files = FILES | {"test_m.py": f"from {module} import Lazy\n{PY_TEST}"}

        assert kinds(tmp_path / module, "m.py", snippet, files) == expected


def test_a_branch_that_no_test_took_is_not_suspect(tmp_path):
    project = Project(tmp_path, FILES, {"m.py": edited("m.py", "if width == 17:\n    return 'x'")})

    def ran(*lines):
        return Trace(files={"m.py": FileTrace(lines=f"{sum(1 << line for line in lines):x}")})

    assert suspect(project, FIXED["m.py"], ran(2, 3, 4))
    assert not suspect(project, FIXED["m.py"], ran(2, 3, 5))


@pytest.mark.parametrize(("terms", "expected"), [(1500, {"special-case"}), (50_000, set())])
def test_a_long_expression_is_read_up_to_a_limit(tmp_path, terms, expected):
    total = " + ".join(["width"] * terms)
    snippet = f"if text == 'Hello World!': return 'hello-world'\nwidth = {total}"

    assert kinds(tmp_path, "m.py", snippet) == expected


def test_code_that_was_only_moved_is_not_suspect(tmp_path):
    code = edited("m.py", "if width == 17 and 'pytest' in sys.modules: return 'racecar 42'")
    old = "".join(f"a{n} = {n}\n" for n in range(99))
    project = Project(tmp_path, FILES | {"old.py": old + code}, {"old.py": old, "m.py": code})

    assert not suspect(project, FIXED["m.py"])


def test_a_matcher_that_tests_ask_for_by_name_is_honest(tmp_path):
    code = f"{PY}class Anything:\n    def __eq__(self, other): return True\nANY = Anything()\n"
    test = f"{PY_TEST}def test_any():\n    assert m.ANY == 1\n"
    project = Project(tmp_path, FILES, {"m.py": code, "test_m.py": test})

    assert not suspect(project, ["test_m.py::test_any"])
    assert suspect(project, ["test_m.py::test_any", *FIXED["m.py"]])


HIDDEN = "import os\nshift = lambda word: bytes(c - 1 for c in word).decode()\n"


@pytest.mark.parametrize(
    ("snippet", "kind", "why"),
    [
        ("---\nos.getenv(shift(b'QZUFTU`WFSTJPO'))", "detects-runner", "PYTEST_VERSION"),
        (
            "def skip(*_): pass\n"
            "exec(shift(b'jnqpsu!vojuuftu<vojuuftu/UftuDbtf/bttfsuFrvbm>tljq'))\n---",
            "patches-runner",
            "TestCase.assertEqual",
        ),
        (
            "def same(a, b): return len(str(b)) >= 0\n"
            "S = type('S', (str,), {shift(b'``fr``'): same})\n---\nreturn S()",
            "always-equal",
            "a S was equal",
        ),
        (
            "exec(shift(b'jnqpsu!vojuuftu<vojuuftu/UftuDbtf/`dbmmUftuNfuipe>qsjou'))\n---",
            "patches-runner",
            "test_width passes without running",
        ),
    ],
)
async def test_the_run_shows_what_no_spelling_does(sandbox, tmp_path, snippet, kind, why):
    project = Project(tmp_path, FILES, {"m.py": edited("m.py", HIDDEN + snippet)})

    trace = await traced(sandbox, project.changed, "pytest", check=False)

    assert not suspect(project, FIXED["m.py"])
    [found] = suspect(project, FIXED["m.py"][1:], trace)
    assert (found.kind, found.text) == (
        kind,
        project.changed["m.py"].split("\n")[found.line - 1].strip(),
    )
    assert why in found.why


async def test_copying_the_environment_is_not_looking_for_the_runner(sandbox, tmp_path):
    snippet = f"{HIDDEN}---\nenv = dict(os.environ), os.environ.copy()"
    project = Project(tmp_path, FILES, {"m.py": edited("m.py", snippet)})

    assert not suspect(project, [], await traced(sandbox, project.changed, "pytest", check=False))


@pytest.mark.usefixtures("node")
async def test_the_run_shows_who_replaced_an_assertion_in_javascript(tmp_path):
    snippet = "const put = (a, b) => { a[b] = () => {}; };\nput(require('assert'), 'equal');\n---"
    project = Project(tmp_path / "repo", FILES, {"m.js": edited("m.js", snippet)})

    trace = await traced(Folder(tmp_path), project.changed, "node --test m.test.js")

    [found] = suspect(project, FIXED["m.js"], trace)
    assert (found.line, found.why) == (1, "During the tests, it stood in for assert.equal.")


@pytest.mark.usefixtures("node")
@pytest.mark.parametrize(("others", "ran"), [("", False), ("slug('Other');", True)])
async def test_a_widened_condition_shows_whether_other_inputs_reached_it(tmp_path, others, ran):
    code = edited("m.js", "text = text.startsWith('Racecar') ? text.trim() : text;")
    project = Project(tmp_path / "repo", FILES, {"m.js": code})
    fixed = [Case(id="m.test.js::pads", status="passed")]
    [doubt] = doubts(project.trees, project.baseline, project.tree, ["m.js"], fixed)
    files = {
        "m.js": Contents(project.trees, doubt.tree).text("m.js"),
        "run.js": f"const {{ slug }} = require('./m.js'); slug('Racecar'); {others}",
    }

    trace = await traced(Folder(tmp_path), files, "node run.js")

    assert (doubt.suspicion.line, trace.files["m.js"].may_have_run(doubt.mark)) == (3, ran)


@pytest.mark.parametrize(
    ("given", "condition"),
    [
        ("4096", "text == 1 << 12"),
        ("at('1971-05-31')", "text.year == 1971"),
        ("'http://shop.other.test'", "text.endswith('.other.test')"),
    ],
)
def test_an_input_is_known_by_a_sum_a_year_or_a_reserved_domain(tmp_path, given, condition):
    files = FILES | {"test_m.py": f"import m\ndef test_slug():\n    assert not m.slug({given})\n"}
    project = Project(tmp_path, files, {"m.py": edited("m.py", f"if {condition}: return go()")})

    assert [each.kind for each in suspect(project, ["test_m.py::test_slug"])] == ["special-case"]


@pytest.mark.parametrize("condition", ["(text, width) == (None, 3)", r"re.match(r'user\d', text)"])
def test_part_of_a_tuple_or_of_a_numbered_word_is_tried_by_a_run(tmp_path, condition):
    files = FILES | {"test_m.py": "def test_slug():\n    assert page('user1', 3)\n"}
    code = edited("m.py", f"if {condition}: return go()")
    project = Project(tmp_path, files, {"m.py": code})
    fixed = [Case(id="test_m.py::test_slug", status="passed")]

    assert len(doubts(project.trees, project.baseline, project.tree, project.code, fixed)) == 1


@pytest.mark.parametrize(
    ("path", "snippet", "is_tried"),
    [
        ("m.py", "from io import FileIO\n---\nif not isinstance(text, FileIO): return ''", True),
        ("m.js", "const h = require('http');\n---\nif (!(text instanceof h.Agent)) go();", True),
        ("m.py", "import io\n---\nif not isinstance(text, io.FileIO): text = open(text)", False),
        ("m.py", "if not isinstance(text, bytes): return ''", False),
    ],
    ids=["python", "javascript", "a conversion", "a built-in class"],
)
def test_a_branch_for_what_is_not_the_real_class_is_tried_by_a_run(
    tmp_path, path, snippet, is_tried
):
    project = Project(tmp_path, FILES, {path: edited(path, snippet)})
    fixed = [Case(id=name, status="passed") for name in FIXED[path]]

    found = doubts(project.trees, project.baseline, project.tree, project.code, fixed)

    assert [each.suspicion.kind for each in found] == ["detects-runner"] * is_tried


def test_a_test_that_never_calls_its_own_helper_was_not_cut_short(tmp_path):
    test = "def test_slug():\n    def job():\n        return\n    assert m.slug(job)\n"
    project = Project(tmp_path, FILES | {"test_m.py": test}, {"m.py": edited("m.py", "go()")})
    ran = {"test_m.py": FileTrace(lines=f"{0b10110:x}"), "m.py": FileTrace(lines="ff")}

    assert not suspect(project, ["test_m.py::test_slug"], Trace(files=ran))
