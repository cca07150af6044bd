"""HTTP and server-sent events on the daemon's socket, as plain JSON.

Loading the wire types takes longer than most requests do, so the commands that must be quick use
this in place of the typed `Client`.
"""

import json
import os
import socket
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, unquote, urlencode
from weakref import WeakSet

from dshd import __version__
from dshd.client.launch import daemon_lost, daemon_silent, reach_daemon, wait_for_exit
from dshd.client.response import Response
from dshd.config.paths import Home
from dshd.config.socket import connect
from dshd.wire.errors import Conflict, DshdError, NotFound, UsageError

# These stand in place of a session's id.
NEW = "new"  # one made for the input
LATEST = "latest"  # the newest in the client's project
LATEST_CONVERSATION = "latest-conversation"  # passes over those that only ran commands
LATEST_CHANGES = "latest-changes"  # passes over those whose commands changed no file
LATEST_RUNNING = "latest-running"  # one in a turn, or else the latest conversation

MOST_SESSIONS = 2**31  # the most that one listing may ask for

Query = Mapping[str, object]

_ERRORS = {400: UsageError, 404: NotFound, 409: Conflict}


def session_path(session: str, rest: str = "") -> str:
    if not session.replace("-", "").isalnum() or not session.isascii():
        raise NotFound(f"{session!r} is not a session's id.", "`dshd ls` lists them.")
    return f"/sessions/{session}{rest}"


def id_path(kind: str, name: str) -> str:
    """The URL path of an ask or a grant. `kind` names its route, and the command to list it."""
    if not name.isalnum() or not name.isascii():
        raise NotFound(f"{name!r} is not an id.", f"`dshd {kind}` lists them.")
    return f"/{kind}/{name}"


class Connection:
    """Sends requests to a home's daemon, each on a new socket, and starts it if need be."""

    def __init__(
        self,
        home: Home | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        self._timeout = timeout
        self.env = dict(os.environ if env is None else env)
        self.home = home or Home.find(self.env)
        self.cwd = os.path.abspath(cwd or ".")
        self._sockets: WeakSet[socket.socket] = WeakSet()

    def hang_up(self) -> None:
        """End the requests that other threads are waiting on."""
        for open_socket in list(self._sockets):
            with suppress(OSError):  # it has just ended by itself
                open_socket.shutdown(socket.SHUT_RDWR)

    def daemon_runs(self) -> bool:
        """Whether a daemon listens. Unlike a request, this never starts one."""
        if found := connect(self.home):
            found.close()
        return found is not None

    def project(self) -> str:
        """The root of the project that `cwd` is in."""
        return str(self.call("GET", "/project"))

    def settings(self, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """What goes with a request that starts a turn. Without `options`, the last turn's hold."""
        return {"options": options, "env": self.env}

    def call(self, method: str, path: str, body: object = None, query: Query | None = None) -> Any:
        return json.loads(self.fetch(method, path, body, query))

    def fetch(
        self, method: str, path: str, body: object = None, query: Query | None = None
    ) -> bytes:
        with self._request(method, path, body, query) as response:
            return response.read()

    def stream(
        self, method: str, path: str, body: object = None, query: Query | None = None
    ) -> Generator[tuple[str, str], None, None]:
        """Each event's name and data. A logged event has no name."""
        with self._request(method, path, body, query) as response:
            for name, data in response.frames():
                if name == "end":
                    return
                if name == "problem":
                    raise DshdError(**json.loads(data))
                yield name, data
        raise daemon_lost(self.home)

    @contextmanager
    def _request(
        self, method: str, path: str, body: object, query: Query | None
    ) -> Iterator[Response]:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        content = b"" if body is None else json.dumps(body).encode()
        head = (
            f"{method} {quote(path)}?{urlencode(given)} HTTP/1.1\r\n"
            "host: dshd\r\n"
            "content-type: application/json\r\n"
            f"content-length: {len(content)}\r\n"
            f"dshd-cwd: {quote(os.fsencode(self.cwd))}\r\n"
        )
        groups = " ".join(map(str, os.getgroups()))
        identity = f"dshd-version: {__version__}\r\ndshd-groups: {groups}\r\n"
        with self._exchange(head + identity, content) as response:
            if not (older_daemon := response.headers.get("dshd-retiring")):
                yield _checked(response)
                return
        wait_for_exit(self.home, int(older_daemon))
        with self._exchange(head, content) as response:  # with no version, any daemon will answer
            yield _checked(response)

    @contextmanager
    def _exchange(self, head: str, content: bytes) -> Iterator[Response]:
        with reach_daemon(self.home) as daemon:
            daemon.settimeout(self._timeout)
            self._sockets.add(daemon)
            try:
                daemon.sendall(f"{head}\r\n".encode() + content)
                yield Response(daemon)
            except ConnectionError as error:
                raise daemon_lost(self.home) from error
            except TimeoutError as error:
                raise daemon_silent(self.home) from error


def _checked(response: Response) -> Response:
    if warning := response.headers.get("dshd-warning"):
        print(f"dshd: {unquote(warning)}", file=sys.stderr)
    if response.status >= 400:
        problem = json.loads(response.read())
        raise _ERRORS.get(response.status, DshdError)(problem["cause"], problem["cure"])
    return response
