"""Small helpers for text. Every command imports this, so it stays light."""

import re
import time

Line = tuple[str, str | None]  # text, and its style: a colour, "dim" or "bold"

# Controls but tab and newline, the marks that reorder or hide text, and undecodable bytes.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f]"
)
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def visible(text: str) -> str:
    """With the characters that could hide or fake other text spelt out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def encodable(text: str) -> str:
    """Without the lone surrogates of odd file names, which UTF-8 cannot hold."""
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


def diff_style(line: str) -> str | None:
    return "bold" if line.startswith(("+++ ", "--- ", "diff ")) else _DIFF_COLOURS.get(line[:1])


def is_diff(text: str) -> bool:
    return text.startswith(("diff ", "--- "))
