"""Tells the model at once when a change of its has broken a file's syntax."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from dshd.sandbox import Sandbox
from dshd.tools.guest.patching import PatchedFile
from dshd.verify.parsing import faults
from dshd.wire.errors import DshdError

# Leave to write a file is no leave to run one, so none of the project's own parsers is asked.
_faults = partial(faults, timeout=10, use_project=False)


async def syntax_warnings(sandbox: Sandbox, files: Sequence[PatchedFile]) -> dict[str, str]:
    """Warnings by path. A file that parses, never did or cannot be checked gets none."""
    with suppress(DshdError):
        found = await _faults(sandbox, {file.path: file.after for file in files if file.after})
        earlier = {file.path: file.before for file in files if file.before and file.path in found}
        never_did = await _faults(sandbox, earlier)
        return {
            path: f"[Warning: {path} was saved, but does not parse: {fault}]"
            for path, fault in found.items()
            if path not in never_did
        }
    return {}
