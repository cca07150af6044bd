"""Requests and event streams as wire types. Each subject's part of the client builds on this."""

import base64
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from dshd.client.connection import Connection, Query
from dshd.wire import api
from dshd.wire.base import Wire
from dshd.wire.events import Event, Payload, parse_event
from dshd.wire.notices import Notice
from dshd.wire.options import Options, Settings

W = TypeVar("W", bound=Wire)


class Output(NamedTuple):
    """Bytes that a command wrote, when a call is made with `relay`."""

    stream: str
    data: bytes


Item = Event[Payload] | Notice | Output | api.TurnReport


class TypedConnection(Connection):
    def _with(self, options: Options | None) -> Settings:
        return Settings(options=options, env=self.env)

    def _get(self, kind: type[W], path: str, query: Query | None = None) -> W:
        return kind.model_validate(self.call("GET", path, query=query))

    def _list(self, kind: type[W], path: str, query: Query | None = None) -> list[W]:
        return [kind.model_validate(item) for item in self.call("GET", path, query=query)]

    def _post(self, kind: type[W], path: str, body: Wire | None = None) -> W:
        return kind.model_validate(self.call("POST", path, body and body.model_dump()))

    def _items(
        self, method: str, path: str, body: Wire | None = None, query: Query | None = None
    ) -> Iterator[Item]:
        return read_items(self.stream(method, path, body and body.model_dump(), query))


def read_items(frames: Iterable[tuple[str, str]]) -> Iterator[Item]:
    for name, data in frames:
        if not name:
            yield parse_event(data)
        elif name == "notice":
            yield Notice.model_validate(json.loads(data))
        elif name == "report":
            yield api.TurnReport.model_validate(json.loads(data))
        elif name in ("stdout", "stderr"):
            yield Output(name, base64.b64decode(data))
