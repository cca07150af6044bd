"""What the model layer's tests share."""

import json

from dshd.config.models import resolve_model
from dshd.llm import DIALECTS, RequestEncoder, assemble
from dshd.llm.reader import ReplyReader
from dshd.wire.chunks import Finish
from dshd.wire.events.loop import RequestHeader
from dshd.wire.messages import Prompt, Route, ToolSpec

BASH = ToolSpec(
    name="bash",
    description="Runs a command.",
    parameters={"type": "object", "properties": {"command": {"type": "string"}}},
)


def route(dialect="chat", **changes):
    usual = {"provider": "custom", "base_url": "http://m.test/v1", "model": "m"}
    return Route(**usual | {"dialect": dialect, "context_window": 200_000} | changes)


def header(route, tools=(BASH,)):
    return RequestHeader(route=route, system="Be brief.", tools=tools)


def sent(route, *messages, tools=(BASH,)):
    """The body that these messages make, decoded."""
    return json.loads(RequestEncoder(header(route, tools)).encode(messages).body)


def sse(*events):
    """Dicts become events; bytes go in as they are."""
    return b"".join(
        e if isinstance(e, bytes) else b"data: %s\n\n" % json.dumps(e).encode() for e in events
    )


def read(dialect, *events):
    """The reply in these events, which must be the same whether read whole or byte by byte."""
    data = sse(*events)
    replies = []
    for pieces in ([data], [data[i : i + 1] for i in range(len(data))]):
        reader, chunks = ReplyReader(DIALECTS[dialect]), []
        for piece in pieces:
            if not reader.is_over:
                chunks += reader.feed(piece)
        chunks += reader.finish()
        assert [c for c in chunks if isinstance(c, Finish)] == chunks[-1:]
        replies.append(assemble(chunks))
    assert replies[0] == replies[1]
    return replies[0]


async def prepare(env, **changes):
    """The request and access that a session with this environment would use."""
    model = resolve_model(None, {}, None, env)
    encoder = RequestEncoder(header(model.route.model_copy(update=changes)))
    return encoder.encode([Prompt("Hello.")]), await model.access()


async def ask(client, env, into=None, **changes):
    chunks = [] if into is None else into
    async with client.stream(*await prepare(env, **changes)) as batches:
        async for batch in batches:
            chunks += batch
    return assemble(chunks)
