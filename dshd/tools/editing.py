"""Changing files: `write`, `edit` and `apply_patch`.

None changes a byte that the caller could not see, or writes over a change that it has not seen.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple, Self

import anyio.to_thread
from pydantic import Field, WithJsonSchema, model_validator

from dshd.policy.actions import WORKSPACE, Action, ReadPath, UseTool, WritePath
from dshd.sandbox import Refused, Sandbox
from dshd.tools.base import Arguments, CallContext, Tool, absolute, relative
from dshd.tools.files import FileArguments, stored_as, text_of
from dshd.tools.guest.documents import is_notebook, not_text
from dshd.tools.guest.notebooks import HEADING
from dshd.tools.guest.patch_format import FilePatch, parse_patch, patched_names
from dshd.tools.guest.patching import PatchedFile
from dshd.tools.in_sandbox import call_in_sandbox
from dshd.tools.replace import replace, rewrite
from dshd.tools.seen_files import digest_of
from dshd.tools.syntax import syntax_warnings
from dshd.tools.text import LARGEST_EDIT, changed_lines, decode, encode, unified_diff
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import Display, Seen, ToolOutput

_START_AFRESH = "To replace it all regardless, delete it first."
_KEPT = " It keeps what `read` does not show, such as its line ends. Use bash to change that."


class _Done(NamedTuple):
    """What a call did to one file."""

    said: str
    file: PatchedFile
    seen: Seen | None  # None if it was deleted


class WriteArguments(FileArguments):
    content: str


class Write(Tool[WriteArguments]):
    name = "write"
    description = "Create a file, with its folders, or replace all of it. For a part, use `edit`."
    arguments = WriteArguments
    call_kind = "edit"
    title_arguments = ("path",)

    def actions(self, arguments: WriteArguments, cwd: str) -> Sequence[Action]:
        return [WritePath(absolute(arguments.path, cwd))]

    def subject(self, arguments: WriteArguments) -> str:
        return f"--- (all of the file)\n+++ {arguments.path}\n{_marked('+', arguments.content)}"

    async def run(self, arguments: WriteArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        path = absolute(arguments.path, context.cwd)
        before = await _previous(sandbox, path)
        after = await _in_place_of(before, arguments.content, path, context)
        await sandbox.write_file(path, encode(after))
        verbatim = after == arguments.content
        seen = Seen(path=path, digest=_digest(after), how="written", verbatim=verbatim)
        said = f"Created {path}." if before is None else f"Replaced {path}."
        said += "" if verbatim or before is None else _KEPT
        return await _report(sandbox, [_Done(said, PatchedFile(path, before, after), seen)])


async def _previous(sandbox: Sandbox, path: str) -> str | None:
    try:
        return decode(await sandbox.read_file(path, LARGEST_EDIT))
    except Refused as refusal:
        if refusal.code == "EFBIG":
            raise DshdError(refusal.cause, f"Use bash for it. {_START_AFRESH}") from refusal
        return None  # it is new, or the write says what is wrong


async def _in_place_of(before: str | None, text: str, path: str, context: CallContext) -> str:
    """What to store for `text`, so that nothing is lost that the caller has not seen."""
    sandbox = await context.sandbox()
    if not before:
        return await stored_as(sandbox, path, "", text)
    recalled = context.recall(path)
    knows_every_byte = recalled and recalled.verbatim and recalled.digest == _digest(before)
    is_cells = is_notebook(path) and text.startswith(HEADING)
    if before == text or (knows_every_byte and not is_cells):
        return text
    _require_current(path, before, context, "write it with that change kept. Or use `edit`")
    try:
        shown = await text_of(sandbox, path, before)
        if "\0" in shown:  # however far into the file, it would be lost
            raise not_text(path, len(encode(before)))
        text = await anyio.to_thread.run_sync(rewrite, shown, text)
        return await stored_as(sandbox, path, before, text)
    except DshdError as error:
        raise DshdError(error.cause, f"{error.cure} {_START_AFRESH}") from error


def _require_current(path: str, stored: str, context: CallContext, then: str) -> None:
    recalled = context.recall(path)
    if recalled and not recalled.is_current(_digest(stored)):
        raise DshdError(
            f"{path} {'has' if recalled.digest else 'may have'} changed since you last saw all of "
            "it, and this would undo that change. Nothing was written.",
            f"`read` all of it, then {then}.",
        )


class Replacement(Arguments):
    old: str = Field(min_length=1)
    new: str
    all: bool = False


_REPLACEMENT = {  # written out, since some servers cannot follow a `$ref`
    "type": "object",
    "properties": {
        "old": {"type": "string"},
        "new": {"type": "string"},
        "all": {"type": "boolean"},
    },
    "required": ["old", "new"],
}


class EditArguments(FileArguments):
    old: str | None = Field(None, description="The exact text to replace, without line numbers.")
    new: str | None = None
    all: bool = Field(False, description="Replace every occurrence.")
    edits: list[Annotated[Replacement, WithJsonSchema(_REPLACEMENT)]] | None = Field(
        None, max_length=200, description="Instead, several edits: made in order, all or none."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        one = self.old and self.new is not None
        if (self.old or self.new or self.all) if self.edits else not one:
            raise ValueError("give either `old`, which cannot be empty, and `new`, or `edits`")
        return self

    @property
    def replacements(self) -> list[Replacement]:
        return self.edits or [Replacement(old=self.old or "", new=self.new or "", all=self.all)]


class Edit(Tool[EditArguments]):
    name = "edit"
    description = (
        "Replace text in a file, and see the changed lines. `old` must occur exactly once, unless "
        "`all` is set. Write line ends as \\n; the file keeps its own."
    )
    arguments = EditArguments
    call_kind = "edit"
    title_arguments = ("path",)

    def actions(self, arguments: EditArguments, cwd: str) -> Sequence[Action]:
        path = absolute(arguments.path, cwd)
        return [ReadPath(path), WritePath(path)]  # the result shows lines of the file

    def subject(self, arguments: EditArguments) -> str:
        hunks = (
            f"@@ {'every occurrence' if each.all else 'one place'} @@\n"
            f"{_marked('-', each.old)}{_marked('+', each.new)}"
            for each in arguments.replacements
        )
        return f"--- {arguments.path}\n+++ {arguments.path}\n{''.join(hunks)}"

    async def run(self, arguments: EditArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        path = absolute(arguments.path, context.cwd)
        before = decode(await sandbox.read_file(path, LARGEST_EDIT))
        shown = await text_of(sandbox, path, before)
        text, count = await anyio.to_thread.run_sync(_replace_each, shown, arguments.replacements)
        after = await stored_as(sandbox, path, before, text)
        if after == before:
            outputs = ", but for outputs, which cannot be edited" if text != shown else ""
            raise DshdError(f"The file would stay the same{outputs}.")
        await sandbox.write_file(path, encode(after))
        seen = Seen(path=path, digest=_digest(after), how="edited", before=_digest(before))
        said = f"Edited {path} in {'1 place' if count == 1 else f'{count} places'}."
        return await _report(sandbox, [_Done(said, PatchedFile(path, before, after), seen)])


def _replace_each(text: str, replacements: Sequence[Replacement]) -> tuple[str, int]:
    places = 0
    for number, each in enumerate(replacements, 1):
        try:
            text, count = replace(text, each.old, each.new, everywhere=each.all)
        except DshdError as error:
            if len(replacements) == 1:
                raise
            which = f"Edit {number} of {len(replacements)} failed, so none was made."
            raise DshdError(f"{which} {error.cause}", error.cure) from error
        places += count
    return text, places


class PatchArguments(Arguments):
    input: str = Field(description="From `*** Begin Patch` to `*** End Patch`.")


class ApplyPatch(Tool[PatchArguments]):
    name = "apply_patch"
    description = (
        "Change files with a patch, all of it or none: `*** Add File: PATH`, `*** Delete File: "
        "PATH`, or `*** Update File: PATH` with an optional `*** Move to: PATH` and `@@` hunks."
    )
    arguments = PatchArguments
    call_kind = "edit"
    title_arguments = ("input",)

    def __init__(self, *, listed: bool = True) -> None:
        self.listed = listed

    def actions(self, arguments: PatchArguments, cwd: str) -> Sequence[Action]:
        with suppress(DshdError):  # a patch that cannot be read does nothing
            parts = parse_patch(arguments.input)
            return [*dict.fromkeys(action for part in parts for action in _actions(part, cwd))]
        return []

    def subject(self, arguments: PatchArguments) -> str:
        return arguments.input

    async def run(self, arguments: PatchArguments, context: CallContext) -> ToolOutput:
        parts, sandbox = parse_patch(arguments.input), await context.sandbox()
        paths = {name: absolute(name, context.cwd) for name in patched_names(arguments.input)}
        replacements = {}
        for part in (part for part in parts if part.action != "Update" or part.move_to):
            path = paths[part.path]
            before = await _previous(sandbox, path)
            if part.action == "Add":
                replacements[path] = await _in_place_of(before, part.added_text, path, context)
            elif before:
                _require_current(path, before, context, "send the patch again if it is still right")
        files = await call_in_sandbox(
            sandbox,
            "patching.apply_patch",
            *(arguments.input, paths, replacements),
            gives=list[PatchedFile],
        )
        if not files:
            raise DshdError("The patch changes nothing.")
        sources = {file.path: file.before for file in files}
        moved = {file.moved_from for file in files}
        done = [
            _patched(file, sources, written=file.path in replacements)
            for file in files
            if file.path not in moved or file.after is not None
        ]
        return await _report(sandbox, done)


def _actions(part: FilePatch, cwd: str) -> Iterator[Action]:
    """What one file's part of a patch does. A `tool` rule on `edit` or `write` holds for it too."""
    path = absolute(part.path, cwd)
    yield UseTool(Edit.name if part.action == "Update" else Write.name, needs_allow=False)
    if part.action == "Update":
        yield ReadPath(path)
    yield WritePath(path)
    if part.move_to:
        yield WritePath(absolute(part.move_to, cwd))


def _patched(file: PatchedFile, sources: dict[str, str | None], *, written: bool) -> _Done:
    path, before = file.path, sources.get(file.moved_from or file.path)
    if file.after is None:
        return _Done(f"Deleted {path}.", file, None)
    if written or before is None:
        said = f"{'Created' if before is None else 'Replaced'} {path}."
        seen = Seen(path=path, digest=_digest(file.after), how="written")
    else:
        said = f"Moved {file.moved_from} to {path}." if file.moved_from else f"Edited {path}."
        seen = Seen(path=path, digest=_digest(file.after), how="edited", before=_digest(before))
    return _Done(said, PatchedFile(path, before, file.after), seen)


async def _report(sandbox: Sandbox, done: Sequence[_Done]) -> ToolOutput:
    """The result of a call's changes: a diff for the user, and what the model needs to check."""
    warnings = await syntax_warnings(sandbox, [each.file for each in done])
    diffs = [await _diff(sandbox, each.file) for each in done]
    told: list[str] = []
    for (said, file, seen), diff in zip(done, diffs, strict=True):
        lines = changed_lines(diff) if seen and seen.how == "edited" else ""
        told += filter(None, [said, lines, warnings.get(file.path)])
    only = relative(done[0].file.path, WORKSPACE) if len(done) == 1 and done[0].seen else None
    return ToolOutput(
        content="\n".join(told),
        display=Display(path=only, diff="".join(diffs)),
        seen=tuple(each.seen for each in done if each.seen),
    )


async def _diff(sandbox: Sandbox, file: PatchedFile) -> str:
    name = relative(file.path, WORKSPACE)
    if file.after is None:
        return f"--- a/{name.lstrip('/')}\n+++ /dev/null\n"
    with suppress(DshdError):  # the change is made, even if it cannot be shown
        old = file.before and await text_of(sandbox, file.path, file.before)
        new = await text_of(sandbox, file.path, file.after)
        return await anyio.to_thread.run_sync(unified_diff, name, old, new)
    return ""


def _digest(stored: str) -> str:
    return digest_of(encode(stored))


def _marked(sign: str, text: str) -> str:
    return "".join(f"{sign}{line}\n" for line in text.removesuffix("\n").split("\n"))
