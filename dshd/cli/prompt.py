"""Puts open asks to the person at the terminal, one at a time. Another client may answer first."""

import os
import termios
import threading
from functools import partial

from dshd.cli.text import at_terminal, complain, diff_style, say
from dshd.client import Client
from dshd.wire.errors import DshdError
from dshd.wire.events import Event, Payload
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided, Scope

_SCOPES: dict[str, Scope] = {
    "y": "once",
    "yes": "once",
    "s": "session",
    "session": "session",
    "p": "project",
    "project": "project",
}


def show_ask(ask: ApprovalAsked, *, err: bool = False) -> None:
    """All of the subject, never cut: what runs is what was shown."""
    tell = partial(say, err=err)
    tell(f"? {ask.title}  [{ask.id}]", "yellow")
    is_diff = ask.subject.startswith(("diff ", "--- "))
    for line in ask.subject.rstrip("\n").split("\n"):
        tell(f"  │ {line}", diff_style(line) if is_diff else "bold")
    for ruling in ask.rulings:
        tell(f"  {ruling.describe()}", "dim")
    if ask.remembers:
        tell(f"  A yes for the session or project allows: {'; '.join(ask.remembers)}", "dim")


class Prompt:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._open: dict[str, ApprovalAsked] = {}
        self._current: ApprovalAsked | None = None
        self._reader: threading.Thread | None = None

    def see(self, event: Event[Payload]) -> None:
        match event.data:
            case ApprovalAsked() as ask:
                self._open[ask.id] = ask
            case ApprovalDecided(id=closed):
                self._open.pop(closed, None)
            case _:
                return
        first = next(iter(self._open.values()), None)
        if first is not self._current:
            self._current = None
            if first:
                self._put(first)

    def _put(self, ask: ApprovalAsked) -> None:
        show_ask(ask, err=True)
        if at_terminal():
            termios.tcflush(0, termios.TCIFLUSH)  # what was typed before is no answer to this
        self._current = ask
        if at_terminal():
            self._offer(ask)
            if self._reader is None:
                self._reader = threading.Thread(target=self._read_answers, daemon=True)
                self._reader.start()

    def _offer(self, ask: ApprovalAsked) -> None:
        remember = ", for the [s]ession or [p]roject" if ask.remembers else ""
        choices = "Your answer" if ask.kind == "question" else f"[y]es{remember}, or [n]o REASON"
        say(f"  {choices}: ", "yellow", err=True, newline=False)

    def _read_answers(self) -> None:
        # Not sys.stdin, whose lock would be held when the interpreter exits.
        while line := os.read(0, 65536):
            if ask := self._current:
                try:
                    self._answer(ask, line.decode(errors="replace").strip())
                except DshdError as error:
                    complain(str(error))

    def _answer(self, ask: ApprovalAsked, typed: str) -> None:
        word, _, why = typed.partition(" ")
        scope = _SCOPES.get(typed.lower())
        if ask.kind == "question" and typed:
            self._client.answer(ask.id, approve=True, why=typed)
        elif scope == "once" or (scope and ask.remembers):
            self._client.answer(ask.id, approve=True, scope=scope)
        elif word.lower().rstrip(",:.") in ("n", "no"):
            self._client.answer(ask.id, approve=False, why=why.strip() or None)
        else:
            self._offer(ask)
