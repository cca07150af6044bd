"""A request for approval, as every client shows it. What runs is exactly what was shown."""

import unicodedata
from collections.abc import Iterator

from dshd.presentation.text import Line, diff_lines, exact, is_diff, is_hidden, one_line
from dshd.wire.events.policy import ApprovalAsked

_NAMED_CHARACTERS = 8


def ask_lines(ask: ApprovalAsked) -> Iterator[Line]:
    """The whole request for a terminal. Its subject is never cut."""
    yield f"? {ask_title(ask)}  [{ask.id}]", "yellow"
    for line, style in diff_lines(ask_subject(ask).split("\n")):
        yield f"  │ {line}", style if is_diff(ask.subject) else "bold"
    yield from ((f"  {line}", "dim") for line in grounds(ask))


def ask_title(ask: ApprovalAsked) -> str:
    return exact(one_line(ask.title))


def ask_subject(ask: ApprovalAsked) -> str:
    return exact(ask.subject.rstrip("\n"))


def grounds(ask: ApprovalAsked) -> list[str]:
    """Why a person is asked, and what a lasting yes would allow."""
    lines = [ruling.describe() for ruling in ask.rulings]
    if ask.remembers:
        lines.append(f"A yes for the session or project allows: {'; '.join(ask.remembers)}")
    # Without this line, an escape could not be told from the same letters typed out.
    if hidden := sorted(filter(is_hidden, set(ask.subject))):
        names = [f"{c} {unicodedata.name(c, '').lower()}".rstrip(" ") for c in hidden]
        more = ", …" if len(names) > _NAMED_CHARACTERS else ""
        lines.append(f"Hidden characters, spelt out: {', '.join(names[:_NAMED_CHARACTERS])}{more}")
    return [exact(one_line(line)) for line in lines]
