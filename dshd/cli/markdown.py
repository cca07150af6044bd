"""Markdown as lines for the terminal. The only escape codes in them are dshd's own colours."""

import html
import os
import re
from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from rich import markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from dshd.presentation.text import visible

LONGEST = 3000  # characters; a longer line, list, table or listing is cut

_LINE = re.compile(
    rf".{{0,{LONGEST}}}\n|(?=.{{{LONGEST + 1}}})(?:.{{1,{LONGEST}}} |.{{{LONGEST}}})"
)
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_TABLE_RULE = re.compile(r"(?=.*\|)[-|: ]+\s*")

# Rich would drop HTML such as `List<int>`, link definitions and the addresses of images.
_PARSER = (
    MarkdownIt(options_update={"html": False})
    .enable(["strikethrough", "table"])
    .disable(["reference", "image", "autolink"])
)
# The terminal's own palette and no backgrounds, to suit light and dark alike.
_THEME = Theme(
    {"markdown.code": "cyan", "markdown.code_block": "none", "markdown.block_quote": "italic"}
    | {f"markdown.h{level}": "bold" for level in range(1, 7)}
)
_CONSOLE = Console(theme=_THEME)
_FENCE_LABEL = re.compile(r"(```|~~~).*")


class Block(NamedTuple):
    text: str
    continues: bool  # it was cut from the one before, so no gap lies between them


class Blocks:
    """Cuts a reply, as it arrives, into blocks that can each be drawn by itself."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._size = 0
        self._partial = ""
        self._continues = False
        self._fence = self._opening = ""  # the open fence's marks, and its whole line

    @property
    def unfinished(self) -> Block:
        return Block("".join(self._lines) + self._partial, self._continues)

    def feed(self, text: str) -> Iterator[Block]:
        """The blocks that this text completes."""
        text, start = self._partial + text, 0
        while found := _LINE.match(text, start):
            start = found.end()
            yield from self._add(found[0].rstrip("\r\n") + "\n")
        self._partial = text[start:]

    def _add(self, line: str) -> Iterator[Block]:
        at_margin = not line[0].isspace()
        if self._lines and at_margin and not self._fence and self._lines[-1].isspace():
            yield self._cut([], continues=False)
        elif self._size > LONGEST * (1 if at_margin else 2):
            yield self._cut(self._heading(), continues=True)
        self._lines.append(line)
        self._size += len(line)
        if found := _FENCE.match(line):
            if not self._fence:
                self._fence, self._opening = found[1], line.lstrip()
            elif line.strip() == found[1] and found[1].startswith(self._fence):
                self._fence = ""

    def _heading(self) -> list[str]:
        """The lines to repeat after a cut, so that a listing or a table goes on."""
        if self._fence:
            return [self._opening]
        top = self._lines[:2]
        is_table = len(top) == 2 and _TABLE_RULE.fullmatch(top[1]) and not self._lines[-1].isspace()
        return top if is_table else []

    def _cut(self, heading: list[str], *, continues: bool) -> Block:
        block = Block("".join(self._lines), self._continues)
        self._lines, self._size, self._continues = heading, 0, continues
        return block


class _Heading(markdown.Heading):
    LEVEL_ALIGN = {}


class _Listing(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = self.text.plain.removesuffix("\n")
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Markdown(markdown.Markdown):
    elements = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Listing,
        "code_block": _Listing,
        "table_open": _Table,
    }


# Copied for each text, since Rich builds a parser of its own for every new one.
_EMPTY = _Markdown("", hyperlinks=False)


def _parsed(text: str, *, keeps_line_ends: bool) -> _Markdown:
    document = copy(_EMPTY)
    document.parsed = _PARSER.parse(text)
    for token in (child for parent in document.parsed for child in parent.children or ()):
        if keeps_line_ends and token.type == "softbreak":
            token.type = "hardbreak"
    return document


@lru_cache(maxsize=1)  # most frames show the same unfinished block
def markdown_lines(text: str, width: int, *, keeps_line_ends: bool = True) -> tuple[str, ...]:
    """A model means its line ends, so by default they stay."""
    source = visible(text.replace("\r\n", "\n"))
    options = _CONSOLE.options.update(width=width)
    parsed = _parsed(source, keeps_line_ends=keeps_line_ends)
    rows = _CONSOLE.render_lines(parsed, options, pad=False)
    if _loses_words(source, rows):
        rows = _CONSOLE.render_lines(Text(source), options, pad=False)
    drawn = "\n".join("".join(_painted(row)).rstrip() for row in rows).strip("\n")
    return tuple(drawn.split("\n")) if drawn else ()


def document_lines(text: str, width: int) -> Iterator[str]:
    """A whole page, with its paragraphs filled to the width."""
    blocks = Blocks()
    for index, block in enumerate([*blocks.feed(text), blocks.unfinished]):
        if lines := markdown_lines(block.text, width, keeps_line_ends=False):
            yield from lines if block.continues or not index else ("", *lines)


def _loses_words(source: str, rows: list[list[Segment]]) -> bool:
    """As when a row has more cells than its table, or a table or nest is wider than the screen."""
    written = html.unescape(_FENCE_LABEL.sub("", source))
    drawn = "".join(segment.text for row in rows for segment in row)
    return sum(map(str.isalnum, drawn)) < sum(map(str.isalnum, written))


def _painted(row: list[Segment]) -> Iterator[str]:
    colours = None if os.environ.get("NO_COLOR") else ColorSystem.STANDARD
    for text, style, _ in row:
        text = visible(text)  # again, since an entity may have spelt a control
        yield style.render(text, color_system=colours) if style and text.strip() else text
