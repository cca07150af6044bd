"""The table that `dshd ls` prints."""

import shutil
import sys
from collections.abc import Iterator, Sequence

import click

from dshd.cli.terminal import say, styled
from dshd.presentation import sessions as words
from dshd.presentation.text import Json, Line, one_line, visible

_HEADING = ("SESSION", "STATE", "VERDICT", "DETAILS", "COST", "UPDATED", "PROJECT", "TASK")
_TASK_WIDTH = 60
_LEAST_TASK_WIDTH = 24
_GAP = "  "

Row = Sequence[Line]


def show_sessions(sessions: Sequence[Json], *, with_projects: bool) -> None:
    names = words.project_names({info["project"] for info in sessions if with_projects})
    rows = [_row(info, names) for info in sessions]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    click.echo("\n".join(_table(rows, width) or _stacked(rows, width or 0)))
    if width and (needy := [info for info in sessions if info["needsUser"]]):
        some = "1 session needs" if len(needy) == 1 else f"{len(needy):,} sessions need"
        say(f"\n{some} you. Begin with `{words.next_step(needy[0])}`, or `dshd ui`.", "dim")


def _table(rows: Sequence[Row], width: int | None) -> list[str] | None:
    """Empty columns are left out, and the tasks take the room that remains, if there is enough."""
    heading = [(title, "dim") for title in _HEADING]
    *columns, tasks = (c for c in zip(heading, *rows, strict=True) if any(t for t, _ in c[1:]))
    cells, used = [], 0
    for column in columns:
        widest = max(len(text) for text, _ in column)
        cells.append([styled(text.ljust(widest), style) for text, style in column])
        used += widest + len(_GAP)
    if (room := width - used if width else _TASK_WIDTH) < _LEAST_TASK_WIDTH:
        return None
    cells.append([styled(one_line(text, room), style) for text, style in tasks])
    return [*map(_GAP.join, zip(*cells, strict=True))]


def _stacked(rows: Sequence[Row], width: int) -> Iterator[str]:
    """For a narrow terminal: a session's id and task, and below them what fits of the rest."""
    for (session, _), *facts, (task, style) in rows:
        yield session + _GAP + styled(one_line(task, max(width - len(session + _GAP), 2)), style)
        line, room = "", width
        for text, own in facts:
            if text and room > len(_GAP) + 1:
                line += _GAP + styled(one_line(text, room - len(_GAP)), own)
                room -= len(_GAP + text)
        yield line


def _row(info: Json, project_names: dict[str, str]) -> Row:
    cells = [
        (info["id"], None),
        words.state_label(info),
        (words.verdict_of(info) or "", words.verdict_colour(info["verdict"])),
        (", ".join(words.particulars(info)), None),
        (words.price(info["cost"]), None),
        (words.age(info["updated"]), "dim"),
        (project_names.get(info["project"], ""), None),
        (f"└ {words.title_of(info)}", "dim") if info["attemptOf"] else (words.title_of(info), None),
    ]
    return [(visible(one_line(text)), style) for text, style in cells]
