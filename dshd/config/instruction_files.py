"""What AGENTS.md, skills and commands have in common: where they are sought, and their text."""

import codecs
import posixpath
import re
from itertools import accumulate

MOST_BYTES = 64 * 1024  # of one file


def as_text(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content[:MOST_BYTES].decode("utf-16" if is_wide else "utf-8-sig", "replace")
    text = re.sub(r"\r\n?", "\n", text).strip()
    return f"{text}\n[Cut here. Read the file for the rest.]" if content[MOST_BYTES:] else text


def down_to(path: str) -> list[str]:
    """The root, which is "", then each folder on the way, then the path itself."""
    return ["", *accumulate(filter(None, path.split("/")), posixpath.join)]
