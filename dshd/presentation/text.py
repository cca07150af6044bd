"""Small helpers for text. Every command imports this, so it stays light."""

import re
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

# Text, and its style: a colour, "dim", "bold", or a listed file's status, which the page colours.
Line = tuple[str, str | None]
Json = Mapping[str, Any]  # a wire type as it was decoded

# Controls but tab and newline, the marks that reorder or hide text, and undecodable bytes.
UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)
# Unicode's default-ignorables that count as letters or marks, and the blank Braille cell.
BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
# Joiners, variation selectors and the wide space, where they follow a letter or sign outside ASCII.
_PART_OF_A_SCRIPT = re.compile(
    r"((?<=[^\x00-\xff\u2000-\u200f\ufe00-\ufe0f])[\u200c\u200d\u3000\ufe0e\ufe0f]{1,2}+)"
)
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def visible(text: str) -> str:
    """The text with escapes for the characters that could hide or fake other text."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def is_hidden(character: str) -> bool:
    """Whether it may draw as nothing, or pass for a plain space.

    Python calls a character unprintable if its Unicode category is "other" or "separator".
    """
    return bool(BLANK.match(character)) if character.isprintable() else character not in "\t\n"


def exact(text: str) -> str:
    """The text with escapes for all hidden characters, for what a person must approve.

    Other text gets `visible`, since emoji and many scripts need joiners and odd spaces.
    """
    return text.translate({ord(c): ascii(c)[1:-1] for c in set(text) if is_hidden(c)})


def encodable(text: str) -> str:
    """The text without the lone surrogates of odd file names, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n") if text else []


def one_line(text: str, width: int | None = None) -> str:
    text = text.replace("\n", "\\n")
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def local_time(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))


def diff_lines(lines: Sequence[str]) -> list[Line]:
    """A file's heading is known as a pair, since a removed SQL comment also begins with `--- `."""
    shown = [(line, _DIFF_COLOURS.get(line[:1])) for line in lines]
    for at, (line, after) in enumerate(pairwise(lines)):
        if line.startswith("diff "):
            shown[at] = line, "bold"
        elif line.startswith("--- ") and after.startswith("+++ "):
            shown[at : at + 2] = (line, "bold"), (after, "bold")
    return shown


def patch_lines(patch: bytes) -> list[Line]:
    """A patch for a terminal, with hidden characters spelt out unless a script needs them."""
    parts = _PART_OF_A_SCRIPT.split(patch.decode(errors="surrogateescape").replace("\r\n", "\n"))
    shown = "".join(part if index % 2 else exact(part) for index, part in enumerate(parts))
    return diff_lines(lines_of(shown))


def is_diff(text: str) -> bool:
    return text.startswith(("diff ", "--- "))


def fenced(text: str, language: str = "") -> str:
    """The text as a Markdown code block, with a fence that nothing in it can end."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence + language, text.removesuffix("\n"), fence])
