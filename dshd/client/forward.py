"""Showing a server in the sandbox on this machine's loopback."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from dshd.client.connection import session_path
from dshd.client.typed import TypedConnection


class Forward(NamedTuple):
    port: int  # on 127.0.0.1
    misses: Iterator[str]  # why connections did not get through; it ends when the daemon stops


class Forwarding(TypedConnection):
    @contextmanager
    def forward(self, session: str, port: int, host_port: int = 0) -> Iterator[Forward]:
        """The port is open until the block ends. A `host_port` of 0 picks a free one."""
        query = {"port": port, "host_port": host_port}
        with closing(self.stream("POST", session_path(session, "/forward"), query=query)) as events:
            yield Forward(int(next(events)[1]), (json.loads(data) for _, data in events))
