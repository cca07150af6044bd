"""The hunks of a change: showing them, and taking only some. All of it blocks.

A hunk's id names its file, the file's two versions, and some of the runs of changed lines between
them. So an id that was read before the file changed is refused, and never takes other lines.
"""

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from dshd.wire.api import Hunk
from dshd.wire.errors import Conflict, UsageError
from dshd.workspace.trees import FILE, SYMLINK, Delta, Deltas, Entry, Trees

_HEADER = re.compile(rb"^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@ ?(.*)\n", re.MULTILINE)
_ID = re.compile(r"([0-9a-f]{12})\.([0-9]{1,9})-([0-9]{1,9}):(.+)", re.DOTALL)
_CONTEXT = 3
_PLAIN = ("-c", "diff.suppressBlankEmpty=false")  # whatever the user's config says


class _Row(NamedTuple):
    """A line of a patch, with any remark that it lacks a line end."""

    text: bytes
    old: int  # how many lines of each version come before it
    new: int
    run: int | None  # counted through the file; none for context


class _Run(NamedTuple):
    """Changed lines with none between: `lines` take the place of the old ones from `start` on."""

    start: int
    end: int
    lines: tuple[bytes, ...]


class Split(NamedTuple):
    """The files of some hunks: changed by only those, and changed by all the others."""

    taken: Deltas
    rest: Deltas

    @property
    def partly(self) -> tuple[str, ...]:
        return tuple(path for path, (old, new) in self.rest.items() if old != new)


def read_hunks(patch: bytes, path: str, delta: Delta | None) -> tuple[Hunk, ...]:
    """The hunks in one file's patch. They have ids if there is a `delta` that can be split."""
    version = _version(delta) if delta and _can_split(delta) else None

    def hunk(heading: str, rows: Sequence[_Row], parts: Sequence[Hunk] = ()) -> Hunk:
        runs = [row.run for row in rows if row.run is not None]
        text = b"".join(row.text for row in rows).decode(errors="surrogateescape")
        return Hunk(
            id=version and f"{version}.{runs[0]}-{runs[-1]}:{path}",
            old_start=rows[0].old + 1,
            new_start=rows[0].new + 1,
            heading=heading,
            lines=tuple(text.split("\n")[:-1]),
            parts=tuple(parts) if version and len(parts) > 1 else (),
        )

    return tuple(
        hunk(heading, rows, [hunk(heading, run) for run in _runs_in_context(rows)])
        for heading, rows in _parse(patch)
    )


def whole_id(path: str, delta: Delta) -> str:
    """Names all of one file's change. Its path would also name a folder that takes its place."""
    return f"{_version(delta)}.0-{'9' * 9}:{path}"


def path_of(hunk: str) -> str:
    return _read_id(hunk)[0]


def split_at(trees: Trees, deltas: Deltas, hunks: Collection[str]) -> Split:
    """Divide the changes to the files of these hunks."""
    wanted: defaultdict[str, list[range]] = defaultdict(list)
    for path, version, runs in map(_read_id, hunks):
        if path not in deltas or version != _version(deltas[path]):
            raise Conflict(
                f"The changes to {path} are no longer those that you were shown.",
                "Look at them again, and choose anew.",
            )
        wanted[path].append(runs)
    taken, rest = {}, {}
    for path, spans in wanted.items():
        with_them, without = _divided(trees, deltas[path], spans)
        taken[path], rest[path] = (Delta(deltas[path].old, new) for new in (with_them, without))
    return Split(taken, rest)


def merge_closely(trees: Trees, change: Delta, other: Entry | None) -> Entry | None:
    """Make a change in another version of its file, unless that differs in the very same lines.

    Git's own merge also gives up on lines that are only next to each other.
    """
    old, new = change
    if not (old and new and other and _can_split(change) and other.mode != SYMLINK):
        return None
    theirs, ours = (_runs(trees, old, side) for side in (new, other))
    runs = sorted({*theirs, *ours})
    for one, following in pairwise(runs):
        if one.end > following.start or one.start == following.end:  # two inserts have no order
            return None
    lines = _with_runs(trees, old, runs)
    if not (theirs and ours) or not all(line.endswith(b"\n") for line in lines[:-1]):
        return None
    return Entry(new.mode if old.mode == other.mode else other.mode, trees.write(b"".join(lines)))


def _divided(
    trees: Trees, delta: Delta, wanted: Sequence[range]
) -> tuple[Entry | None, Entry | None]:
    """The file with only the `wanted` runs, and with only the others."""
    old, new = delta
    runs = _runs(trees, old, new) if old and new else []
    chosen = {run for span in wanted for run in runs[span.start : span.stop]}
    if len(chosen) == len(runs) or not (old and new):
        return new, old
    parts = (_with_runs(trees, old, sorted(some)) for some in (chosen, set(runs) - chosen))
    taken, rest = (trees.write(b"".join(lines)) for lines in parts)
    return Entry(old.mode, taken), Entry(new.mode, rest)


def _runs(trees: Trees, old: Entry, new: Entry) -> list[_Run]:
    """A binary file has none."""
    patch = trees.git.run(*_PLAIN, "diff-tree", "--patch", *(_alone(trees, e) for e in (old, new)))
    after, runs = _lines(trees, new), []
    changed = (row for _, rows in _parse(patch) for row in rows if row.run is not None)
    for _, group in groupby(changed, key=lambda row: row.run):
        rows = list(group)
        added = tuple(after[row.new] for row in rows if row.text.startswith(b"+"))
        runs.append(_Run(rows[0].old, rows[0].old + len(rows) - len(added), added))
    return runs


def _with_runs(trees: Trees, old: Entry, runs: Sequence[_Run]) -> list[bytes]:
    before, lines, done = _lines(trees, old), list[bytes](), 0
    for start, end, added in runs:
        lines += (*before[done:start], *added)
        done = end
    return lines + before[done:]


def _alone(trees: Trees, file: Entry) -> str:
    return trees.git.line("mktree", feed=f"{FILE} blob {file.blob}\tfile\n".encode())


def _lines(trees: Trees, file: Entry) -> list[bytes]:
    return io.BytesIO(trees.git.run("cat-file", "blob", file.blob)).readlines()


def _parse(patch: bytes) -> Iterator[tuple[str, list[_Row]]]:
    """Each hunk's heading and rows."""
    fields, run = _HEADER.split(patch)[1:], -1
    for at in range(0, len(fields), 4):
        old, new = (max(int(start) - 1, 0) for start in fields[at : at + 2])
        # A file that changes its type has a second patch, whose header follows the first's hunk.
        body = fields[at + 3].partition(b"\ndiff --git ")[0].removesuffix(b"\n") + b"\n"
        rows: list[_Row] = []
        for text in re.findall(rb"[^\n]*\n(?:\\[^\n]*\n)?", body):
            is_changed = text.startswith((b"+", b"-"))
            run += is_changed and (not rows or rows[-1].run is None)
            rows.append(_Row(text, old, new, run if is_changed else None))
            old, new = old + (not text.startswith(b"+")), new + (not text.startswith(b"-"))
        yield fields[at + 2].decode(errors="replace"), rows


def _runs_in_context(rows: Sequence[_Row]) -> Iterator[list[_Row]]:
    groups = [[], *(list(group) for _, group in groupby(rows, key=lambda row: row.run)), []]
    for before, group, after in zip(groups, groups[1:], groups[2:], strict=False):
        if group[0].run is not None:
            yield [*before[-_CONTEXT:], *group, *after[:_CONTEXT]]


def _can_split(delta: Delta) -> bool:
    return all(side and side.mode != SYMLINK for side in delta)


def _version(delta: Delta) -> str:
    return hashlib.sha256(repr(delta).encode()).hexdigest()[:12]


def _read_id(hunk: str) -> tuple[str, str, range]:
    if not (found := _ID.fullmatch(hunk)):
        raise UsageError(f"{hunk!r} is not the id of a hunk.", "The session's review lists them.")
    return found[4], found[1], range(int(found[2]), int(found[3]) + 1)
