"""What policy answers, and what of a person's yes can be remembered."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dshd.policy.patterns import PATTERNS, BadPattern, Pattern, Subject
from dshd.wire.events.policy import Kind, Ruling, Verdict


@dataclass(frozen=True, slots=True)
class Grant:
    """A remembered yes. `pattern` is written as a rule of that kind is."""

    kind: Kind
    pattern: str

    def covers(self, kind: Kind, subject: Subject) -> bool:
        pattern = _compiled(self) if kind == self.kind else None
        return pattern is not None and bool(pattern.match(subject, wide=False))


@lru_cache(maxsize=4096)
def _compiled(grant: Grant) -> Pattern[Any] | None:
    try:
        return PATTERNS[grant.kind](grant.pattern) if grant.pattern.strip("/") else None
    except BadPattern:
        return None  # a damaged grant gives nothing


@dataclass(frozen=True, slots=True)
class Decision:
    """The strictest verdict of a call's effects, and the ruling on each."""

    verdict: Verdict
    rulings: tuple[Ruling, ...]
    covering: tuple[Grant | None, ...] = ()  # for each ask, if it can be remembered


def narrowest_grants(decision: Decision) -> tuple[Grant, ...]:
    """The narrowest rules that cover all that was asked.

    There are none if any part is a bare interpreter or shell, or was not understood.
    """
    if decision.verdict != "ask" or None in decision.covering:
        return ()
    return tuple(dict.fromkeys(grant for grant in decision.covering if grant))
