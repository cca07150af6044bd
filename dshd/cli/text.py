"""Printing. Whatever a model or a command wrote reaches the terminal as text, never as codes."""

import os
import re
import sys

import click

# Controls but tab and newline, the marks that reorder or hide text, and undecodable bytes.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n") if text else []


def one_line(text: str, width: int | None = None) -> str:
    text = text.replace("\n", "\\n")
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def styled(text: str, style: str | None) -> str:
    """`style` is a colour, "dim" or "bold". NO_COLOR turns it off."""
    text = visible(text)
    if not style or os.environ.get("NO_COLOR"):
        return text
    colour = None if style in ("dim", "bold") else style
    return click.style(text, fg=colour, dim=style == "dim" or None, bold=style == "bold" or None)


def say(
    text: str = "", style: str | None = None, *, err: bool = False, newline: bool = True
) -> None:
    """The style shows only on a terminal."""
    click.echo(styled(text, style), err=err, nl=newline)


def complain(message: str) -> None:
    say(f"dshd: {message}", "red", err=True)


def diff_style(line: str) -> str | None:
    return "bold" if line.startswith(("+++ ", "--- ", "diff ")) else _DIFF_COLOURS.get(line[:1])


def say_table(rows: list[tuple[str, ...]]) -> None:
    """The first row is the heading."""
    cells = [[visible(one_line(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        say("  ".join(map(str.ljust, row, widths)).rstrip(), None if number else "dim")


def at_terminal() -> bool:
    """Whether a person can see a question and answer it."""
    return os.isatty(0) and sys.stderr.isatty()
