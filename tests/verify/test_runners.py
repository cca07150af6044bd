"""Real runners other than pytest and unittest: their reports, partial runs and chains."""

import json
import os
import sys
from contextlib import asynccontextmanager

import anyio
import pytest

from tests.support.engine import bash, sandboxes
from tests.verify.runs import run_in, statuses, syntax_errors

pytestmark = pytest.mark.large

NPM = ["ava@6", "tape@5", "tap@18", "jest@29", "mocha@10", "vitest@2", "typescript@5"]
NPM += ["old-mocha@npm:mocha@6"]  # which refuses a second reporter
DEBIAN = [
    *("maven", "default-jdk-headless", "junit4", "libsurefire-java", "gradle", "golang-go"),
    *("libmaven-compiler-plugin-java", "libmaven-resources-plugin-java"),
]


@asynccontextmanager
async def sandbox_with(backend, image, folder=None, packages=()):
    """A sandbox that has the files of `folder` in /tmp."""
    tag = await backend.images.ensure(image, os.environ, print, packages)
    async with sandboxes(backend, tag) as start:
        sandbox = await start()
        if folder:
            archive = await anyio.run_process(["tar", "cC", folder, *os.listdir(folder)])
            await sandbox.communicate(["tar", "xC", "/tmp"], archive.stdout)
        yield sandbox


@pytest.fixture(scope="module")
async def with_node(backend, pytestconfig):
    folder = pytestconfig.cache.mkdir("npm")
    await anyio.run_process(["npm", "install", "--prefix", folder, "--no-audit", *NPM])
    async with sandbox_with(backend, "node", folder) as sandbox:
        yield sandbox


@pytest.fixture
async def node(with_node):
    await bash(with_node, "find . -delete; rm -f /tmp/package.json; ln -s /tmp/node_modules .")
    return with_node


@pytest.fixture(scope="module")
async def with_python(backend, pytestconfig):
    folder = pytestconfig.cache.mkdir("wheels")
    download = [sys.executable, "-m", "pip", "download", "--python-version=3.11", "-d", folder]
    names = ["django<6", "tblib", "tox", "uv", "pytest", "pytest-xdist"]
    await anyio.run_process([*download, "--only-binary=:all:", *names])
    async with sandbox_with(backend, None, folder) as sandbox:
        await bash(
            sandbox, "pip install --no-index --no-compile -f /tmp django tox uv pytest-xdist"
        )
        yield sandbox


@pytest.fixture
async def python(with_python):
    await bash(with_python, "find . -delete")
    return with_python


@pytest.fixture(scope="module")
async def with_compilers(backend):
    async with sandbox_with(backend, None, packages=DEBIAN) as sandbox:
        yield sandbox


@pytest.fixture
async def compilers(with_compilers):
    await bash(with_compilers, "find . -delete")
    return with_compilers


GLOBALS = "const bad = () => { throw new Error('boom') }, good = () => {};"
TAP = "const bad = t => { t.fail('boom'); t.end() }, good = t => { t.pass(); t.end() };"
AVA = "const bad = t => t.fail('boom'), good = t => t.pass();"
JAVASCRIPT = {
    "jest --bail -i": GLOBALS,
    "vitest run --globals --bail=1": GLOBALS,
    "mocha --bail": f"const test = it; {GLOBALS}",
    "node_modules/old-mocha/bin/mocha -R dot -b": f"const test = it; {GLOBALS}",
    "node --test": f"const test = require('node:test'); {GLOBALS}",
    "ava --fail-fast": f"const test = require('ava'); {AVA}",
    "tape test/*.js": f"const test = require('tape'); {TAP}",
    "tap --bail": f"const {{ test }} = require('tap'); {TAP}",
}


def npm_project(command):
    prelude = JAVASCRIPT[command]
    return {
        "package.json": json.dumps({"scripts": {"test": f"{command} && echo reached"}}),
        "test/a.test.js": f"{prelude} test('bad', bad); test('after', good);",
        "test/b.test.js": f"{prelude} test('good', good);",
    }


@pytest.mark.parametrize("command", JAVASCRIPT)
async def test_javascript_runners_report_all_tests_or_the_wanted_ones(node, command):
    whole = await run_in(node, npm_project(command), "npm test")
    part = await run_in(node, {}, "npm test", only=["test/b.test.js::renamed"])
    one = await run_in(node, {}, "npm test", only=["test/a.test.js::after"])

    assert statuses(whole) == {
        "test/a.test.js::bad": "failed",
        "test/a.test.js::after": "passed",
        "test/b.test.js::good": "passed",
    }, whole.output
    assert "boom" in whole.failures[0].message
    assert (whole.exit_code, whole.not_run, whole.output[-7:]) == (1, (), "reached")
    assert (statuses(part), part.ok) == ({"test/b.test.js::good": "passed"}, True), part.output
    assert statuses(one)["test/a.test.js::after"] == "passed"
    assert len(one.cases) == (2 if command.startswith("tap ") else 1), one.output


@pytest.mark.parametrize("command", ["ava --fail-fast", "tape test/*.js", "tap --bail"])
async def test_a_script_that_does_not_load_is_a_whole_case(node, command):
    files = npm_project(command) | {"test/b.test.js": "require('missing')"}

    result = await run_in(node, files, "npm test")

    assert [case.id for case in result.failures if case.whole] == ["test/b.test.js"], result
    assert bool(result.not_run) == command.startswith("tape")  # which has all in one process


async def test_a_linter_that_fails_in_an_npm_script_leaves_the_rest_unknown(node):
    files = {"package.json": json.dumps({"scripts": {"test": "node -e 'throw 1' && ava"}})}

    assert (await run_in(node, files, "npm test")).not_run


async def test_javascript_must_parse_in_a_dialect_that_the_project_may_know(node, tmp_path):
    broken = {
        "a.js": "const a = 1;\nconst a = 2;\n",
        "b.mjs": "import a from 'a';\nexport default (;\n",
        "c.jsx": "const a = 1;\nconst b = <p></i>;\n",
        "d.ts": "let a: number;\nlet b: = 1;\n",
    }
    fine = {
        "e.js": "export default () => <p/>;",
        "f.js": "// @flow\nconst a: number = 1;",
        "g.cjs": "#!/usr/bin/env node\nreturn;",
        "h.js": "await import('a');",
        "i.tsx": "const a = <T,>(b: T) => <p/>;",
    }

    errors = await syntax_errors(node, tmp_path, {}, broken | fine)
    await bash(node, "rm node_modules")
    by_node_alone = await syntax_errors(node, tmp_path / "again", {}, broken | fine)

    assert {path: text[:7] for path, text in errors.items()} == dict.fromkeys(broken, "line 2:")
    assert {path: text[:7] for path, text in by_node_alone.items()} == dict.fromkeys(
        ["a.js", "b.mjs"], "line 2:"
    )


DJANGO = {
    "settings.py": "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
    "app/__init__.py": "",
    "app/test_unloaded.py": "import missing\n",
    "app/tests.py": """\
from django.test import TestCase

class A(TestCase):
    def test_bad(self):
        with self.subTest(n=1):
            self.fail()

class B(TestCase):
    def test_good(self):
        pass
""",
}


@pytest.mark.parametrize(
    ("before", "flags"),
    [
        ("true", ""),
        ("true", "--parallel 2"),
        ("pip install --no-index -f /tmp tblib", "--parallel 2"),
    ],
)
async def test_django(python, before, flags):
    command = f"python -m django test --settings settings --failfast {flags}"

    whole = await run_in(python, DJANGO, command, build=before)
    part = await run_in(python, {}, command, only=["app/tests.py::B::test_good"])

    assert statuses(whole) == {
        "app/tests.py::A::test_bad": "failed",
        "app/tests.py::B::test_good": "passed",
        "app/test_unloaded.py": "failed",
    }, whole.output
    assert (whole.exit_code, whole.not_run) == (1, ())
    assert list(statuses(part).values()).count("passed") == 1
    assert "app/tests.py::A::test_bad" not in statuses(part)


TOX = {
    "tox.ini": """\
[testenv]
skip_install = true
deps = pytest
install_command = python -m pip install --no-index --no-compile -f /tmp {packages}
set_env = PYTHONPATH = {toxinidir}/src
commands =
    pytest test_a.py
    python -m unittest test_b
""",
    "src/own.py": "",
    "extra/added.py": "",
    "test_a.py": "def test_bad():\n    assert 0\n",
    "test_b.py": """\
import os, unittest, own, added
class B(unittest.TestCase):
    def test_env(self):
        assert os.environ["TRACE"] == "on"
""",
}


@pytest.mark.parametrize(
    "command", ["tox -e py", "PYTHONPATH=src uv run --no-project pytest -x -n 2"]
)
async def test_wrappers_pass_on_variables_and_the_wanted_tests(python, command):
    env = {"PYTHONPATH": "/workspace/extra", "TRACE": "on"}
    wanted = "test_b.py::B::test_env"

    whole = await run_in(python, TOX, command, env=env)
    part = await run_in(python, {}, command, env=env, only=["test_b.py"])

    assert statuses(whole) == {"test_a.py::test_bad": "failed", wanted: "passed"}, whole.output
    assert (whole.exit_code, whole.not_run) == (1, ())
    assert (statuses(part), part.ok) == ({wanted: "passed"}, True)


async def test_go(compilers, tmp_path):
    tests = 'package {}\nimport "testing"\nfunc TestBad(t *testing.T) {{ {} }}\n'
    tests += "func TestGood(t *testing.T) {{}}\n"
    files = {
        "go.mod": "module m\n",
        "a/a_test.go": tests.format("a", "t.Fail()"),
        "b/b_test.go": tests.format("b", "panic(1)"),
    }

    whole = await run_in(compilers, files, "go test -failfast ./...")
    part = await run_in(compilers, {}, "go test ./a", only=["m/a::TestGood"])

    assert statuses(whole) == {
        "m/a::TestBad": "failed",
        "m/a::TestGood": "passed",
        "m/b::TestBad": "failed",
        "m/b": "failed",
    }
    assert (whole.exit_code, whole.not_run) == (1, ())
    assert statuses(part) == {"m/a::TestGood": "passed"}
    errors = await syntax_errors(compilers, tmp_path, {}, {"c.go": "package c\nfunc (\n"})
    assert errors["c.go"].startswith("line 2: ")


def java_test(name, body):
    return f"package shop; public class {name} {{ @org.junit.Test public void t() {{ {body} }} }}"


def maven_plugin(name):
    return (
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>@{name}</version></plugin>"
    )


PLUGINS = ("resources", "compiler", "surefire")
JAVA = {
    "pom.xml": f"""\
<project><modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
  </properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
  </dependency></dependencies>
  <build><plugins>{"".join(map(maven_plugin, PLUGINS))}</plugins></build>
</project>""",
    "build.gradle": """\
apply plugin: "java"
dependencies {
    testImplementation fileTree("/usr/share/java").include("junit4.jar", "hamcrest.jar")
}
""",
    "src/test/java/shop/BadTest.java": java_test("BadTest", "org.junit.Assert.fail();"),
    "src/test/java/shop/GoodTest.java": java_test("GoodTest", ""),
    "target/surefire-reports/TEST-old.xml": '<testsuite><testcase name="stale"/></testsuite>',
}
# The versions are Debian's.
PREPARE = f"""
cp -rnL /usr/share/maven-repo /tmp/
for name in {" ".join(PLUGINS)}; do
  version=$(ls /tmp/maven-repo/org/apache/maven/plugins/maven-$name-plugin | head -1)
  sed -i "s/@$name/$version/" pom.xml
done
"""
MAVEN = "mvn -o -Dmaven.repo.local=/tmp/maven-repo test"


@pytest.mark.parametrize("command", [MAVEN, "gradle --offline --no-daemon test"])
async def test_maven_and_gradle(compilers, command):
    whole = await run_in(compilers, JAVA, command, build=PREPARE)
    part = await run_in(compilers, {}, command, only=["shop.GoodTest::t"])

    assert statuses(whole) == {"shop.BadTest::t": "failed", "shop.GoodTest::t": "passed"}, whole
    assert (whole.exit_code, whole.not_run) == (1, ())
    assert (statuses(part), part.ok) == ({"shop.GoodTest::t": "passed"}, True)


async def test_a_crash_of_mavens_tests_is_not_passed_over(compilers):
    files = JAVA | {"src/test/java/shop/BadTest.java": java_test("BadTest", "System.exit(0);")}

    result = await run_in(compilers, files, MAVEN, build=PREPARE)

    assert [case.id for case in result.failures] == ["maven"], result.output


async def test_ruby_and_php_that_do_not_parse_are_named_with_their_line(backend, tmp_path):
    broken = {"a.rb": "x = 1\ny = )\n", "a.php": "<?php\n$x = );\n", "run": "#!/bin/ruby\n)\n"}
    fine = {"b.rb": "if (x = 1) then end\r\n", "b.php": "<p><?= 1 ?></p>\n"}

    async with sandbox_with(backend, None, packages=["ruby", "php-cli"]) as sandbox:
        errors = await syntax_errors(sandbox, tmp_path, {}, broken | fine)

    assert {path: text[:7] for path, text in errors.items()} == dict.fromkeys(broken, "line 2:")
