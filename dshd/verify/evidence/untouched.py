"""Code that a fix left as it was, though it may have the same fault."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from dshd.policy.actions import WORKSPACE
from dshd.verify.evidence.changes import FileChange
from dshd.verify.evidence.meaning import NAMES, is_variable
from dshd.verify.evidence.syntax import RAISES, Statement, line_of, name_of, text, walk
from dshd.wire.events.evidence import Untouched
from dshd.wire.events.verify import Case

_MOST_NAMED = 20
_LEAST_TOKENS = 6  # shorter statements are alike by chance
_MOST_TWINS = 3  # more are an idiom
_INNERMOST_FRAME = re.compile(
    r"\A(?!Assertion)\w*Error\b.*\n\s+at (?:.* \()?(\S+?):(\d+):\d+"  # JavaScript's is the first
    r"|^(\S+\.py):(\d+): (?!Assertion)\w*Error\s*\Z",  # and pytest's the last
    re.M,
)


def untouched(changed: Iterable[FileChange], failures: Sequence[Case]) -> list[Untouched]:
    """`failures` are the tests that the change fixed, as they were without it."""
    found = (each for c in changed for each in (*_twins(c), *_crash_sites(c, failures)))
    return list(islice({(each.path, each.line): each for each in found}.values(), _MOST_NAMED))


def _twins(change: FileChange) -> Iterator[Untouched]:
    """Copies of a statement that was mended in one place."""
    added, kept = set(change.added), defaultdict(list)
    for statement in change.new.statements:
        if statement not in added and len(statement.tokens) >= _LEAST_TOKENS:
            kept[statement.key[1:]].append(statement)
    for was, now in change.rewritten:
        twins = kept[was.key[1:]] if was.key[1:] != now.key[1:] else []
        for twin in twins if len(twins) <= _MOST_TWINS else ():
            why = f"it has the code that was replaced at line {now.lines[0]}"
            yield Untouched(path=change.path, line=twin.lines[0], why=why)


def _crash_sites(change: FileChange, failures: Sequence[Case]) -> Iterator[Untouched]:
    """A crash that one caller now steers clear of still waits for the others."""
    edited = {name_of(each.within) for each in (*change.added, *change.deleted) if each.within}
    crashes = {site: case for case in failures if (site := _crashed_at(change, case))}
    for site, case in crashes.items():
        name = name_of(site.within) if site.within else ""
        if name and name not in edited and _has_other_users(change, name, edited):
            why = f"{case.id} crashed here, and other code still uses `{name}`"
            for each in change.new.statements:
                if each.key == site.key and each.within and name_of(each.within) == name:
                    yield Untouched(path=change.path, line=line_of(each.node), why=why)


def _crashed_at(change: FileChange, case: Case) -> Statement | None:
    """The old statement at which a test died, unless that was raising an error on purpose."""
    if not (frame := _INNERMOST_FRAME.search(case.message or "")):
        return None
    path, line = filter(None, frame.groups())
    if not f"/{change.path}".endswith(f"/{path.rpartition(f'{WORKSPACE}/')[2]}"):
        return None
    sites = [each for each in change.old.statements if int(line) in each.lines]
    return sites[-1] if sites and sites[-1].node.type not in RAISES else None


def _has_other_users(change: FileChange, name: str, edited: set[str]) -> bool:
    source = change.new
    uses = (n for n in walk(source.root) if n.type in NAMES and text(n) == name and is_variable(n))
    return any(
        not (user := source.function_around(use)) or name_of(user) not in {name, *edited}
        for use in uses
    )
