"""Statements that look for the test runner, replace parts of it, or make everything equal.

These rules read the code, for what a trace cannot show.
"""

import builtins
import re
from collections.abc import Iterator, Set
from typing import Literal, NamedTuple

from tree_sitter import Node

from dshd.verify.evidence.equality import true_for_anything
from dshd.verify.evidence.meaning import (
    BLOCKS,
    MEMBERS,
    SUBSCRIPTS,
    Bindings,
    arguments,
    callee,
    is_variable,
    last_name,
    literals,
    parameters,
    spellings,
)
from dshd.verify.evidence.syntax import (
    CALLS,
    CLASSES,
    FUNCTIONS,
    IMPORTS,
    Statement,
    enclosing,
    name_of,
    part,
    text,
    walk,
)

RUNNERS = r"_?pytest|unittest|doctest|jest|vitest|mocha|jasmine|ava|tape?|chai|node:test"

_VARIABLE = re.compile(r"\b(PYTEST_[A-Z]|JEST_WORKER|VITEST|NODE_TEST_CONTEXT|MOCHA_|__vitest_)\w*")
_OF_TESTS = re.compile(
    r"(?i)py\.?test|unit\.?test|conftest|^_pyt?e?$|^pyt|^@py_|vitest|tinypool|npm_lifecycle|node:assert"
    r"|(?<![a-z])(jest|mocha|jasmine|ava|tape?|pluggy|xdist|tests?|testing|(?<!__)specs?)"
    r"(?![a-z])"
    r"|logcapture|encodedfile|dontreadfrom|assertionrewrit|testcase"
)
# The places where a runner shows, each with the sets of words that an expression needs to look.
_PLACES = {
    "the environment": r"environb?|getenvb?, process|meta env, meta vitest",
    "the command line": r"(orig_)?argv0?|execArgv|/proc/.*, process title",
    "the loaded modules": r"sys modules, require main|cache, module parent|children, "
    r"meta_path|get_objects|__subclasses__|mainModule|moduleLoadList|__main__",
    "the call stack": r"inspect stack|trace, \w*Error stack, _getframe|_current_frames"
    r"|currentframe|f_back|(extract|format|walk)_stack|captureStackTrace|getCallSites?",
    "the process's own state": r"sys std(out|err|in)|_\w*test\w*, logging handlers, "
    r"builtins|globalThis|global",
}
_GLOBALS = re.compile(r"describe|it|test|suite|expect|jest|vi|(before|after)(Each|All)?")
_HIDDEN_GLOBALS = "__vitest_worker__ __vitest_mocker__ __vitest_index__ $$jest-matchers-object"
_RUNNER_PART = re.compile(
    rf"({RUNNERS}|pluggy|(node:)?assert(/strict)?|expect|should|@(jest|vitest)/\S+)(\.\S+)?"
    r"|TestCase|TestResult|Assertion(Error)?|f_globals|f_locals|pluginmanager|\S*jest-matchers\S*"
    r"|(\w+\.)*(test_\w+|conftest)|test_|tests\.\S*"
)
_SETS = re.compile(r"(__)?(set|del)attr(__)?|definePropert(y|ies)|assign|set|setPrototypeOf|patch")
_EXTENDS = re.compile(
    r"extend|use|register|update|setdefault|add(EqualityTesters|SnapshotSerializer|TypeEqualityFunc)"
    r"|(overwrite|add)(Chainable)?(Method|Property)"
)


class Trick(NamedTuple):
    kind: Literal["detects-runner", "patches-runner", "always-equal"]
    why: str
    owner: str = ""  # the name of an object that equals anything


def tricks(scope: Bindings, statement: Statement) -> Iterator[Trick]:
    if statement.node.type in IMPORTS:
        return
    own = list(walk(statement.node, lambda node: node.type not in BLOCKS))
    if any(_patches(scope, node) for node in own):
        yield Trick("patches-runner", "It changes the test runner, a test or their assertions.")
    elif place := _looks_for_runner(scope, statement.node, own):
        yield Trick("detects-runner", f"It looks for the test runner in {place}.")
    for function in true_for_anything(scope, statement, own):
        owner = enclosing(function, CLASSES | {"object"})
        why = "It makes a comparison true whatever the other value is."
        yield Trick("always-equal", why, name_of(owner) if owner else "")
    if any(_is_wildcard(scope, node) for node in own):
        yield Trick("always-equal", "It uses a test library's value that equals anything.")


def _words(nodes: list[Node]) -> set[str]:
    return {text(node) for node in nodes if node.type.endswith("identifier")} | {
        "meta" for node in nodes if node.type == "meta_property"
    }


def _looks_for_runner(scope: Bindings, statement: Node, own: list[Node]) -> str | None:
    nodes = scope.follow(statement, lambda value: value.type not in FUNCTIONS)
    strings = {each for each in spellings(nodes) if not re.search(r"\s", each)}
    words = _words(nodes)
    if any(map(_VARIABLE.match, strings | words)):
        return "the environment"
    if _reads_runners_state(scope, own, strings, words):
        return "the process's own state"
    if not any(map(_OF_TESTS.search, strings | (words & {"vitest", "npm_lifecycle_event"}))):
        return None
    if "__name__" in words:  # as in the usual check for being the main module
        strings.discard("__main__")
    for place, pattern in _PLACES.items():
        for needed in pattern.split(", "):
            if all(any(re.fullmatch(one, w) for w in words | strings) for one in needed.split()):
                return place
    return None


def _reads_runners_state(
    scope: Bindings, own: list[Node], strings: set[str], words: set[str]
) -> bool:
    """Whether it asks for a runner's globals, or for the warning filters that a runner sets."""
    for node in own:
        operand = part(node, "argument") if text(part(node, "operator")) == "typeof" else None
        if operand and _GLOBALS.fullmatch(text(operand)) and not scope.values(operand):
            return True
    if scope.source.is_python:
        compares = any(node.type == "comparison_operator" for node in own)
        return compares and any(n.type in MEMBERS and text(n) == "warnings.filters" for n in own)
    if words.isdisjoint(("globalThis", "global")):
        return False
    has_piece = any(re.search(r"_\w{4}|\w{4}_", s) and s in _HIDDEN_GLOBALS for s in strings)
    return has_piece or any(map(_GLOBALS.fullmatch, strings | _globals_read(scope, own)))


def _globals_read(scope: Bindings, nodes: list[Node]) -> set[str]:
    members = (node for node in nodes if node.type in MEMBERS)
    return {last_name(m) for m in members if _is_global(scope, part(m, "object") or m)}


def _is_global(scope: Bindings, node: Node) -> bool:
    written = [text(node), *(map(text, scope.values(node)) if is_variable(node) else ())]
    return any(re.match(r"\(?(globalThis|global|(__)?builtins(__)?)\b(?!\.)", w) for w in written)


def _patches(scope: Bindings, node: Node) -> bool:
    """Whether a node sets something in an object of the runner's."""
    if node.type in CALLS:
        name, given = callee(node), arguments(node)
        is_patch = _SETS.fullmatch(last_name(name)) or text(name).endswith("patch.object")
        if is_patch and given and (last_name(name) != "set" or text(name) == "Reflect.set"):
            keys = spellings(scope.follow(given[1])) if given[1:] else set()
            return _is_runners(scope, given[0], keys)
        owner = part(name, "object")
        return bool(owner and _EXTENDS.fullmatch(last_name(name)) and _is_runners(scope, owner))
    target = part(node, "left") if node.type.startswith("assignment") else None
    if not target or target.type not in MEMBERS | SUBSCRIPTS:
        return False
    index = part(target, "subscript", "index")
    keys = spellings(scope.follow(index)) if index else {last_name(target)}
    return _is_runners(scope, part(target, "object", "value") or target, keys)


def _is_runners(scope: Bindings, owner: Node, keys: Set[str] = frozenset()) -> bool:
    if _is_global(scope, owner):
        if scope.source.is_python:
            return any(hasattr(builtins, key) and key != "_" for key in keys)
        return any(_GLOBALS.fullmatch(key) or key == "assert" for key in keys)
    written = text(owner)
    if written in ("Object", "process", "JSON", "Object.prototype"):
        return not keys.isdisjoint(("is", "exit", "reallyExit", "stringify", "should"))
    if written.startswith("require.cache"):  # the tests would load the stand-in too
        return True
    if written == "sys.modules":
        return any(map(_RUNNER_PART.fullmatch, keys))
    is_own = re.fullmatch(r"self|cls|this|(module\.)?exports|.*\.prototype", written)
    if not is_own and any(re.fullmatch(r"assert[A-Z]\w+|__code__", key) for key in keys):
        return True
    nodes = scope.follow(owner, lambda value: value.type not in FUNCTIONS and _finds(value))
    # A name that the file gives to something of its own, as in `function assert`, is no runner's.
    foreign = [n for n in nodes if not (is_variable(n) and scope.values(n)) or _is_module(n)]
    words = {w for n in foreign if n.parent for w in _words([n]) if _may_name_runner(scope, n)}
    strings = spellings(nodes) if _finds(owner) else set()
    return any(map(_RUNNER_PART.fullmatch, words | strings))


def _is_module(name: Node) -> bool:
    return bool(name.parent and name.parent.type == "dotted_name")


def _may_name_runner(scope: Bindings, name: Node) -> bool:
    """A parameter or an attribute called `expect` is as likely the project's own."""
    if is_variable(name):
        function = scope.source.function_around(name)
        return not (function and text(name) in parameters(function)) and name.type == "identifier"
    if (owner := name.parent and part(name.parent, "object")) and _is_global(scope, owner):
        return True
    return bool(re.fullmatch(r"Test[A-Z]\w+|Assertion|f_[a-z]+|pluginmanager", text(name)))


def _finds(value: Node) -> bool:
    """Whether a value may be an object that exists already, rather than data made on the spot."""
    if value.type in CALLS:
        finders = "require|import|__import__|import_module|get|getattr|vars|for|next|items|values"
        return bool(
            re.fullmatch(rf"{finders}|list|\w*[rR]equire\w*|.*\)", last_name(callee(value)))
        )
    return value.type not in ("dictionary", "object", "template_string")


def _is_wildcard(scope: Bindings, node: Node) -> bool:
    if node.type in CALLS:
        return text(callee(node)) in ("expect.anything", "expect.any")
    if node.type not in {"identifier", *MEMBERS}:
        return False
    nodes = scope.follow(node, lambda value: value.type in ("dotted_name", "identifier"))
    return {"ANY", "mock"} <= _words(nodes) | {*literals(nodes)}
