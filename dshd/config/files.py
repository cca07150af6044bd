"""Writing dshd's own small files of state and config."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from dshd.config.durability import sync_to_disk
from dshd.wire.errors import DshdError


def write_atomically(path: Path, content: bytes, *, sync: bool = True) -> None:
    """Replace a file whole or not at all. With `sync`, that holds even through a power cut."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            with open(Path(scratch, path.name), "wb") as draft:
                draft.write(content)
                if sync:
                    draft.flush()
                    sync_to_disk(draft.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft.name)
            os.replace(draft.name, path)
    except OSError as error:
        raise DshdError(
            f"{path} cannot be saved: {error.strerror}.",
            f"Make sure that you can write to {path.parent}, and that its disk has room.",
        ) from error
