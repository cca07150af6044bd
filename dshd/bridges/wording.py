"""The command line's words for what happens, so that every way in says the same."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dshd.wire.events import Payload
from dshd.wire.events.policy import ApprovalAsked, Scope

SCOPES: dict[Scope, str] = {
    "once": "Allow once",
    "session": "Allow for this session",
    "project": "Allow for this project",
}


@dataclass(frozen=True)
class Wording:
    lines: Callable[[Payload, str], Iterable[tuple[str, object]]]  # of an event in a session
    call_title: Callable[[str, str], str]  # from a tool's name and arguments
    visible: Callable[[str], str]  # spells out the characters that hide or reorder text

    def happening(self, data: Payload, session: str) -> str:
        """Empty for an event that needs no telling."""
        return self.visible("\n".join(text for text, _ in self.lines(data, session)))

    def grounds(self, ask: ApprovalAsked) -> str:
        """Why a person is asked, and what a lasting yes would allow."""
        lines = [ruling.describe() for ruling in ask.rulings]
        if ask.remembers:
            lines.append(f"A yes for the session or project allows: {'; '.join(ask.remembers)}")
        return self.visible("\n".join(lines))


def valid(text: str) -> str:
    """Without the lone surrogates of odd file names, which neither SDK can send."""
    return text.encode(errors="replace").decode()
