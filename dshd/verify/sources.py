"""Finds tests in their files, to tell which were renamed, moved or edited. It blocks."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import product

from dshd.verify.comparison import Renames, function_of
from dshd.verify.layout import as_reported, is_named_as_test
from dshd.wire.events.verify import Case, SuiteRun
from dshd.workspace.browser import Contents

Body = tuple[str, ...]

_ALIKE_LINES, _ALIKE_WORDS, _ALIKE_NAMES = 0.6, 0.7, 0.7
_NAMING = re.compile(
    r"\b(?:def|func|function|fn|void|fun) +(?P<function>\w+)|\(([\"'`])(?P<title>.+?)\2\s*,"
)
_PREFIX = re.compile("(?i)^test")
_WORD = re.compile(r"\w+|[^\s\w,()]")
_MOST_PAIRS = 50_000  # past this, only tests with the same name or the same body are matched


class Sources:
    """The text of the tests in some files of a tree."""

    def __init__(self, contents: Contents, paths: Iterable[str]) -> None:
        self._contents = contents
        self._paths = {ending: path for path in paths for ending in as_reported(path)}
        self._blocks: dict[str, dict[str, Body]] = {}

    def body(self, case: Case) -> Body:
        """The indented lines under the one that names the test, or nothing if it is not found."""
        path = self._paths.get(case.file or case.id.partition("::")[0])
        if path is None or case.whole:
            return ()
        if path not in self._blocks:
            self._blocks[path] = _named_blocks(self._contents.text(path))
        return self._blocks[path].get(_short_name(case), ())


def _named_blocks(text: str) -> dict[str, Body]:
    """For each function or quoted title, the lines under it. Those of namesakes are joined."""
    lines = [(len(line) - len(line.lstrip()), line.strip()) for line in text.splitlines()]
    lines = [line for line in lines if line[1]]
    blocks: defaultdict[str, Body] = defaultdict(tuple)
    for start, (depth, line) in enumerate(lines, 1):
        if named := _NAMING.search(line):
            end = start
            # A bracket at the same depth closes a long signature.
            while end < len(lines) and lines[end][0] + lines[end][1].startswith(")") > depth:
                end += 1
            blocks[named["function"] or named["title"]] += tuple(t for _, t in lines[start:end])
    return blocks


def find_renames(before: SuiteRun, after: SuiteRun, old: Sources, new: Sources) -> Renames:
    """Match the test functions that are gone with new ones, the most alike first."""
    gone, came = _only_in(before, after), _only_in(after, before)
    if not (gone and came):
        return {}
    was = {name: (_short_name(case), old.body(case)) for name, case in gone.items()}
    now = {name: (_short_name(case), new.body(case)) for name, case in came.items()}
    renames: dict[str, str] = {}
    for same in (slice(0, 2), slice(0, 1), slice(1, 2)):
        waiting = defaultdict(list)
        for name in reversed(was):
            waiting[was[name][same]].append(name)
        for name in list(now):
            if all(key := now[name][same]) and waiting[key]:
                renames[name] = waiting[key].pop()
                del now[name], was[renames[name]]
    pairs = product(now, was) if len(now) * len(was) <= _MOST_PAIRS else ()
    scored = [(_likeness(now[name], was[other]), name, other) for name, other in pairs]
    for likeness, name, other in sorted(scored, reverse=True):
        if likeness and name not in renames and other in was:
            renames[name] = other
            del was[other]
    return renames


def edited_tests(cases: Iterable[Case], old: Sources, new: Sources) -> list[str]:
    return [case.id for case in cases if old.body(case) != new.body(case)]


def only_gained_tests(path: str, old: str, new: str) -> bool:
    """Whether a test file has all its words still, and each function and test is as it was."""
    words = iter(_WORD.findall(new))  # each search goes on from the last
    if not (is_named_as_test(path) and all(word in words for word in _WORD.findall(old))):
        return False
    now = _named_blocks(new)
    pairs = ((body, now.get(name, ())) for name, body in _named_blocks(old).items())
    return all(was == body or _names_in(was) < _names_in(body) for was, body in pairs)


def _names_in(group: Body) -> int:
    return sum(bool(_NAMING.search(line)) for line in group)


def _only_in(run: SuiteRun, other: SuiteRun) -> dict[str, Case]:
    shared = set(map(function_of, other.cases))
    return {name: case for case in run.cases if (name := function_of(case)) not in shared}


def _short_name(case: Case) -> str:
    """A test's own name, without its file, class or group."""
    if case.whole:
        return posixpath.basename(case.id)
    return re.split("::| > | \u203a ", function_of(case))[-1]


def _likeness(one: tuple[str, Body], other: tuple[str, Body]) -> float:
    """How alike two tests are by name and body, or 0 if they cannot be the same test."""
    names = _ratio(_PREFIX.sub("", one[0]), _PREFIX.sub("", other[0]))
    if not (one[1] and other[1]):
        return names if names >= _ALIKE_NAMES else 0
    lines = _ratio(one[1], other[1])
    if lines < _ALIKE_LINES:  # a function that was renamed may be on every line
        words = (re.findall(r"\w+", " ".join(body)) for _, body in (one, other))
        if names < _ALIKE_NAMES or _ratio(*words) < _ALIKE_WORDS:
            return 0
    return names + lines


def _ratio(one: Sequence[str], other: Sequence[str]) -> float:
    return SequenceMatcher(None, one, other).ratio()
