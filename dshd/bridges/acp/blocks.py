"""Text and diffs in the forms that an editor shows. It reads every text as Markdown."""

import re
from pathlib import Path

from acp import schema

from dshd.wording.text import encodable

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

_HUNK = re.compile(r"^@@ -\S+ \+(\d+).*\n((?:[-+ \\].*\n)*)", re.MULTILINE)


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=encodable(text))


def fenced(text: str, language: str = "") -> str:
    """Nothing in the text can end the fence."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def verbatim(text: str, language: str = "") -> Content:
    return schema.ContentToolCallContent(content=text_block(fenced(text, language)))


def edits(path: Path, diff: str) -> tuple[list[Content], int | None]:
    """Each hunk of one file's unified diff as its two sides, and the line where they begin."""
    hunks = _HUNK.findall(diff)
    is_new = diff.startswith("--- /dev/null")
    content: list[Content] = [
        schema.FileEditToolCallContent(
            path=encodable(str(path)),
            old_text=None if is_new else _side(body, "-"),
            new_text=_side(body, "+"),
        )
        for _, body in hunks
    ]
    return content, int(hunks[0][0]) if hunks else None


def _side(hunk: str, sign: str) -> str:
    lines = re.findall(rf"^[ {sign}](.*)\n(\\)?", hunk, re.MULTILINE)
    return encodable("".join(text if unended else f"{text}\n" for text, unended in lines))
