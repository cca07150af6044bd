"""The `*** Begin Patch` format, which OpenAI's models write, and finding its hunks in a text."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from dshd.tools.replace import nearest_text, replace_lines
from dshd.tools.text import split_lines, visible
from dshd.wire.errors import DshdError

_ENVELOPE = re.compile(r"(?:<<.*\n)?\*\*\* Begin Patch *\n((?s:.*)\n)\*\*\* End Patch(?:\s+\w+)?")
_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: (.*\S)\s*")
_ANCHOR = re.compile(r"@@(?: -\d+(?:,\d+)? \+\d+(?:,\d+)? @@.*)?(.*)")  # line numbers mean nothing
_MOVE = "*** Move to: "
_FORMAT = (
    "Between `*** Begin Patch` and `*** End Patch`, give `*** Add File: PATH` and lines that start "
    "with +, `*** Delete File: PATH`, or `*** Update File: PATH` and hunks: `@@`, then lines that "
    "start with a space, - or +."
)
# Ways to compare lines, tried in this order.
_LIKENESSES: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)  # lines that come before it, in order
    lines: list[str] = field(default_factory=list)  # each starts with a space, - or +
    at_end: bool = False


@dataclass
class FilePatch:
    action: str  # Add, Update or Delete
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = field(default_factory=lambda: [Hunk()])

    @property
    def added_text(self) -> str:
        return "".join(f"{line[1:]}\n" for line in self.hunks[0].lines)

    def take(self, line: str) -> bool:
        """Add the patch's next line. False if it does not belong here."""
        hunk = self.hunks[-1]
        if self.action != "Update":
            if fits := self.action == "Add" and line[:1] in ("+", ""):
                hunk.lines.append(line)
            return fits or not line
        if anchor := _ANCHOR.fullmatch(line):
            if hunk.lines:
                self.hunks.append(Hunk())
            self.hunks[-1].anchors += filter(None, [anchor[1].removesuffix("@@").strip()])
        elif line.startswith(_MOVE) and not self.move_to:
            self.move_to = line.removeprefix(_MOVE).strip()
        elif line.strip() == "*** End of File":
            hunk.at_end = True
        elif line[:1] in ("", " ", "-", "+"):
            hunk.lines.append(line)
        else:
            return False
        return True


def parse_patch(patch: str) -> list[FilePatch]:
    if not (envelope := _ENVELOPE.fullmatch(patch.replace("\r\n", "\n").strip())):
        raise DshdError("This is not a whole patch.", _FORMAT)
    files: list[FilePatch] = []
    for number, line in enumerate(envelope[1].split("\n")[:-1], 2):
        if header := _FILE.fullmatch(line):
            files.append(FilePatch(header[1], header[2].strip()))
        elif not (files[-1].take(line) if files else not line):
            raise DshdError(f"Line {number} of the patch is out of place: {line[:200]}", _FORMAT)
    for hunk in (hunk for file in files for hunk in file.hunks):
        while hunk.lines[-1:] == [""]:  # a gap before the next heading
            hunk.lines.pop()
        hunk.lines = [line or " " for line in hunk.lines]
    if not files:
        raise DshdError("The patch names no file.", _FORMAT)
    return files


def patched_names(patch: str) -> list[str]:
    """The files that a patch names, or none if it cannot be read."""
    try:
        return [name for part in parse_patch(patch) for name in (part.path, part.move_to) if name]
    except DshdError:
        return []


def apply_hunks(text: str, hunks: list[Hunk]) -> str:
    """Each hunk goes at its first match after the one before. Context lines keep their bytes."""
    index = _Index(text)
    changes: list[tuple[int, int, str]] = []
    at = 0
    for hunk in (hunk for hunk in hunks if hunk.lines):
        at = _place(index, hunk, at)
        for is_context, group in groupby(hunk.lines, lambda line: line[0] == " "):
            run = list(group)
            start, at = at, at + sum(line[0] != "+" for line in run)
            if not is_context:
                changes.append((start, at, "".join(f"{n[1:]}\n" for n in run if n[0] == "+")))
    return replace_lines(text, changes)


class _Index:
    """Finds lines in a text, so that no hunk has to search all of it."""

    def __init__(self, text: str) -> None:
        shown = split_lines(visible(text.removeprefix("\ufeff")))
        self.lines = [line.removesuffix("\n").removesuffix("\r") for line in shown]
        self._places: dict[str, list[int]] = defaultdict(list)  # by the stripped line
        for number, line in enumerate(self.lines):
            self._places[line.strip()].append(number)
        self._beginnings: dict[str, list[int]] = {}

    def find(self, wanted: list[str], start: int) -> int | None:
        """Where these lines first occur from `start` on, under the strictest likeness that fits."""
        choices = [self._places.get(line.strip(), []) for line in wanted]
        rarest = min(range(len(wanted)), key=lambda n: len(choices[n]))
        places = choices[rarest]
        end = bisect_left(places, len(self.lines) - len(wanted) + rarest + 1)
        for like in _LIKENESSES:
            sought = [*map(like, wanted)]
            for number in range(bisect_left(places, start + rarest), end):
                at = places[number] - rarest
                if all(like(self.lines[at + n]) == line for n, line in enumerate(sought)):
                    return at
        return None

    def anchor(self, text: str, start: int) -> int | None:
        """The first line from `start` on that is this text, or else that begins with it."""
        exact = _first_from(self._places.get(text, []), start)
        return _first_from(self._beginning_with(text), start) if exact is None else exact

    def has_anchor_before(self, text: str, end: int) -> bool:
        return any(number < end for number in self._beginning_with(text)[:1])

    def _beginning_with(self, text: str) -> list[int]:
        if text not in self._beginnings:
            first, end = (bisect_left(self._sorted, each) for each in (text, f"{text}\U0010ffff"))
            places = (number for line in self._sorted[first:end] for number in self._places[line])
            self._beginnings[text] = sorted(places)
        return self._beginnings[text]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._places)


def _first_from(places: list[int], start: int) -> int | None:
    number = bisect_left(places, start)
    return places[number] if number < len(places) else None


def _place(index: _Index, hunk: Hunk, start: int) -> int:
    """The number of the hunk's first line, from 0."""
    old = [line[1:] for line in hunk.lines if line[0] != "+"]
    after = start
    for anchor in hunk.anchors:
        if (found := index.anchor(anchor, after)) is not None:
            after = found + 1
        elif not index.has_anchor_before(anchor, start):  # an earlier hunk may be under it too
            raise DshdError(f"`{anchor}`, which follows @@, is no line of the file.")
    if not old:
        return after if hunk.anchors and not hunk.at_end else len(index.lines)
    if hunk.anchors and old[0].strip() == hunk.anchors[-1]:  # the anchor is repeated as context
        after = max(after - 1, start)
    if hunk.at_end:
        after = max(after, len(index.lines) - len(old))
    if (found := index.find(old, after)) is not None:
        return found
    where = f" after line {after}" if after else ""
    raise DshdError(
        f"The hunk that starts with `{old[0][:200]}` does not occur{where}.",
        nearest_text("\n".join(index.lines), "\n".join(old)),
    )
