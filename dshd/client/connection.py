"""HTTP and server-sent events on the daemon's socket, with the standard library alone.

The CLI sends its first request through this before it has imported anything heavy.
"""

import json
import os
import socket
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.parse import quote, unquote, urlencode
from weakref import WeakSet

from dshd import __version__
from dshd.client.launch import daemon_lost, daemon_silent, start_daemon, wait_for_exit
from dshd.config.paths import Home
from dshd.config.socket import connect
from dshd.wire.errors import Conflict, DshdError, NotFound, UsageError

# In place of a session's id: the newest session of the client's project, or one made for the input.
LATEST, NEW = "latest", "new"
Query = Mapping[str, object]

_ERRORS = {400: UsageError, 404: NotFound, 409: Conflict}


def session_path(session: str, rest: str = "") -> str:
    if not session.isalnum() or not session.isascii():
        raise NotFound(f"{session!r} is not a session's id.", "`dshd ls` lists them.")
    return f"/sessions/{session}{rest}"


def id_path(kind: str, name: str) -> str:
    """`kind` is both the route and the command that lists its ids."""
    if not name.isalnum() or not name.isascii():
        raise NotFound(f"{name!r} is not an id.", f"`dshd {kind}` lists them.")
    return f"/{kind}/{name}"


class Connection:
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
        """Unlike all else here, this never starts it."""
        if found := connect(self.home):
            found.close()
        return found is not None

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
            name = ""
            for line in response:
                field, _, value = line.decode().rstrip("\n").partition(": ")
                if field == "event":
                    name = value
                elif field == "data" and line.endswith(b"\n"):
                    if name == "end":
                        return
                    if name == "problem":
                        raise DshdError(**json.loads(value))
                    yield name, value
                    name = ""
        raise daemon_lost(self.home)

    @contextmanager
    def _request(
        self, method: str, path: str, body: object, query: Query | None
    ) -> Iterator[HTTPResponse]:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        target = f"{quote(path)}?{urlencode(given, doseq=True)}"
        headers = {
            "content-type": "application/json",
            "dshd-cwd": quote(os.fsencode(self.cwd)),
            "dshd-version": __version__,
        }
        content = None if body is None else json.dumps(body)
        with closing(HTTPConnection("dshd")) as http:

            def ask() -> HTTPResponse:
                http.sock = connect(self.home) or start_daemon(self.home)
                http.sock.settimeout(self._timeout)
                self._sockets.add(http.sock)
                http.request(method, target, content, headers)
                return http.getresponse()

            try:
                response = ask()
                if older_daemon := response.getheader("dshd-retiring"):
                    http.close()
                    wait_for_exit(self.home, int(older_daemon))
                    del headers["dshd-version"]  # whoever answers next will do
                    response = ask()
                yield _checked(response)
            except (ConnectionError, HTTPException) as error:
                raise daemon_lost(self.home) from error
            except TimeoutError as error:
                raise daemon_silent(self.home) from error


def _checked(response: HTTPResponse) -> HTTPResponse:
    if warning := response.getheader("dshd-warning"):
        print(f"dshd: {unquote(warning)}", file=sys.stderr)
    if response.status >= 400:
        problem = json.load(response)
        raise _ERRORS.get(response.status, DshdError)(problem["cause"], problem["cure"])
    return response
