"""The changes that another agent reports. It may give a whole file, or only a piece of one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import anyio.to_thread
from acp import schema

from dshd.config.limits import MIB
from dshd.policy.actions import WORKSPACE
from dshd.sandbox import Refused, Sandbox
from dshd.tools.base import absolute, relative
from dshd.tools.text import decode, unified_diff

MOST_DIFFS = 20  # that are shown of one call

_LARGEST_FILE = MIB
_NUMBERS = re.compile(r"^@@ .*", re.MULTILINE)


def as_reported(changes: Sequence[schema.Diff]) -> str:
    """A diff without line numbers, but for a new file, since a piece could be from anywhere."""
    return "".join(map(_diff_of_piece, changes[:MOST_DIFFS]))


async def in_place(changes: Sequence[schema.Diff], sandbox: Sandbox, cwd: str) -> str:
    """The diff that the changes will make to the sandbox's files, so ask before they are made."""
    by_file, diffs = defaultdict(list), []
    for change in changes[:MOST_DIFFS]:
        by_file[absolute(change.path, cwd)].append(change)
    for path, pieces in by_file.items():
        diff = None
        with suppress(Refused):  # it is new, or large
            before = decode(await sandbox.read_file(path, _LARGEST_FILE))
            diff = await anyio.to_thread.run_sync(_diff_of_file, path, before, pieces)
        diffs.append(diff or as_reported(pieces))
    return "".join(diffs)


def _diff_of_file(path: str, before: str, pieces: Sequence[schema.Diff]) -> str | None:
    """None unless each piece has just one place in the file."""
    after = before
    for piece in pieces:
        if piece.old_text is None:
            after = piece.new_text
        elif after.count(piece.old_text) == 1:
            after = after.replace(piece.old_text, piece.new_text)
        else:
            return None
    return unified_diff(relative(path, WORKSPACE), before, after)


def _diff_of_piece(piece: schema.Diff) -> str:
    old, new = piece.old_text and _ended(piece.old_text), _ended(piece.new_text)
    diff = unified_diff(relative(piece.path, WORKSPACE), old, new)
    return diff if old is None else _NUMBERS.sub("@@ a part of the file @@", diff)


def _ended(text: str) -> str:
    """A piece that ends within a line does not end the file."""
    return text and text.removesuffix("\n") + "\n"
