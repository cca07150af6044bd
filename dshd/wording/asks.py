"""An ask, as it is put to a person."""

from collections.abc import Iterator

from dshd.wire.events.policy import ApprovalAsked
from dshd.wording.text import Line, diff_style, is_diff, visible


def ask_lines(ask: ApprovalAsked) -> Iterator[Line]:
    """All of the subject, never cut: what runs is what was shown."""
    yield f"? {ask.title}  [{ask.id}]", "yellow"
    for line in ask.subject.rstrip("\n").split("\n"):
        yield f"  │ {line}", diff_style(line) if is_diff(ask.subject) else "bold"
    yield from ((f"  {line}", "dim") for line in grounds(ask))


def grounds(ask: ApprovalAsked) -> list[str]:
    """Why a person is asked, and what a lasting yes would allow."""
    lines = [ruling.describe() for ruling in ask.rulings]
    if ask.remembers:
        lines.append(f"A yes for the session or project allows: {'; '.join(ask.remembers)}")
    return [visible(line) for line in lines]
