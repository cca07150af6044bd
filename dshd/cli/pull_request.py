"""`dshd log --summary`."""

import json

import click

from dshd.client.connection import Connection, session_path
from dshd.presentation.masking import Masker
from dshd.presentation.pull_request import pull_request
from dshd.wire.api import SessionInfo, Stats
from dshd.wire.events.loop import AssistantChunk


def print_summary(connection: Connection, name: str) -> None:
    info = SessionInfo.model_validate(connection.call("GET", session_path(name)))
    path = session_path(info.id)
    stream = connection.stream("GET", f"{path}/events", query={"reports": True})
    frames = [(kind, json.loads(data)) for kind, data in stream]
    record = {
        "events": [e for kind, e in frames if not kind and e["type"] != AssistantChunk.type],
        "reports": [report for kind, report in frames if kind == "report"],
        "files": connection.call("GET", f"{path}/changes"),
    }
    stats = Stats.model_validate(connection.call("GET", f"{path}/stats"))
    click.echo(pull_request(record, info, stats, Masker(connection.env)))
