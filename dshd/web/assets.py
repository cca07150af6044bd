"""The page's files: those in `static/`, and one module made from the terminals' own rules."""

import json
from functools import cache
from pathlib import Path

from dshd.presentation.text import BLANK, UNSAFE


@cache
def assets() -> dict[str, str]:
    """The text of each file, by its name."""
    files = Path(__file__).with_name("static").iterdir()
    static = {file.name: file.read_text(encoding="utf-8") for file in files}
    return static | {"characters.js": _characters_module()}


def _characters_module() -> str:
    """Patterns for the characters that `visible` and `exact` spell out."""
    hidden = rf"([[\p{{C}}\p{{Z}}{BLANK.pattern}]--[ \t\n]]+)"
    return (
        f'export const UNSAFE = new RegExp({json.dumps(f"({UNSAFE.pattern}+)")}, "u");\n'
        f'export const HIDDEN = new RegExp({json.dumps(hidden)}, "v");\n'
    )
