"""Keeps a command's output: its two ends in memory and, if it is long, the whole in a file."""

import os
from contextlib import suppress

from .excerpt import Excerpt
from .loop import Callback, Loop
from .streams import discard, waiting, widen

FOLDER = "/tmp/dshd-output"
# More is a runaway. It would push out all other output, and wait for the kernel to find the pages.
_LARGEST_FILE = 64 << 20

_buffer = memoryview(bytearray(1 << 20))


class OutputFiles:
    """Shares a budget of bytes among the files. The oldest finished ones make way for new."""

    def __init__(self, budget: int) -> None:
        self._free = budget
        self._finished: list[tuple[str, int]] = []
        with suppress(OSError):  # from before a restart
            for entry in sorted(os.scandir(FOLDER), key=lambda entry: entry.stat().st_mtime):
                self._finished.append((entry.path, entry.stat().st_size))
                self._free -= entry.stat().st_size

    def reserve(self, size: int) -> bool:
        while self._free < size and self._finished:
            path, freed = self._finished.pop(0)
            self._free += freed
            with suppress(OSError):
                os.unlink(path)
        if self._free < size:
            return False
        self._free -= size
        return True

    def finished(self, path: str, size: int) -> None:
        self._finished.append((path, size))


class OutputFile:
    """A file with one command's output, written until it is full or there is no room."""

    def __init__(self, files: OutputFiles) -> None:
        self._files = files
        self._path = f"{FOLDER}/{os.urandom(4).hex()}.log"
        self._size = 0
        self._whole = False
        self._fd: int | None = None
        with suppress(OSError):
            os.makedirs(FOLDER, exist_ok=True)
            self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
            self._whole = True

    def add(self, data: bytes | memoryview) -> None:
        if self._fd is None:
            return
        self._whole = False
        if self._size < _LARGEST_FILE and self._files.reserve(len(data)):
            self._size += len(data)
            with suppress(OSError):
                self._whole = os.write(self._fd, data) == len(data)
        if not self._whole:
            self.close()

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
            self._files.finished(self._path, self._size)

    def hint(self) -> str:
        if not os.path.exists(self._path):
            return ""
        if self._whole:
            return f" The whole output is in {self._path}"
        return f" There was room for only its first {self._size:,} bytes, in {self._path}"


class Capture:
    """Reads one command's output from a pipe."""

    def __init__(self, loop: Loop, fd: int, files: OutputFiles, *, always_file: bool) -> None:
        self.on_output: Callback = lambda: None
        self.excerpt = Excerpt()
        self._loop = loop
        self._fd = fd
        self._files = files
        self._file = OutputFile(files) if always_file else None
        os.set_blocking(fd, False)
        loop.watch(fd, self._read)

    def _read(self, most: int = len(_buffer)) -> None:
        try:
            data = _buffer[: os.readv(self._fd, [_buffer[:most]])]
        except BlockingIOError:
            return
        if not data:
            self._loop.unwatch(self._fd)
            return
        if self._file is None and not self.excerpt.fits(len(data)):
            self._file = OutputFile(self._files)
            self._file.add(bytes(self.excerpt.kept))
            widen(self._fd, len(_buffer))
        if self._file is not None:
            self._file.add(data)
        self.excerpt.add(data)
        self.on_output()

    def finish(self) -> None:
        """Take what the pipe holds now, without waiting for children that keep it open."""
        if left := waiting(self._fd):
            self._read(left)
        discard(self._loop, self._fd)
        if self._file is not None:
            self._file.close()

    def take(self) -> str:
        """The output since the last time."""
        excerpt, self.excerpt = self.excerpt, Excerpt()
        return excerpt.text(self._file.hint() if self._file else "")
