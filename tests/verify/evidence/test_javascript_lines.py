"""Which changed lines of JavaScript and TypeScript ran, under each runner and its transforms."""

import pytest

from tests.verify.evidence.runs import Folder, Project, marked, traced

pytestmark = pytest.mark.usefixtures("node")

CODE = """\
// A comment, with é and 🛒.
const RATE = 2; // +ran

function price(n/*: number*/) { // +ran
  if (n < 0) { // +ran
    throw new Error( // +not
      "negative", // +not
    ); // +not
  } else if (n > 9) { // +ran
    return 9; // +not
  }
  return Math.max( // +ran
    n * RATE, // +ran
    short(), // +ran
  ); // +ran
}

function never(n/*: number*/) { // +not
  return n; // +not
}

const short = () => 1; // +ran
const shortNever = () => 1; // +not

class Cart {
  async size() { // +ran
    await null; // +ran
    return 1; // +ran
  }
  clear() { // +not
    return 0; // +not
  }
}
"""
NAMES = "{ price, never, shortNever, Cart }"
BODY = "async (t) => { shop.price(1); await new shop.Cart().size(); t?.pass?.() }"
JEST_BODY = BODY.replace("(t)", "()").replace("t?.pass?.()", "")
TSCONFIG = '{"compilerOptions": {"target": "es2016", "module": "commonjs", "sourceMap": true}}'


def files(suffix, runner):
    """The code, and the other files of a project with a test of it."""
    code = CODE.replace("/*: number*/", ": number") if suffix == "ts" else CODE
    body = BODY if runner == "ava" else JEST_BODY
    if suffix == "js":
        code += f"module.exports = {NAMES};\n"
        test = "const shop = require('./shop.js');\n"
        test += f"const it = require('{runner}');\n" if runner else ""
    else:
        code += f"export {NAMES};\n"
        test = f"import * as shop from './shop{'' if suffix == 'ts' else '.mjs'}';\n"
        test += f"import {'{ it }' if runner == 'vitest' else 'it'} from '{runner}';\n" * bool(
            runner
        )
    test += "import './package.json';\n" * (runner == "vitest")
    test = f"// @ts-nocheck\n{test}it('works', {body});\n"
    others = {f"a.test.{suffix}": test, f"b.test.{suffix}": test}
    change = {f"shop.{suffix}": code, f"unused.{suffix}": "console.log(1); // +not\n"}
    return others | {"package.json": "{}", "tsconfig.json": TSCONFIG}, change


def large(*values):
    return pytest.param(*values, marks=pytest.mark.large)


@pytest.mark.parametrize(
    ("suffix", "runner", "command"),
    [
        ("js", "node:test", "node --test"),
        ("mjs", "node:test", "node --test --experimental-test-coverage | grep 'shop.mjs.*6-8'"),
        large("ts", "node:test", "tsx --test a.test.ts"),
        large(
            "ts",
            "node:test",
            "tsc --outDir dist --noCheck --esModuleInterop && node --test dist/a.test.js",
        ),
        large("js", "", "mocha a.test.js"),
        large("js", "", "c8 mocha a.test.js | grep 'shop.js.*6-8'"),
        large("js", "", "nyc mocha a.test.js | grep 'shop.js.*6,10'"),
        large("js", "", "nyc --no-produce-source-map mocha a.test.js | grep 'shop.js.*6,10'"),
        large("ts", "", "mocha --import=tsx a.test.ts"),
        large("mjs", "ava", "ava"),
        large("js", "", "jest -w2"),
        large("js", "", "jest -i --transform={}"),
        large("js", "", "jest --coverage | grep 'shop.js.*6,10'"),
        large("js", "", "jest -i --coverage --coverageProvider=v8 | grep 'shop.js.*6-8'"),
        large("ts", "", "jest -i --preset=ts-jest"),
        large("ts", "vitest", "vitest run"),
        large("mjs", "vitest", "vitest run --pool=threads"),
        large("ts", "vitest", "vitest run --coverage | grep 'shop.ts.*6-8'"),
    ],
)
@pytest.mark.timeout(600)
async def test_every_runner_gives_the_same_lines(request, tmp_path, suffix, runner, command):
    others, change = files(suffix, runner)
    project = Project(tmp_path / "repo", others, change)
    modules = None if command.startswith("node") else request.getfixturevalue("node_modules")

    trace = await traced(Folder(tmp_path, modules), project.changed, command)

    assert project.coverage(trace) == marked(change)


@pytest.mark.parametrize(
    "main",
    [
        "require('./m.js'); process.kill(process.pid, 'SIGKILL')",
        "require('fs').writeFileSync('built.js', 'f = 1'); require('./built.js')",
        "require('vm').runInThisContext('changed = 1', __dirname + '/m.js')",
    ],
    ids=["killed", "built without a source map", "transformed without a source map"],
)
async def test_code_that_may_have_run_unseen_is_unmeasured(tmp_path, main):
    project = Project(tmp_path / "repo", {"main.js": main}, {"m.js": "f = 1\n"})

    trace = await traced(Folder(tmp_path), project.changed, "node main.js; true")

    assert project.coverage(trace) == {"unmeasured": ["m.js"]}
