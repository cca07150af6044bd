"""Reads and writes files, a piece at a time so that other calls go on."""

import errno
import os
import stat
from contextlib import suppress

from .frames import CHUNK, Lane
from .link import Request, ServedCall


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "Is a folder")
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Is not a regular file")


class Reader:
    def __init__(self, call: ServedCall, request: Request) -> None:
        self._call = call
        self._path: str = request["path"]
        self._lines_to_skip: int = request["skip"]
        self._left: int = request["most"]
        details = os.stat(self._path)
        _require_regular(details.st_mode)
        self._size = details.st_size
        if request["whole"] and self._size > self._left:
            raise OSError(errno.EFBIG, f"Is over the limit of {self._left:,} bytes")
        self._fd = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        call.on_stop = self._finish
        call.on_credit[Lane.OUT] = self._resume
        self._resume()

    def _resume(self) -> None:
        self._call.loop.after(0, self._step)

    def _step(self) -> None:
        data = b""
        with self._call.refusing(self._path):
            data = os.read(self._fd, min(CHUNK, self._call.credit[Lane.OUT]))
        if wanted := self._skip(data)[: self._left]:
            self._left -= len(wanted)
            self._call.send_data(Lane.OUT, wanted)
        if not data or not self._left:
            self._finish()
        elif self._call.credit[Lane.OUT]:
            self._resume()

    def _skip(self, data: bytes) -> bytes:
        skipped = min(self._lines_to_skip, data.count(b"\n"))
        self._lines_to_skip -= skipped
        return b"" if self._lines_to_skip else data.split(b"\n", skipped)[-1]

    def _finish(self) -> None:
        self._call.loop.cancel(self._step)
        os.close(self._fd)
        self._call.reply(size=self._size)


class Writer:
    """Writes beside the file and renames, so that a stop or a full disk leaves the old one."""

    def __init__(self, call: ServedCall, request: Request) -> None:
        self._call = call
        self._path: str = request["path"]
        self._target = os.path.realpath(self._path)
        mode = self._existing_mode()
        folder = os.path.dirname(self._target)
        os.makedirs(folder, exist_ok=True)
        self._draft = f"{folder}/.dshd-{os.urandom(6).hex()}"
        self._fd = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        if mode is not None:
            os.fchmod(self._fd, stat.S_IMODE(mode))
        call.on_input = self._write
        call.on_stop = self._close

    def _existing_mode(self) -> int | None:
        try:
            mode = os.stat(self._target).st_mode
        except FileNotFoundError:
            return None
        _require_regular(mode)
        if not os.access(self._target, os.W_OK):
            raise OSError(errno.EACCES, "Is read-only")
        return mode

    def _write(self, data: bytes) -> None:
        with self._call.refusing(self._path):
            if data:
                unwritten = memoryview(data)
                while unwritten:
                    unwritten = unwritten[os.write(self._fd, unwritten) :]
                self._call.grant(len(data))
                return
            os.rename(self._draft, self._target)
        self._close()

    def _close(self) -> None:
        os.close(self._fd)
        with suppress(OSError):
            os.unlink(self._draft)
        self._call.reply()
