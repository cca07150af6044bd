"""The OpenAPI document is valid, and what the daemon really sends fits it."""

import json

import httpx
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from dshd.config.socket import socket_path
from dshd.llm.scripted import Reply
from dshd.wire.events import PAYLOADS
from tests.support.harness import bash


@pytest.fixture
def document(dshd):
    return dshd.client.call("GET", "/openapi.json")


def check(document, schema, value):
    Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def test_the_document_is_valid_and_has_every_event_type_and_one_error_body(document):
    validate(document)
    schemas = document["components"]["schemas"]
    assert schemas["Event"]["discriminator"]["mapping"].keys() == PAYLOADS.keys()
    for methods in document["paths"].values():
        for operation in methods.values():
            assert operation["description"]
            assert operation["responses"].keys() == {"200", "default"}
            assert all(reply["content"] for reply in operation["responses"].values())


def test_real_replies_streams_and_errors_fit_the_document(dshd, model, document):
    model.script = [Reply("Writing.", [bash("echo hi | tee a.txt")], reasoning="Easy.")]
    session = dshd.client.run("go").session
    transport = httpx.HTTPTransport(uds=str(socket_path(dshd.client.home)))

    def get(path, status=200, **query):
        with httpx.Client(transport=transport) as http:
            reply = http.get(f"http://dshd{path.format(session=session)}", params=query)
        assert reply.status_code == status
        replies = document["paths"][path]["get"]["responses"]
        bodies = replies.get(str(status), replies["default"])["content"]
        return reply, bodies[reply.headers["content-type"].partition(";")[0]]["schema"]

    for rest in ("", "/tail", "/report", "/stats", "/changes"):
        reply, schema = get("/sessions/{session}" + rest)
        check(document, schema, reply.json())
    reply, schema = get("/sessions/{session}/patch")
    check(document, schema, reply.text)
    reply, schema = get("/sessions/{session}/events", 400, start=-1)
    check(document, schema, reply.json())

    reply, schema = get("/sessions/{session}/events", reports=True)
    frames = [
        dict(line.split(": ", 1) for line in frame.split("\n"))
        for frame in reply.text.removesuffix("\n\n").split("\n\n")
    ]
    check(document, schema, frames)
    assert [frame.get("event") for frame in frames[-3:]] == [None, "report", "end"]
    for frame in frames[:-2]:
        check(document, {"$ref": "#/components/schemas/Event"}, json.loads(frame["data"]))
