"""Files that a person adds to a task. `run` imports this before its request, so it stays light."""

import codecs
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dshd.client.pictures import fitted
from dshd.wire.errors import UsageError

_LARGEST_FILE = 100_000_000
_START, _END = 25_000, 75_000  # bytes kept of a long text; a log's end tells the most


class Attachment(NamedTuple):
    text: str
    image: dict[str, str] | None = None  # the fields of `Image`


def text_or_stdin(text: str) -> str:
    return _as_utf8(sys.stdin.buffer.read()).decode("utf-8-sig", "replace") if text == "-" else text


def attach_file(path: str, warn: Callable[[str], None]) -> Attachment:
    content = _read(path)
    name = os.path.basename(path)
    if picture := fitted(content, path):
        if picture.note:
            warn(f"{path} is large. {picture.note}")
        image = {"media_type": picture.media_type, "data": picture.data}
        return Attachment(f"[Attached image: {name}] {picture.note}".rstrip(), image)
    content = _as_utf8(content)
    if b"\0" in content[:8000] or content.startswith(b"%PDF-"):
        raise UsageError(
            f"{path} is neither text nor a PNG, JPEG, GIF or WebP image.",
            "Convert it, or put it in the project and name it in the task.",
        )
    if (cut := len(content) - _START - _END) > 0:
        warn(f"{path} is long: only its first {_START:,} and last {_END:,} bytes are sent.")
        gap = f"\n[{cut:,} bytes are left out here.]\n".encode()
        content = content[:_START] + gap + content[-_END:]
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").removesuffix("\n")
    return Attachment(f'<attached-file name="{name}">\n{text}\n</attached-file>')


def with_attachments(task: str, attached: Sequence[Attachment]) -> dict[str, Any]:
    """The `text` and `images` of an input."""
    return {
        "text": "\n\n".join([task, *(each.text for each in attached)]),
        "images": [each.image for each in attached if each.image],
    }


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read: {error.strerror}.", "Name a text file or an image."
        ) from error
    if len(content) > _LARGEST_FILE:
        raise UsageError(
            f"{path} is over {_LARGEST_FILE:,} bytes.", "Attach the part that matters."
        )
    return content


def _as_utf8(content: bytes) -> bytes:
    """PowerShell's `>` writes UTF-16."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16", "replace").encode() if is_wide else content
