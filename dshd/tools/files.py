"""`read`: a folder, or a file of text, a notebook, a PDF or an image, a page at a time."""

import base64
import codecs
from collections.abc import Sequence

from pydantic import Field

from dshd.config.limits import MIB
from dshd.policy.actions import Action, ReadPath
from dshd.sandbox import Refused, Sandbox
from dshd.tools.base import Arguments, CallContext, Tool, absolute
from dshd.tools.guest import documents
from dshd.tools.in_sandbox import call_in_sandbox
from dshd.tools.seen_files import digest_of
from dshd.tools.text import decode, encode, numbered, split_lines, visible
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import Seen, ToolOutput
from dshd.wire.images import LARGEST_IMAGE, image_type, require_fit
from dshd.wire.messages import Image

PAGE_LINES = 2000

_PAGE_BYTES = 60_000
_PAGE_ENTRIES = 500  # of a folder
_LARGEST_RECALLED = MIB  # more than a model can write from memory
_CELLS = (
    "[A notebook. Edit it as it is shown here. A new cell's heading has no id. The lines marked "
    "with > are outputs, which stay as they are.]\n"
)


class FileArguments(Arguments):
    path: str = Field(min_length=1, max_length=4096)


class ReadArguments(FileArguments):
    offset: int = Field(1, ge=0, description="The first line (or PDF page) to show, from 1.")
    limit: int = Field(PAGE_LINES, ge=1, description="The most to show.")


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a text file, notebook or PDF, a part at a time; view an image; or list a folder. "
        "Each line comes after its number and a tab, which are not part of the file."
    )
    parallel_safe = True
    only_reads = True
    arguments = ReadArguments
    call_kind = "read"
    title_arguments = ("path",)
    while_planning = True

    def actions(self, arguments: ReadArguments, cwd: str) -> Sequence[Action]:
        return [ReadPath(absolute(arguments.path, cwd))]

    async def run(self, arguments: ReadArguments, context: CallContext) -> ToolOutput:
        path = absolute(arguments.path, context.cwd)
        return await show(path, arguments.offset, arguments.limit, context)


async def show(path: str, offset: int, limit: int, context: CallContext) -> ToolOutput:
    """One page of whatever is at `path`."""
    sandbox, first = await context.sandbox(), max(offset, 1)
    try:
        start, size = await sandbox.read_part(path, _PAGE_BYTES + 1)
    except Refused as refusal:
        if refusal.code != "EISDIR":
            raise
        return await _folder(sandbox, path, first, min(limit, _PAGE_ENTRIES))
    if kind := image_type(start):
        return await _image(path, kind, size, context)
    if start.startswith(documents.PDF):
        pages = path, first, limit, _PAGE_BYTES
        return ToolOutput(
            content=await call_in_sandbox(
                sandbox, "pdfs.read_pages", *pages, gives=str, stop=context.stop
            )
        )
    converted = documents.is_notebook(path) or start[:2] in documents.UTF16
    if size > _LARGEST_RECALLED and not converted:
        if b"\0" in start[: documents.SNIFFED]:
            raise documents.not_text(path, size)
        part, _ = await sandbox.read_part(path, _PAGE_BYTES + 1, skip_lines=first - 1)
        return ToolOutput(content=_page(path, part, first, limit, f"{size:,} bytes")[0])

    whole = start if len(start) >= size else await sandbox.read_file(path)
    text = await text_of(sandbox, path, stored := decode(whole))
    part, total = _from_line(text.removeprefix("\ufeff"), first)
    page, last = _page(path, part, first, limit, f"{total:,} lines")
    seen = Seen(path=path, digest=digest_of(whole), how="shown", lines=(first, last, total))
    is_cells = documents.is_notebook(path) and text != stored
    return ToolOutput(content=_CELLS + page if is_cells else page, seen=(seen,))


def _from_line(text: str, first: int) -> tuple[bytes, int]:
    """A page and one byte more, from the start of a line, and how many lines the text has."""
    total = text.count("\n") + (text[-1:] not in ("", "\n"))
    rest = text.split("\n", first - 1)[-1] if first <= total else ""
    return encode(rest[: _PAGE_BYTES + 1])[: _PAGE_BYTES + 1], total


async def text_of(sandbox: Sandbox, path: str, stored: str) -> str:
    """A file as the model reads and edits it. A notebook is parsed in the sandbox."""
    if documents.is_notebook(path):
        return await call_in_sandbox(sandbox, "documents.as_text", path, stored, gives=str)
    return documents.as_text(path, stored)


async def stored_as(sandbox: Sandbox, path: str, stored: str, text: str) -> str:
    """The file that was `stored`, once it holds `text`."""
    if documents.is_notebook(path):
        return await call_in_sandbox(sandbox, "documents.as_stored", path, stored, text, gives=str)
    return documents.as_stored(path, stored, text)


async def _folder(sandbox: Sandbox, path: str, first: int, limit: int) -> ToolOutput:
    listing = await sandbox.communicate(["ls", "-1Ap", f"{path}/"], env={"LC_ALL": "C"})
    if listing.exit.exit_code:
        raise DshdError(listing.stderr[:2000].decode(errors="replace").strip())
    names = split_lines(listing.stdout.decode(errors="replace"))
    page = names[first - 1 :][:limit]
    if not page or first + len(page) <= len(names):
        more = f" Go on with offset={first + len(page)}." if page else ""
        page.append(f"[The folder has {len(names):,} entries.{more}]")
    return ToolOutput(content="".join(page))


async def _image(path: str, kind: str, size: int, context: CallContext) -> ToolOutput:
    about = f"{path} is an image ({kind}, {size:,} bytes)"
    if not context.takes_images:
        raise DshdError(f"{about}, and this model takes no images.")
    content, size = await (await context.sandbox()).read_part(path, LARGEST_IMAGE)
    require_fit(content, size, path)
    data = base64.b64encode(content).decode()
    return ToolOutput(content=f"{about}.", images=(Image(media_type=kind, data=data),))


def _page(path: str, part: bytes, first: int, limit: int, length: str) -> tuple[str, int]:
    """One page of numbered lines, and the number of its last line."""
    lines = split_lines(visible(decode(part.removeprefix(codecs.BOM_UTF8))))
    if not lines and first > 1:
        raise DshdError(f"{path} has fewer than {first} lines.", "Use a lower `offset`.")
    cut_short = len(part) > _PAGE_BYTES
    if cut_short and len(lines) > 1:
        lines.pop()
    page = [f"{numbered(number, line)}\n" for number, line in enumerate(lines[:limit], first)]
    following = first + len(page)
    if cut_short or len(lines) > limit:
        page.append(f"[The file has {length}. Go on with offset={following}.]")
    return "".join(page) or "[The file is empty.]", following - 1
