"""What makes a process the home's one daemon: the lock, and the listening socket."""

import os
import socket
import sys
import time
from typing import IO, NamedTuple, NoReturn

from dshd.config.paths import Home
from dshd.config.socket import connect, socket_path, try_lock
from dshd.wire.errors import DshdError

_HANDED_ON = "DSHD_DESCRIPTORS"


class Post(NamedTuple):
    lock: IO[bytes]
    listener: socket.socket

    @classmethod
    def take(cls, home: Home) -> "Post":
        if not (handed_on := os.environ.pop(_HANDED_ON, "")):
            return cls(_take_lock(home), _listen(home))
        lock, listener = map(int, handed_on.split())
        for descriptor in (lock, listener):
            os.set_inheritable(descriptor, False)
        return cls(open(lock, "ab"), socket.socket(fileno=listener))

    def hand_on(self) -> NoReturn:
        """Start this program afresh in the same process. Clients that call meanwhile just wait."""
        descriptors = [each.fileno() for each in self]
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        env = os.environ | {_HANDED_ON: " ".join(map(str, descriptors))}
        os.execve(sys.executable, sys.orig_argv, env)


def _take_lock(home: Home) -> IO[bytes]:
    """Waits for a daemon that is on its way out, and gives way to one that answers."""
    while (lock := try_lock(home)) is None:
        if rival := connect(home):
            rival.close()
            raise DshdError("A daemon already runs for this home.", "Run `dshd daemon stop` first.")
        time.sleep(0.02)
    return lock


def _listen(home: Home) -> socket.socket:
    path = socket_path(home)
    path.unlink(missing_ok=True)  # with the lock held, it can only be a dead daemon's
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)  # nobody can connect before `listen`
    listener.listen(socket.SOMAXCONN)
    return listener
