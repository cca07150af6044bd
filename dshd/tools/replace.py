"""Replaces text in a file, and leaves every other byte as it was.

The model sees a file with LF line ends and U+FFFD for bytes that are not UTF-8. Matches are found
in that view, and each replacement is then given the line ends and the bytes of what it replaces.
"""

import difflib
import heapq
import re
from bisect import bisect_left

from dshd.tools.text import STRAY, split_lines, visible
from dshd.wire.errors import DshdError

_MOST_ALIGNED = 2000  # lines
_NOT_UTF8 = "Keep to ASCII in `new`, or change the file with a command that knows its encoding."


def replace(text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, int]:
    """The new text, and how many places were changed."""
    if STRAY.search(text) and any(not c.isascii() for c in set(new) - set(visible(text))):
        raise DshdError("The file is not UTF-8, so `new` would mix two encodings.", _NOT_UTF8)
    view = visible(text)
    literal = "\r" in old and old in view  # the edit is about the line ends themselves
    if "\r" in old and not literal:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    # Where in the view a carriage return has been taken out.
    dropped = [] if literal else [m.start() - n for n, m in enumerate(re.finditer("\r\n", view))]
    if dropped:
        view = view.replace("\r\n", "\n")

    starts = _find(view, old, everywhere)
    pieces, done = [], 0
    line_end = -1
    for found in starts:
        start, end = (at + bisect_left(dropped, at) for at in (found, found + len(old)))
        if line_end < start:
            line_end = next(at for at in (text.find("\n", start), len(text)) if at >= 0)
            nearest = line_end if line_end < len(text) else max(text.rfind("\n"), 0)
            newline = "\r\n" if dropped and text[nearest - 1 : nearest + 1] == "\r\n" else "\n"
        pieces += [text[done:start], _fit(text[start:end], old, new, newline)]
        done = end
    return "".join([*pieces, text[done:]]), len(starts)


def _find(view: str, old: str, everywhere: bool) -> list[int]:
    starts: list[int] = []
    step = len(old) if everywhere else 1  # overlapping matches are ambiguous too
    at = view.find(old)
    while at >= 0 and (everywhere or len(starts) <= 10):
        starts.append(at)
        at = view.find(old, at + step)
    if not starts:
        raise DshdError("`old` does not occur in the file.", _nearest(view, old))
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(view.count("\n", 0, at) + 1) for at in starts[:10])
        raise DshdError(
            f"`old` occurs more than once, at lines {lines}{' and more' if starts[10:] else ''}.",
            "Add neighbouring lines to make it unique, or set `all`.",
        )
    return starts


def _fit(matched: str, old: str, new: str, newline: str) -> str:
    """`new`, in which each line that `old` has too is the file's own."""
    if matched == old:
        return _adapt(new, matched, newline)
    originals, before, after = split_lines(matched), split_lines(old), split_lines(new)
    if len(before) > _MOST_ALIGNED:
        return _adapt(new, matched, newline)
    return "".join(
        "".join(originals[i:j])
        if change == "equal"
        else _adapt("".join(after[k:m]), "".join(originals[i:j]), _newline(originals[i:j], newline))
        for change, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes()
    )


def _newline(lines: list[str], otherwise: str) -> str:
    if not lines or not lines[0].endswith("\n"):
        return otherwise
    return "\r\n" if lines[0].endswith("\r\n") else "\n"


def _adapt(new: str, replaced: str, newline: str) -> str:
    new = re.sub("(?<!\r)\n", newline, new)
    if "\ufffd" in new and STRAY.search(replaced):
        originals = re.findall("[\ufffd\udc80-\udcff]", replaced)
        if len(originals) != new.count("\ufffd"):
            raise DshdError("It is unclear which bytes each \ufffd in `new` stands for.", _NOT_UTF8)
        remaining = iter(originals)
        new = re.sub("\ufffd", lambda _: next(remaining), new)
    return new


def _nearest(view: str, old: str) -> str:
    """Show the lines that share the most with `old`, placed by its longest line."""
    lines, wanted = view.split("\n"), old.strip("\n").split("\n")
    anchor = max(range(len(wanted)), key=lambda n: len(wanted[n].strip()))
    target = wanted[anchor].strip()[:200]
    pairs = {target[n : n + 2] for n in range(len(target) - 1)}
    likely = heapq.nlargest(
        20, range(min(len(lines), 100_000)), key=lambda n: sum(p in lines[n] for p in pairs)
    )

    def likeness(start: int) -> float:
        found = " ".join(" ".join(lines[start : start + len(wanted)])[:1000].split())
        sought = " ".join(old[:1000].split())
        return difflib.SequenceMatcher(None, found, sought, autojunk=False).ratio()

    start = max((max(n - anchor, 0) for n in likely), key=likeness)
    if likeness(start) < 0.5:
        return "Nothing in it comes close. Read the file again."
    shown = enumerate(lines[start : start + min(len(wanted), 20)], start + 1)
    listing = "\n".join(f"{number}\t{line[:500]}" for number, line in shown)
    return f"It must match exactly, white space included. The nearest text is:\n{listing}"
