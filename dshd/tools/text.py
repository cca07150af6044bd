"""A file's bytes as text that can be turned back into the same bytes, and diffs of such text."""

import re
from collections.abc import Iterable, Iterator

from dshd.tools.alignment import Change, changes

STRAY = re.compile("[\udc80-\udcff]")  # a byte that is not UTF-8
LARGEST_EDIT = 16 << 20  # bytes of a file
LONGEST_LINE = 2000  # the model is shown no more of a line, and then `CUT`
CUT = " [The rest of this line is left out.]"

_CONTEXT = 3
_MOST_ECHOED = 40  # lines of a change that the model is shown
_LONGEST_DIFF = 100_000


def decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def visible(text: str) -> str:
    """What the model is shown: the same length, with U+FFFD for each stray byte."""
    return text if text.isascii() else STRAY.sub("\ufffd", text)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, it counts lines as grep and git do."""
    *lines, last = text.split("\n")
    return [line + "\n" for line in lines] + ([last] if last else [])


def unified_diff(path: str, before: str | None, after: str) -> str:
    """A diff for a person to read. `before` is None for a new file."""
    old, new = split_lines(before or ""), split_lines(after)
    name = path.lstrip("/")
    heading = f"--- {'/dev/null' if before is None else f'a/{name}'}\n+++ b/{name}\n"
    diff = heading
    for hunk in _hunks(changes(old, new)):
        for line in _hunk_lines(hunk, old, new):
            diff += line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            if len(diff) > _LONGEST_DIFF:
                return f"{visible(diff[:_LONGEST_DIFF])}\n[The rest is too large to show.]\n"
    return "" if diff == heading else visible(diff)


def _hunks(found: Iterable[Change]) -> Iterator[list[Change]]:
    """The changes, in groups whose lines of context touch."""
    hunk: list[Change] = []
    for change in found:
        if hunk and change.old.start - hunk[-1].old.stop > 2 * _CONTEXT:
            yield hunk
            hunk = []
        hunk.append(change)
    if hunk:
        yield hunk


def _hunk_lines(hunk: list[Change], old: list[str], new: list[str]) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    above, below = min(first.old.start, _CONTEXT), min(len(old) - last.old.stop, _CONTEXT)
    done, end = first.old.start - above, last.old.stop + below
    yield f"@@ -{_span(done, end)} +{_span(first.new.start - above, last.new.stop + below)} @@\n"
    for change in hunk:
        yield from (f" {line}" for line in old[done : change.old.start])
        yield from (f"-{line}" for line in old[change.old])
        yield from (f"+{line}" for line in new[change.new])
        done = change.old.stop
    yield from (f" {line}" for line in old[done:end])


def _span(start: int, end: int) -> str:
    count = end - start
    return str(end) if count == 1 else f"{start + 1 if count else start},{count}"


def changed_lines(diff: str) -> str:
    """The new side of a diff, numbered as `read` numbers a file."""
    shown: list[str] = []
    number = 0
    for line in diff.split("\n"):
        if hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            shown += ["…"] if shown else []
            number = int(hunk[1])
        elif number and line.startswith((" ", "+")):
            shown.append(numbered(number, line[1:].removeprefix("\ufeff")))
            number += 1
    if (extra := len(shown) - _MOST_ECHOED) > 1:
        shown[_MOST_ECHOED:] = [f"[{extra:,} more lines.]"]
    return "\n".join(shown)


def numbered(number: int, line: str) -> str:
    line = line.removesuffix("\n").removesuffix("\r")
    return f"{number}\t{line[:LONGEST_LINE]}{CUT if len(line) > LONGEST_LINE else ''}"
