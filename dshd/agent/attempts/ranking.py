"""Which attempt is best. The first measure on which two differ decides between them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from dshd.wire.events.attempts import Place, Standing
from dshd.wire.events.verify import Verdict

# Best first. None is work that changed nothing: its tests may well pass, but it has done no task.
_VERDICTS: tuple[Verdict | None, ...] = (
    *("verified", "exit-ok", "uncovered", "no-regressions", "tests-changed", "stale", "untested"),
    *(None, "inconclusive", "failed", "suspect"),
)


class _Measure(NamedTuple):
    of: Callable[[Standing], int]  # less is better
    shortfall: Callable[[Standing], str]


def _verdict(attempt: Standing) -> Verdict | None:
    return attempt.verdict if attempt.files or attempt.verdict == "failed" else None


def _nothing_done(attempt: Standing) -> str:
    return "None of its change could land." if attempt.needs_approval else "It changed nothing."


_MEASURES = (
    _Measure(lambda a: a.reason != "completed", lambda a: "It did not finish."),
    _Measure(
        lambda a: _VERDICTS.index(_verdict(a)),
        lambda a: "Its verdict is worse than the one above." if _verdict(a) else _nothing_done(a),
    ),
    _Measure(lambda a: a.needs_approval, lambda a: "A write rule objects to its change."),
    _Measure(lambda a: -a.fixed, lambda a: "It fixes fewer of your tests."),
    _Measure(lambda a: not a.proven, lambda a: "No test fails without its change."),
    _Measure(lambda a: a.empty_tests, lambda a: "More of its new tests assert nothing."),
    _Measure(lambda a: a.lines_not_run, lambda a: "More of its lines are run by no test."),
    _Measure(lambda a: not a.files, _nothing_done),
    _Measure(lambda a: a.added + a.removed, lambda a: "Its change is larger."),
    _Measure(lambda a: a.number, lambda a: "It is as good, and has a later number."),
)


def rank(attempts: Sequence[Standing]) -> tuple[Place, ...]:
    """The attempts, best first."""
    ordered = sorted(attempts, key=lambda attempt: [measure.of(attempt) for measure in _MEASURES])
    places = [Place(**dict(ordered[0]))]
    for better, worse in pairwise(ordered):
        deciding = next(each for each in _MEASURES if each.of(better) != each.of(worse))
        places.append(Place(**dict(worse), why=deciding.shortfall(worse)))
    return tuple(places)


def is_verified(attempt: Standing) -> bool:
    """Whether it is good enough to make the others needless."""
    is_whole = attempt.reason == "completed" and not attempt.needs_approval
    return is_whole and _verdict(attempt) == "verified"
