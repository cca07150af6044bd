"""Runs bash in a terminal, for `dshd shell`. It is a command of its own, not part of the worker.

Each line of its input is JSON with keys that were typed, or a new size. Its output is the screen's.
"""

import base64
import fcntl
import json
import os
import pty
import select
import struct
import sys
import termios
import threading
from contextlib import suppress


def resize(terminal: int, size: list[int]) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))


def pass_keys(terminal: int) -> None:
    with open(0, "rb", closefd=False) as lines, suppress(OSError):
        for message in map(json.loads, lines):
            if size := message.get("size"):
                resize(terminal, size)
            typed = base64.b64decode(message["typed"])
            while typed:
                typed = typed[os.write(terminal, typed) :]


def show(terminal: int, wait: float) -> bool:
    """Pass on some output, and say whether there was any."""
    with suppress(OSError):  # its other end has closed
        if select.select([terminal], [], [], wait)[0]:
            sys.stdout.buffer.write(data := os.read(terminal, 1 << 16))
            sys.stdout.buffer.flush()
            return bool(data)
    return False


def main() -> None:
    shell, terminal = pty.fork()
    if not shell:
        resize(0, json.loads(sys.argv[1]))
        os.execvp("bash", ["bash", "-i"])
    threading.Thread(target=pass_keys, args=[terminal], daemon=True).start()
    # Not until the terminal closes: a job that was left running keeps it open.
    while not (ended := os.waitpid(shell, os.WNOHANG))[0]:
        show(terminal, 0.1)
    for _ in range(64):
        show(terminal, 0)
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
