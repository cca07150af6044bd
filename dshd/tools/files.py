"""Reading, writing and editing one file."""

import base64
import codecs
from collections.abc import Sequence

import anyio.to_thread
from pydantic import Field

from dshd.config.limits import MIB
from dshd.policy.actions import WORKSPACE, Action, ReadPath, WritePath
from dshd.sandbox import Refused, Sandbox
from dshd.tools.base import Arguments, CallContext, Tool
from dshd.tools.paths import absolute, relative
from dshd.tools.replace import replace
from dshd.tools.text import decode, encode, split_lines, unified_diff, visible
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import Display, ToolOutput
from dshd.wire.images import LARGEST_IMAGE, image_type
from dshd.wire.messages import Image

_PAGE_LINES = 2000
_PAGE_BYTES = 60_000
_LONGEST_LINE = 2000
_LARGEST_EDIT = 16 * MIB


class FileArguments(Arguments):
    path: str = Field(min_length=1, max_length=4096)


class ReadArguments(FileArguments):
    offset: int = Field(1, ge=0, description="The first line to show, counting from 1.")
    limit: int = Field(_PAGE_LINES, ge=1, description="The most lines to show.")


class Read(Tool[ReadArguments]):
    name = "read"
    description = (
        "Read a text file, a page at a time, or view an image. Each line comes after its number "
        "and a tab, which are not part of the file."
    )
    parallel_safe = True
    only_reads = True
    arguments = ReadArguments

    def actions(self, arguments: ReadArguments, cwd: str) -> Sequence[Action]:
        return [ReadPath(absolute(arguments.path, cwd))]

    async def run(self, arguments: ReadArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        path = absolute(arguments.path, context.cwd)
        first = max(arguments.offset, 1)
        part, size = await sandbox.read_part(path, _PAGE_BYTES + 1, skip_lines=first - 1)
        if kind := image_type(part):
            return await _image(path, kind, size, context)
        _require_text(path, part, size)
        if not size and not part:
            return ToolOutput(content="[The file is empty.]")
        if not part:
            raise DshdError(f"{path} has fewer than {first} lines.", "Use a lower `offset`.")
        return ToolOutput(content=_page(part, first, arguments.limit, size))


async def _image(path: str, kind: str, size: int, context: CallContext) -> ToolOutput:
    about = f"{path} is an image ({kind}, {size:,} bytes)"
    if not context.takes_images:
        raise DshdError(f"{about}, and this model takes no images.")
    if size > LARGEST_IMAGE:
        raise DshdError(f"{about}.", f"Scale it to under {LARGEST_IMAGE:,} bytes.")
    sandbox = await context.sandbox()
    data = base64.b64encode(await sandbox.read_file(path, LARGEST_IMAGE)).decode()
    return ToolOutput(content=f"{about}.", images=(Image(media_type=kind, data=data),))


def _require_text(path: str, content: bytes, size: int) -> None:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DshdError(f"{path} is UTF-16 text.", "Use bash for it, with `iconv -f utf-16`.")
    if b"\0" in content[:8000]:  # as git decides
        raise DshdError(f"{path} is a binary file of {size:,} bytes.", "Use bash for it.")


def _page(part: bytes, first: int, limit: int, size: int) -> str:
    lines = split_lines(visible(decode(part.removeprefix(codecs.BOM_UTF8))))
    cut_short = len(part) > _PAGE_BYTES
    if cut_short and len(lines) > 1:
        lines.pop()
    page = []
    for number, line in enumerate(lines[:limit], first):
        line = line.removesuffix("\n").removesuffix("\r")
        cut = " [The rest of this line is left out.]" if len(line) > _LONGEST_LINE else ""
        page.append(f"{number}\t{line[:_LONGEST_LINE]}{cut}\n")
    if cut_short or len(lines) > limit:
        page.append(f"[The file has {size:,} bytes. Go on with offset={first + len(page)}.]")
    return "".join(page)


class WriteArguments(FileArguments):
    content: str


class Write(Tool[WriteArguments]):
    name = "write"
    description = "Create a file, with its folders, or replace all of it. For a part, use `edit`."
    arguments = WriteArguments

    def actions(self, arguments: WriteArguments, cwd: str) -> Sequence[Action]:
        return [WritePath(absolute(arguments.path, cwd))]

    def subject(self, arguments: WriteArguments) -> str:
        return f"--- (all of the file)\n+++ {arguments.path}\n{_marked('+', arguments.content)}"

    async def run(self, arguments: WriteArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        path = absolute(arguments.path, context.cwd)
        before, verb = await _previous(sandbox, path)
        await sandbox.write_file(path, arguments.content.encode())
        return await _changed(f"{verb} {path}.", path, before, arguments.content)


async def _previous(sandbox: Sandbox, path: str) -> tuple[str | None, str]:
    try:
        return decode(await sandbox.read_file(path, _LARGEST_EDIT)), "Replaced"
    except Refused as refusal:  # only the diff needs it; the write says what is wrong
        return None, "Created" if refusal.code == "ENOENT" else "Replaced"


class EditArguments(FileArguments):
    old: str = Field(min_length=1, description="The exact text to replace, without line numbers.")
    new: str
    all: bool = Field(False, description="Replace every occurrence.")


class Edit(Tool[EditArguments]):
    name = "edit"
    description = (
        "Replace text in a file. `old` must occur exactly once, unless `all` is set. Write line "
        "ends as \\n; the file keeps its own."
    )
    arguments = EditArguments

    def actions(self, arguments: EditArguments, cwd: str) -> Sequence[Action]:
        path = absolute(arguments.path, cwd)
        return [ReadPath(path), WritePath(path)]  # a failed match shows the nearest lines

    def subject(self, arguments: EditArguments) -> str:
        where = "every occurrence" if arguments.all else "one place"
        change = _marked("-", arguments.old) + _marked("+", arguments.new)
        return f"--- {arguments.path}\n+++ {arguments.path}\n@@ {where} @@\n{change}"

    async def run(self, arguments: EditArguments, context: CallContext) -> ToolOutput:
        if arguments.old == arguments.new:
            raise DshdError("`old` and `new` are the same, so nothing would change.")
        sandbox = await context.sandbox()
        path = absolute(arguments.path, context.cwd)
        content = await sandbox.read_file(path, _LARGEST_EDIT)
        _require_text(path, content, len(content))
        before = decode(content)
        after, count = await anyio.to_thread.run_sync(
            lambda: replace(before, arguments.old, arguments.new, everywhere=arguments.all)
        )
        await sandbox.write_file(path, encode(after))
        places = "1 place" if count == 1 else f"{count} places"
        return await _changed(f"Edited {path} in {places}.", path, before, after)


def _marked(sign: str, text: str) -> str:
    return "".join(f"{sign}{line}\n" for line in text.removesuffix("\n").split("\n"))


async def _changed(content: str, path: str, before: str | None, after: str) -> ToolOutput:
    name = relative(path, WORKSPACE)
    diff = await anyio.to_thread.run_sync(unified_diff, name, before, after)
    return ToolOutput(content=content, display=Display(path=name, diff=diff))
