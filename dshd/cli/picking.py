"""`dshd apply -p`: asks about each held hunk. Nothing is written until the last answer."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import click

from dshd.cli.terminal import say, say_lines
from dshd.client import Client
from dshd.presentation.files import marked
from dshd.presentation.text import exact, one_line, patch_lines
from dshd.wire.api import Hunk, ReviewedFile
from dshd.wire.errors import Conflict, DshdError, NotFound

_ANSWERS = {
    "y": "take it",
    "n": "leave it held",
    "x": "discard it",
    "s": "split it into smaller hunks",
    "a": "take it and the rest of this file",
    "d": "leave it and the rest of this file",
    "q": "leave all the rest, and land what was taken",
    "?": "show this",
}


@dataclass
class Selection:
    paths: list[str] = field(default_factory=list)  # whole files, from the project's root
    hunks: list[str] = field(default_factory=list)

    def add(self, file: ReviewedFile, hunk: Hunk | None) -> None:
        if hunk and hunk.id:
            self.hunks.append(hunk.id)
        else:
            self.paths += filter(None, [file.renamed_from, file.path])

    def __bool__(self) -> bool:
        return bool(self.paths or self.hunks)


class Picked(NamedTuple):
    taken: Selection
    dropped: Selection


def pick_held(session: str, words: Sequence[str]) -> tuple[str, Picked]:
    """The project's root, and the answers on the held changes at these places, or on all."""
    client, picked = Client(), Picked(Selection(), Selection())
    root, review = client.session(session).project, client.review(session)
    if review.running:
        raise Conflict(f"Session {session} is running.", "Wait for its turn to end.")
    start = Path.cwd() if Path.cwd().is_relative_to(root) else Path(root)
    places = [os.path.normpath(start / word) for word in words] or [root]
    held = (file for file in review.files if file.state == "held")
    files = [file for file in held if any(map(Path(root, file.path).is_relative_to, places))]
    if not files:
        raise NotFound(
            f"Session {session} holds no changes{' there' if words else ''}.",
            "With `dshd run --apply never`, work waits for you to choose from it.",
        )
    for file in files:
        if file.hunks is None:
            file = next(f for f in client.review(session, file.path).files if f.state == file.state)
        say(f"\n{exact(one_line(marked(file.status, file.path, file.renamed_from)))}", "bold")
        if not _pick_in(file, picked):
            break
    return root, picked


def _pick_in(file: ReviewedFile, picked: Picked) -> bool:
    """Ask about one file. False if the user wants to be asked no more."""
    hunks = file.hunks or ()
    waiting: deque[Hunk | None] = deque(hunks if hunks and hunks[0].id else [None])
    while waiting:
        hunk = waiting.popleft()
        for shown in [hunk] if hunk else hunks:
            _show(shown)
        if not hunks:
            say("A binary file." if file.added is None else "None of its lines changes.", "dim")
        answer = _ask(hunk, len(waiting))
        if answer == "s" and hunk:
            waiting.extendleft(reversed(hunk.parts))
        elif answer in "yxa":
            for each in [hunk, *waiting] if answer == "a" else [hunk]:
                if answer == "x":
                    picked.dropped.add(file, each)
                elif file.id:
                    picked.taken.hunks.append(file.id)
                else:
                    picked.taken.add(file, each)
        if answer in "adq":
            return answer != "q"
    return True


def _show(hunk: Hunk) -> None:
    old, new = (sum(line[0] in f" {sign}" for line in hunk.lines) for sign in "-+")
    header = f"@@ -{hunk.old_start - (not old)},{old} +{hunk.new_start - (not new)},{new} @@"
    text = "\n".join([f"{header} {hunk.heading}".rstrip(), *hunk.lines, ""])
    say_lines(patch_lines(text.encode(errors="surrogateescape")))


def _ask(hunk: Hunk | None, more: int) -> str:
    keys = [key for key in _ANSWERS if key != "s" or (hunk and hunk.parts)]
    what = f"this hunk ({more} more in the file)" if more else "this hunk" if hunk else "this file"
    while True:
        try:
            typed = click.prompt(f"Take {what} [{','.join(keys)}]", prompt_suffix="? ")
        except click.Abort:
            say()
            raise DshdError("The questions were cut short, so nothing was written.") from None
        answer = {"yes": "y", "no": "n"}.get(typed := str(typed).strip().lower(), typed)
        if answer in keys and answer != "?":
            return answer
        say_lines((f"  {key}  {_ANSWERS[key]}", "dim") for key in keys)
