"""Where a home's daemon listens, and the lock that makes it the only one."""

import fcntl
import os
import socket
import stat
from pathlib import Path
from typing import IO

from dshd.config.paths import Home
from dshd.wire.errors import DshdError

_LONGEST_ADDRESS = 100  # bytes; `sun_path` holds 104 on macOS and 108 on Linux


def socket_path(home: Home) -> Path:
    path = home.state / "daemon.sock"
    if len(bytes(path)) <= _LONGEST_ADDRESS:
        return path
    from hashlib import sha256

    # Not $TMPDIR: every client must find the same place.
    folder = Path(f"/tmp/dshd-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise DshdError(
            f"{folder} is not a folder that only you can open.",
            "Remove it, or set DSHD_HOME to a shorter path.",
        )
    return folder / f"{sha256(bytes(path)).hexdigest()[:32]}.sock"


def connect(home: Home) -> socket.socket | None:
    """A connection to the daemon, if one listens."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(socket_path(home)))
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        raise DshdError(
            f"The daemon's socket in {home.state} cannot be opened: {error.strerror}.",
            "Set DSHD_HOME to a folder of your own.",
        ) from error
    return connection


def open_state_file(home: Home, name: str) -> IO[bytes]:
    """Open a file in the state folder to append to, making both if need be."""
    try:
        home.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(home.state / name, "ab", opener=lambda path, flags: os.open(path, flags, 0o600))
    except OSError as error:
        raise DshdError(
            f"dshd cannot write to {home.state}: {error.strerror}.",
            "Free some space there, or set DSHD_HOME to a folder that you can write to.",
        ) from error


def try_lock(home: Home) -> IO[bytes] | None:
    """The daemon's lock, held until the file is closed or the process ends. None if it is taken."""
    lock = open_state_file(home, "daemon.lock")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
