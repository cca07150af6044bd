"""Lists of files, and what became of them. It needs no wire types, so it stays light."""

from collections.abc import Iterator, Sequence

from dshd.presentation.text import Json, Line, count, exact, one_line
from dshd.wire.errors import Conflict

PATHS_LISTED = 20
DONE = {"apply": "Landed", "undo": "Took back", "discard": "Discarded the changes to"}


def marked(status: str, path: str, renamed_from: str | None = None) -> str:
    """A path after the letter of its status, such as "M src/fees.py"."""
    return f"R {renamed_from} → {path}" if renamed_from else f"{status[0].upper()} {path}"


def path_lines(paths: Sequence[str], total: int | None = None) -> Iterator[Line]:
    """An indented list, cut short. If `paths` is cut already, `total` is its full length."""
    yield from ((f"  {exact(one_line(path))}", None) for path in paths[:PATHS_LISTED])
    if (more := (total or len(paths)) - PATHS_LISTED) > 0:
        yield f"  … and {more:,} more", "dim"


def still_held_lines(paths: Sequence[str], why: str) -> list[Line]:
    return [(f"Still held. {why}", "yellow"), *path_lines(paths)]


def absent_lines(paths: Sequence[str]) -> list[Line]:
    heading = "These changes are not in your files now. If they come back, undo again:"
    return [(heading, "yellow"), *path_lines(paths)]


def note_lines(notes: Sequence[str]) -> list[Line]:
    return [(one_line(note), "yellow") for note in notes]


def committed_heading(files: int, branch: str | None, commit: str, subject: str = "") -> Line:
    where = f" to {one_line(branch)}" if branch else ""
    said = f" {one_line(subject, 100)}" if subject else ""
    return f"Committed {count(files, 'file')}{where} ({commit[:12]}{said}):", "green"


def applied_lines(applied: Json, done: str) -> list[Line]:
    """What an `Applied` says was written, under the heading `done`, and what was not."""
    lines = []
    if changes := applied["changes"]:
        heading: Line = f"{done} {count(len(changes), 'file')}:", "green"
        if applied["commit"]:
            heading = committed_heading(len(changes), applied["branch"], applied["commit"])
        lines += [heading, *path_lines([marked(each["status"], each["path"]) for each in changes])]
    elif applied["commit"]:
        lines.append((f"The branch {applied['branch']} is at {applied['commit'][:12]}.", "green"))
    if dropped := applied["discarded"]:
        lines.append((f"Discarded changes to {count(len(dropped), 'file')}.", "yellow"))
    lines += note_lines(applied["notes"])
    if applied["absent"]:
        lines += absent_lines(applied["absent"])
    for kept in applied["kept"]:
        lines += still_held_lines(kept["paths"], kept["why"])
    return lines


def stat_lines(files: Sequence[Json]) -> list[Line]:
    """Each `FileStat` with its lines added and removed, and their sum."""

    def line(file: Json) -> Line:
        size = "binary" if file["added"] is None else f"+{file['added']} -{file['removed']}"
        name = marked(file["status"], file["path"], file["renamedFrom"])
        return f"{exact(one_line(name))}  {size}", None

    sources = {file["renamedFrom"] for file in files}
    files = [file for file in files if file["path"] not in sources]
    added, removed = (sum(file[side] or 0 for file in files) for side in ("added", "removed"))
    total = f"{count(len(files), 'file')} changed, +{added:,} -{removed:,}"
    return [*map(line, files), (total, "dim")]


def conflict_in(conflict: str, cure: str) -> Conflict:
    """An error from the sentence on whose change was met."""
    return Conflict(one_line(conflict), cure)
