"""Replaces text in a file, and leaves every other byte as it was.

The model sees a file with LF line ends and U+FFFD for bytes that are not UTF-8. Matches are found
in that view, and each replacement is then given the line ends and the bytes of what it replaces.
"""

import difflib
import heapq
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from dshd.tools.alignment import changes
from dshd.tools.text import CUT, LONGEST_LINE, STRAY, split_lines, visible
from dshd.wire.errors import DshdError

_BOM = "\ufeff"
_WORD = re.compile("[\\w\ufffd\udc80-\udcff]+")
_NOT_UTF8 = (
    "Keep to ASCII in what you add, or use a command that knows the encoding, as iconv does."
)


def replace(text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, int]:
    """The new text, and how many places were changed."""
    encoding = _Encoding(text, new)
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
        pieces += [text[done:start], _fit(text[start:end], old, new, newline, encoding)]
        done = end
    return "".join([*pieces, text[done:]]), len(starts)


def replace_lines(text: str, ranges: Sequence[tuple[int, int, str]]) -> str:
    """Put new lines in place of each range of lines. The ranges are in order, and count from 0."""
    bom = _BOM if text.startswith(_BOM) else ""
    lines = split_lines(text.removeprefix(bom))
    encoding = _Encoding(text, "".join(new for _, _, new in ranges))
    if unended := bool(lines) and not lines[-1].endswith("\n"):
        lines[-1] += _newline(lines[-2:], "\n")
    pieces, done = [], 0
    for start, end, new in ranges:
        matched = "".join(lines[start:end])
        newline = _newline(lines[start : start + 1] or lines[-1:], "\n")
        old = visible(matched).replace("\r\n", "\n")
        pieces += [*lines[done:start], _fit(matched, old, new, newline, encoding)]
        done = end
    changed = "".join([*pieces, *lines[done:]])
    return bom + (re.sub(r"\r?\n\Z", "", changed) if unended else changed)


def rewrite(text: str, new: str) -> str:
    """`new` in place of all of `text`, with the bytes that `read` does not show put back."""
    bom = _BOM if text.startswith(_BOM) or new.startswith(_BOM) else ""
    text, new = text.removeprefix(_BOM), new.removeprefix(_BOM)
    encoding = _Encoding(text, new)
    view = visible(text)
    newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    if "\r\n" in new:  # the line ends are meant as they are written
        newline = "\n"
    else:
        view = view.replace("\r\n", "\n")
    new = _with_cut_lines(view, new)
    ends = [split_lines(each)[-1].removesuffix("\n") for each in (view, new) if each]
    if len(ends) == 2 and ends[0] == ends[1] != "":  # nor does it show a last newline
        new = new.removesuffix("\n") + ("\n" if view.endswith("\n") else "")
    return bom + _fit(text, view, new, newline, encoding)


def _with_cut_lines(view: str, new: str) -> str:
    """Give each line that was copied as `read` cut it the rest of its text."""
    old = (line.removesuffix("\r") for line in view.split("\n"))
    long = {line: number for number, line in enumerate(old, 1) if len(line) > LONGEST_LINE}
    if not long:
        return new
    whole = _unambiguous((line[:LONGEST_LINE], line) for line in long)
    new = re.sub(r"[^\r\n]+", lambda line: whole.get(line[0].removesuffix(CUT), line[0]), new)
    kept = {line.removesuffix("\r") for line in new.split("\n")}
    for line, number in long.items():
        if line not in kept and line[LONGEST_LINE - 100 :] not in new:
            raise DshdError(
                f"Line {number} is longer than `read` shows, and this would lose the rest of it.",
                "Use `edit`, or give that line exactly as `read` shows it.",
            )
    return new


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A mapping of the keys that come with only one value."""
    values = defaultdict(set)
    for key, value in pairs:
        values[key].add(value)
    return {key: found.pop() for key, found in values.items() if len(found) == 1}


class _Encoding:
    """Finds the bytes that each U+FFFD stands for, by the word that it is in."""

    def __init__(self, text: str, new: str) -> None:
        self._text = text
        self._legacy = not text.isascii() and bool(STRAY.search(text))
        if self._legacy and any(not c.isascii() for c in set(new) - set(visible(text))):
            raise DshdError("The file is not UTF-8, so this would mix two encodings.", _NOT_UTF8)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return _unambiguous((visible(word), word) for word in _WORD.findall(self._text))

    def restore(self, new: str, replaced: str) -> str:
        if not self._legacy or "\ufffd" not in new:
            return new
        counts = Counter(_WORD.findall(new))
        originals: dict[str, list[str]] = defaultdict(list)
        for word in _WORD.findall(replaced):
            originals[visible(word)].append(word)
        in_order = {w: iter(found) for w, found in originals.items() if len(found) == counts[w]}
        strays = STRAY.findall(replaced)

        def spell(found: re.Match[str]) -> str:
            word = found[0]
            if "\ufffd" not in word:
                return word
            if word in in_order:
                return next(in_order[word])
            if word in self._spellings:
                return self._spellings[word]
            if len(strays) == 1 == new.count("\ufffd"):
                return word.replace("\ufffd", strays[0])
            raise DshdError(
                f"The file is not UTF-8, and it is unclear which bytes `{word[:80]}` stands for.",
                _NOT_UTF8,
            )

        return _WORD.sub(spell, new)


def _find(view: str, old: str, everywhere: bool) -> list[int]:
    starts: list[int] = []
    step = len(old) if everywhere else 1  # overlapping matches are ambiguous too
    at = view.find(old)
    while at >= 0 and (everywhere or len(starts) <= 10):
        starts.append(at)
        at = view.find(old, at + step)
    if not starts:
        raise DshdError("`old` does not occur in the file.", nearest_text(view, old))
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(view.count("\n", 0, at) + 1) for at in starts[:10])
        raise DshdError(
            f"`old` occurs more than once, at lines {lines}{' and more' if starts[10:] else ''}.",
            "Add neighbouring lines to make it unique, or set `all`.",
        )
    return starts


def _fit(matched: str, old: str, new: str, newline: str, encoding: _Encoding) -> str:
    """`new` as it is to be stored: a line that `old` has too keeps the file's own bytes."""
    if matched == old:
        return encoding.restore(_with_ends(new, newline), matched)
    originals, before, after = split_lines(matched), split_lines(old), split_lines(new)
    moved = _unambiguous(zip(before, originals, strict=True))
    has_plain_ends = "\r\n" not in old
    pieces, done = [], 0
    for change in changes(before, after):
        replaced = originals[change.old]
        end = _newline(replaced, newline) if has_plain_ends else newline
        lines = (moved.get(line) or _with_ends(line, end) for line in after[change.new])
        pieces += originals[done : change.old.start]
        pieces.append(encoding.restore("".join(lines), "".join(replaced)))
        done = change.old.stop
    return "".join([*pieces, *originals[done:]])


def _newline(lines: list[str], otherwise: str) -> str:
    if not lines or not lines[0].endswith("\n"):
        return otherwise
    return "\r\n" if lines[0].endswith("\r\n") else "\n"


def _with_ends(text: str, newline: str) -> str:
    return re.sub("(?<!\r)\n", newline, text)


def nearest_text(view: str, old: str) -> str:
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
    habit = _indentation(lines[start : start + len(wanted)])
    differs = habit and _indentation(wanted) not in (habit, "")
    hint = f" The file indents with {habit} here, and your text does not." if differs else ""
    return f"It must match exactly, white space included.{hint} The nearest text is:\n{listing}"


def _indentation(lines: list[str]) -> str:
    names = {"\t": "tabs", " ": "spaces"}
    return " and ".join(name for c, name in names.items() if any(n.startswith(c) for n in lines))
