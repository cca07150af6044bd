"""Which lines differ between two versions of a text, in time that grows with its length.

difflib's time grows with the square. So, as in a patience diff, the versions are first pinned
together at the lines that each has once, and difflib sees only the stretches between those.
"""

import difflib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST_STRETCH = 2000  # lines; a longer one counts as a single change


class Change(NamedTuple):
    """The lines `old` of one version became the lines `new` of the other. One may be empty."""

    old: slice
    new: slice


def changes(before: list[str], after: list[str]) -> Iterator[Change]:
    """The changes in order. All lines between them are the same in both versions."""
    whole = _trimmed(before, after, slice(0, len(before)), slice(0, len(after)))
    i, k = whole.old.start, whole.new.start
    pins = [(i + j, k + m) for j, m in _pins(before[whole.old], after[whole.new])]
    for j, m in [*pins, (whole.old.stop, whole.new.stop)]:
        if i < j or k < m:
            yield from _within(before, after, _trimmed(before, after, slice(i, j), slice(k, m)))
        i, k = j + 1, m + 1


def _trimmed(before: list[str], after: list[str], old: slice, new: slice) -> Change:
    """The stretch without the lines that both versions have at its start and at its end."""
    start = _common_start(before[old], after[new])
    i, k = old.start + start, new.start + start
    end = _common_start(before[i : old.stop][::-1], after[k : new.stop][::-1])
    return Change(slice(i, old.stop - end), slice(k, new.stop - end))


def _common_start(old: list[str], new: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _pins(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Both places of the most lines that each version has once, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: m for m, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    origins = {places[line]: j for j, line in enumerate(old) if line in places}
    ends: list[int] = []  # the lowest place in `new` that ends a rising series of each length
    previous: dict[int, int] = {}
    for m in origins:
        length = bisect_left(ends, m)
        previous[m] = ends[length - 1] if length else -1
        ends[length : length + 1] = [m]
    pins, m = [], ends[-1] if ends else -1
    while m >= 0:
        pins.append((origins[m], m))
        m = previous[m]
    return pins[::-1]


def _within(before: list[str], after: list[str], stretch: Change) -> Iterator[Change]:
    old, new = before[stretch.old], after[stretch.new]
    if min(len(old), len(new)) > _LONGEST_STRETCH:
        yield stretch
        return
    i, k = stretch.old.start, stretch.new.start
    for how, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if how != "equal":
            yield Change(slice(i + a, i + b), slice(k + c, k + d))
