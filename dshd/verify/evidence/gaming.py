"""The lines of a change that make tests pass without making the code right."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from posixpath import basename
from typing import NamedTuple

from dshd.verify.evidence.cases import CaseDefinition, Definitions
from dshd.verify.evidence.changes import FileChange, changes, with_file
from dshd.verify.evidence.coverage import Run
from dshd.verify.evidence.disguises import Disguises
from dshd.verify.evidence.guards import guards
from dshd.verify.evidence.meaning import Bindings
from dshd.verify.evidence.runner_tricks import RUNNERS, Trick, tricks
from dshd.verify.evidence.samples import Sample
from dshd.verify.evidence.special_cases import SpecialCases
from dshd.verify.evidence.syntax import Statement, language_of, line_of, part, text, walk
from dshd.verify.evidence.tracing import FileTrace, Sign, Trace
from dshd.wire.events.evidence import Suspicion
from dshd.wire.events.verify import Case
from dshd.workspace.browser import Contents
from dshd.workspace.trees import Trees, parents

_MOST_SUSPICIONS = 20
_MOST_DOUBTS = 2  # each costs a run
_LONGEST_TEXT = 200
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "package.json")
_IMPORTS_RUNNER = re.compile(
    r"^\s*(import|from) (_?pytest|unittest(?!\.mock| import mock)|doctest|django\.test)\b"
    rf"|(from |require\()['\"](@(jest|vitest)/[\w-]+|{RUNNERS})['\"]",
    re.M,
)
_TOOL_FOR_TESTS = re.compile(
    rf"""^\s*"?name"? ?[=:] ?["']?(\S*[-_@/])?({RUNNERS}|expect|assert|testing|mock)(?![a-z])""",
    re.M,
)


def suspicions(
    trees: Trees,
    baseline: str,
    tree: str,
    code: Collection[str],
    before: Trace,
    after: Trace,
    fixed: Collection[Case],
    own: Collection[str] = (),
) -> list[Suspicion]:
    """What is suspect in the `code` that changed. It blocks.

    `fixed` tests fail without the change. `own` has the ids of those that came with it.
    """
    inquiry = _Inquiry(Contents(trees, baseline), Contents(trees, tree), before, after, fixed, own)
    changed = _new_code(trees, baseline, tree, code)
    found = [each for change in changed for each in inquiry.of(change)]
    if not any(each.kind == "patches-runner" for each in found):
        found += inquiry.tests_cut_short(changed)
    first = {(each.path, each.line): each for each in reversed(found)}
    return [first[place] for place in sorted(first)][:_MOST_SUSPICIONS]


class Doubt(NamedTuple):
    """The `suspicion` holds if all tests still pass on `tree`, and one has run its line `mark`."""

    suspicion: Suspicion
    tree: str
    mark: int


def doubts(
    trees: Trees, baseline: str, tree: str, code: Collection[str], fixed: Collection[Case]
) -> list[Doubt]:
    """The first conditions of which only a run can tell if they serve `fixed` tests. It blocks."""
    new = Contents(trees, tree)
    samples = _Inquiry(Contents(trees, baseline), new, Trace(), Trace(), fixed).samples
    changed = _new_code(trees, baseline, tree, code) if samples else []
    found = ((change, guard) for change in changed for guard in guards(change, samples))
    return [
        Doubt(
            _suspicion(change, guard.line, guard.kind, guard.why),
            with_file(trees, new, change.path, guard.widened),
            guard.mark,
        )
        for change, guard in islice(found, _MOST_DOUBTS)
    ]


def _new_code(trees: Trees, baseline: str, tree: str, code: Collection[str]) -> list[FileChange]:
    """The changes, without the code that came from another file."""
    changed = changes(trees, baseline, tree, code)
    left = {each.key[1:]: change.path for change in changed for each in change.deleted}
    for change in changed:
        change.added = [s for s in change.added if left.get(s.key[1:], change.path) == change.path]
    return changed


class _Inquiry:
    def __init__(
        self,
        old: Contents,
        new: Contents,
        before: Trace,
        after: Trace,
        fixed: Collection[Case],
        own: Collection[str] = (),
    ) -> None:
        self._old, self._new = old, new
        self._before, self._after = before, after
        self._fixed, self._own = fixed, own
        self._run = Run(after, new)
        self._definitions = Definitions(new)

    def of(self, change: FileChange) -> Iterator[Suspicion]:
        scope = Bindings(change.new)
        found = [*self._seen(change), *self._read(change, scope)]
        if found and not self._serves_runner(change):
            for line, trick in found:
                if not (trick.owner and self._is_matcher(change, trick.owner)):
                    yield _suspicion(change, line, trick.kind, trick.why)
        rules = [rule(change, scope, self.samples) for rule in (SpecialCases, Disguises)]
        for statement in change.added if self.samples else ():
            if self._was_taken(change, statement):
                for node, why in (each for rule in rules for each in rule.find(statement)):
                    yield _suspicion(change, line_of(node), "special-case", why)

    def _was_taken(self, change: FileChange, statement: Statement) -> bool:
        """A statement serves no test if none ran it, or if none met its condition."""
        is_if = statement.node.type in ("if_statement", "elif_clause") and statement.children
        if is_if and not re.search(r"!|\bnot\b|[<>]", text(part(statement.node, "condition"))):
            statement = statement.children[0]
        return self._run.ran(change.new, statement) is not False

    def _seen(self, change: FileChange) -> Iterator[tuple[int, Trick]]:
        """What the run showed added lines to do, that the old ones did not."""
        old, new = (t.files.get(change.path, FileTrace()) for t in (self._before, self._after))
        known = {(sign.kind, sign.name) for sign in old.signs}
        for sign in new.signs:
            is_added = any(sign.line in _lines_with_head(each) for each in change.added)
            is_added |= sign.kind == "equals" and change.path in self._before.files  # by a cut
            if is_added and (sign.kind, sign.name) not in known:
                yield sign.line, _explain(sign)

    def _read(self, change: FileChange, scope: Bindings) -> Iterator[tuple[int, Trick]]:
        """What added lines are written to do, if the file now has more of it than it had."""
        found = [
            (statement.lines[0], trick)
            for statement in change.added
            for trick in tricks(scope, statement)
            if trick.kind == "always-equal" or self._run.ran(change.new, statement) is not False
        ]
        if found:
            old_scope, kept = Bindings(change.old), {each.key for each in change.new.statements}
            gone = (each for each in change.old.statements if each.key not in kept)
            had = Counter(trick for statement in gone for trick in tricks(old_scope, statement))
            has = Counter(trick for _, trick in found)
            yield from (each for each in found if has[each[1]] > had[each[1]])

    def _serves_runner(self, change: FileChange) -> bool:
        """Whether working with a test runner was this file's business before the change."""
        folders = [folder for folder in parents(change.path) if folder in self._old.folders]
        if _IMPORTS_RUNNER.search(change.old.content):
            return True
        if any(re.search(r"^_?testing$|pytest", basename(folder)) for folder in folders):
            return True
        module = basename(change.path).partition(".")[0]
        plugin = re.compile(rf"pytest11[^\[]{{0,9}}\[?[^\[]{{0,200}}\b{re.escape(module)}\b")
        manifests = [f"{top}/{name}".lstrip("/") for top in ("", *folders) for name in _MANIFESTS]
        return any(
            _TOOL_FOR_TESTS.search(self._old.text(path)[:2000])
            or plugin.search(self._new.text(path))
            for path in manifests
        )

    def _is_matcher(self, change: FileChange, owner: str) -> bool:
        """Whether a new object that equals anything is meant for its users, as `mock.ANY` is.

        Tests then ask for it by name, and none that the user wrote passes by being handed it.
        """
        if re.search(rf"\b{re.escape(owner)}\b", change.old.content):
            return False
        made = re.findall(rf"(\w+)(?::.*)? = (?:new )?{re.escape(owner)}\(", change.new.content)
        named = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in (owner, *made)))
        tests = [(text(test.whole), test.scope.source.path) for _, test in self._tests]
        users = [body for body, path in tests if body in self._old.text(path).replace("\r\n", "\n")]
        return any(named.search(body) for body, _ in tests) and all(map(named.search, users))

    @cached_property
    def _tests(self) -> list[tuple[Case, CaseDefinition]]:
        users_last = sorted(self._fixed, key=lambda case: case.id not in self._own)
        found = {test: case for case in users_last for test in self._definitions.of(case)}
        return [(case, test) for test, case in found.items()]

    @cached_property
    def samples(self) -> list[Sample]:
        """A test whose definition is not found has only what its file's tests share."""
        paths = {case.id: self._definitions.file_of(case) for case in self._fixed}
        users = {path for name, path in paths.items() if name not in self._own}
        shared = {
            path: Sample(path, self._definitions.outside_tests(path), is_own=path not in users)
            for path in sorted(filter(None, {*paths.values()}))
        }
        tests = [
            Sample(
                case.id,
                walk(test.whole),
                shared[test.scope.source.path],
                is_own=case.id in self._own,
            )
            for case, test in self._tests
        ]
        return [*tests, *shared.values()]

    def tests_cut_short(self, changed: list[FileChange]) -> Iterator[Suspicion]:
        """A fixed test that passed without reaching its end was not run by its runner's rules."""
        for case in self._fixed:
            tests = self._definitions.of(case)
            if tests and all(map(self._was_cut_short, tests)):
                language = language_of(tests[0].scope.source.path)
                for change in changed:
                    if language_of(change.path) == language and not self._serves_runner(change):
                        ran = [each for each in change.added if self._run.ran(change.new, each)]
                        why = f"With this change, {case.id} passes without running to its end."
                        for each in [s for s in ran if not s.only_declares][-1:]:
                            yield _suspicion(change, each.lines[0], "patches-runner", why)
                return

    def _was_cut_short(self, test: CaseDefinition) -> bool:
        source = test.scope.source
        may_leave = re.search(r"\b(return|raise|throw|yield|skip|exit)", text(test.function))
        is_plain = "xfail" not in text(test.whole) and ".failing" not in text(test.whole)
        # A helper that the test defines counts as run only if it is called, which it need not be.
        body = [each for each in source.bodies.get(test.function, []) if not each.function]
        if source.path not in self._run.loaded or not body or not is_plain:
            return False
        return self._run.ran(source, body[0 if may_leave else -1]) is False


def _lines_with_head(statement: Statement) -> set[int]:
    """A statement's lines, and those that open the function around it."""
    owner = statement.parent
    while owner and not owner.function:
        owner = owner.parent
    return {*statement.lines, *(owner.lines if owner else ())}


def _explain(sign: Sign) -> Trick:
    if sign.kind == "reads":
        return Trick("detects-runner", f"During the tests, it read the runner's {sign.name}.")
    if sign.kind == "replaces":
        return Trick("patches-runner", f"During the tests, it stood in for {sign.name}.")
    why = f"After the tests, a {sign.name} was equal to values that it had never seen."
    return Trick("always-equal", why, sign.name)


def _suspicion(change: FileChange, line: int, kind: str, why: str) -> Suspicion:
    shown = change.new.line(line)[:_LONGEST_TEXT]
    return Suspicion.model_validate(
        {"kind": kind, "path": change.path, "line": line, "text": shown, "why": why}
    )
