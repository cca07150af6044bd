"""Starting the daemon on demand, and waiting for it to go."""

import os
import socket
import time
from contextlib import suppress

from dshd.config.paths import Home
from dshd.config.socket import connect, open_state_file, try_lock
from dshd.config.startup import PYTHON_MODULE
from dshd.wire.errors import DshdError

DAEMON_COMMAND = (*PYTHON_MODULE, "dshd.daemon")
_OUTPUT = "daemon.log"
_START_SECONDS = 60


def absolute_search_path() -> str:
    """PATH without its relative entries, which could find a program that a model has written."""
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))


def daemon_environment(home: Home) -> dict[str, str]:
    """This process's environment, without the keys and settings that each client sends."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("DSHD_") and not name.endswith("_API_KEY")
    }
    env["PATH"] = absolute_search_path()
    env["MALLOC_ARENA_MAX"] = "1"  # or glibc keeps a heap for each thread, long after a busy spell
    if home.config == home.state:
        env["DSHD_HOME"] = str(home.state)
    return env


def reach_daemon(home: Home) -> socket.socket:
    """A connection to the daemon, which is started if none listens."""
    return connect(home) or _start_daemon(home)


def start_daemon_early() -> None:
    """Have the daemon load while this process does. It listens long before it can answer."""
    with suppress(DshdError, OSError):  # the request will meet it again, and report it
        reach_daemon(Home.find()).close()


def _start_daemon(home: Home) -> socket.socket:
    """Connect to a new daemon. When several start at once, the lock leaves one."""
    import subprocess

    with open_state_file(home, _OUTPUT) as output:
        daemon = subprocess.Popen(
            DAEMON_COMMAND,
            cwd="/",
            env=daemon_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        exited = daemon.poll() is not None
        if connection := connect(home):
            return connection
        if exited:
            raise daemon_lost(home)
        time.sleep(0.005)
    daemon.kill()
    raise daemon_silent(home)


def daemon_silent(home: Home) -> DshdError:
    return DshdError(
        "A daemon holds this home's lock and does not answer.",
        f"End the process that has {home.state / 'daemon.lock'} open, then try again.",
    )


def daemon_lost(home: Home) -> DshdError:
    output = home.state / _OUTPUT
    said = output.read_text(errors="replace").splitlines() if output.exists() else []
    last_words = f" It last said: {said[-1]}" if said else ""
    return DshdError(
        f"The daemon stopped.{last_words}",
        f"See {output}. The next command starts it again, and `dshd ls` lists the sessions.",
    )


def wait_for_exit(home: Home, pid: int) -> None:
    """Return once the daemon `pid` has let go of the home."""
    while (lock := try_lock(home)) is None:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return  # a new daemon already has the lock
        time.sleep(0.01)
    lock.close()
