"""What policy answers, and what of a person's yes can be remembered."""

from dataclasses import dataclass

from dshd.wire.events.policy import Kind, Ruling, Verdict


@dataclass(frozen=True, slots=True)
class Grant:
    """A remembered yes. `pattern` is written as a rule of that kind is."""

    kind: Kind
    pattern: str


@dataclass(frozen=True, slots=True)
class Decision:
    """The strictest verdict of a call's effects, and the ruling on each."""

    verdict: Verdict
    rulings: tuple[Ruling, ...]
    covering: tuple[Grant, ...] = ()  # see narrowest_grants


def narrowest_grants(decision: Decision) -> tuple[Grant, ...]:
    """The narrowest rules that cover all that was asked.

    There are none if any part is a bare interpreter or shell, or was not understood.
    """
    return decision.covering
