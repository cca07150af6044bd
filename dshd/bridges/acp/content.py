"""Text, files and diffs in the forms that an editor sends and shows.

An editor reads every text as Markdown. No file is read on its behalf.
"""

import base64
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from dshd.client.pictures import fitted
from dshd.policy.actions import WORKSPACE
from dshd.presentation.text import encodable, fenced
from dshd.wire.errors import UsageError
from dshd.wire.messages import Image

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

_HUNK = re.compile(r"^@@ -\S+ \+(\d+).*\n((?:[-+ \\].*\n)*)", re.MULTILINE)


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=encodable(text))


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


def begins_with_text(blocks: Sequence[object]) -> bool:
    """Only what the user typed can be a command. A mentioned file's path has a slash too."""
    return bool(blocks) and isinstance(blocks[0], schema.TextContentBlock)


def as_words(blocks: Iterable[object]) -> str:
    """A prompt for a command that takes paths: a mentioned file is just its path on the host."""
    words = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            words.append(block.text)
        elif uri := getattr(getattr(block, "resource", block), "uri", None):
            words.append(shlex.quote(unquote(urlsplit(uri).path)))
    return _joined(words)


def as_input(blocks: Iterable[object], root: Path) -> tuple[str, list[Image]]:
    """A prompt's text and images. A mentioned file is named in place, and its text follows."""
    words: list[str] = []
    attached: list[str] = []
    images: list[Image] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                words.append(text)
            case schema.ImageContentBlock(data=data):
                images.append(_image(data))
            case schema.ResourceContentBlock(uri=uri):
                words.append(_place(uri, root))
            case schema.EmbeddedResourceContentBlock(resource=resource):
                words.append(_place(resource.uri, root))
                if isinstance(resource, schema.TextResourceContents):
                    attached.append(f"{words[-1]}:\n{fenced(resource.text)}")
                elif (resource.mime_type or "").startswith("image/"):
                    images.append(_image(resource.blob))
            case _:
                raise UsageError("dshd takes text, images and files only.", "Leave the rest out.")
    said = _joined(words) or ("See the image." if images else "")
    return "\n\n".join([said, *attached]), images


def _joined(words: list[str]) -> str:
    pairs = zip(["", *words], words, strict=False)
    return "".join(f" {w}" if last[-1:].strip() and w[:1].strip() else w for last, w in pairs)


def _place(uri: str, root: Path) -> str:
    """A mentioned file's path in the sandbox, or any other address as it is."""
    parts = urlsplit(uri) if uri.startswith("file:") else None
    if parts is None:
        return uri
    path = Path(unquote(parts.path))
    lines = f"#{parts.fragment}" if parts.fragment else ""
    if (real := path.parent.resolve() / path.name).is_relative_to(root):
        return f"{WORKSPACE / real.relative_to(root)}{lines}"
    return f"{path}{lines} (outside the project, and so not in the sandbox)"


def _image(data: str) -> Image:
    try:
        content = base64.b64decode(data)
    except ValueError:
        content = b""
    if not (picture := fitted(content, "The attachment")):
        raise UsageError("An image is not a PNG, JPEG, GIF or WebP file.", "Convert it to one.")
    return Image(media_type=picture.media_type, data=picture.data)
