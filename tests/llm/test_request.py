import hashlib
import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshd.llm import DIALECTS, RequestEncoder
from dshd.llm.scripted import Reply as ScriptedReply
from dshd.llm.scripted import ScriptedModel
from dshd.wire.base import to_json
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import RequestHeader
from dshd.wire.messages import Call, Image, Prompt, Reply, Result, Results
from tests.llm.support import ask, header, route, sent

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
PICTURE = Image(media_type="image/png", data="UElDVFVSRQ==")

texts = st.text(st.sampled_from('a é😀"\\\n]}\ud83d'), max_size=8)
images = st.sampled_from([(), (PICTURE,)])
calls = st.builds(Call, id=texts, name=texts, arguments=texts | st.just('{"a":"\\ud83d"}'))
messages = st.one_of(
    st.builds(Prompt, texts, images),
    st.builds(Reply, texts, st.tuples() | st.tuples(calls, calls)),
    st.builds(Results, st.tuples(st.builds(Result, texts, texts, st.booleans(), images))),
)


@each_dialect
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(messages, max_size=6))
def test_a_growing_body_is_valid_stable_and_the_same_as_one_derived_afresh(dialect, history):
    live = header(route(dialect, takes_images=True, options={"z": None, "a": 0.1}))
    logged = RequestHeader.model_validate(json.loads(to_json(live)))
    encoder, before = RequestEncoder(live), b""
    for count in range(len(history) + 1):
        request = encoder.encode(history[:count])
        assert orjson.loads(request.body)["model"] == "m"
        assert request.body.startswith(before[:-2])
        assert request.digest == hashlib.sha256(request.body).hexdigest()
        assert request == RequestEncoder(logged).encode(history[:count])
        before = request.body


def test_each_message_is_encoded_once():
    seen = []

    class Counting(type(DIALECTS["chat"])):
        def encode(self, message, header):
            seen.append(message.text)
            return super().encode(message, header)

    encoder = RequestEncoder(header(route("own")), {"own": Counting()})
    for history in "a", "a", "abc":
        encoder.encode([Prompt(text) for text in history])
    assert seen == ["a", "b", "c"]
    with pytest.raises(ValueError, match="shrunk"):
        encoder.encode([])


def test_an_unknown_dialect_lists_the_known_ones():
    with pytest.raises(DshdError, match="chat, messages, responses"):
        RequestEncoder(header(route("smoke")))


@each_dialect
def test_a_header_without_tools_offers_none(dialect):
    assert "tools" not in sent(route(dialect), Prompt("Summarise."), tools=())


@each_dialect
def test_a_reply_with_nothing_to_show_is_left_out(dialect):
    here = route(dialect)
    assert sent(here, Reply("", reasoning="Hm.", route=here)) == sent(here)


@each_dialect
@pytest.mark.parametrize("arguments", ["", "{oops", "[1]", '{"a":NaN}', '{"a":"\\ud83d"}'])
def test_arguments_that_a_server_would_refuse_are_mended(dialect, arguments):
    body = sent(route(dialect), Reply("", (Call(id="c", name="no such", arguments=arguments),)))
    match body.get("input") or body["messages"]:
        case [_, {"tool_calls": [{"function": call}]}] | [{"type": "function_call"} as call]:
            value = orjson.loads(call["arguments"])
        case [{"content": [call]}]:
            value = orjson.loads(json.dumps(call["input"]))
    assert isinstance(value, dict)
    assert call["name"] == "no_such"


@each_dialect
@pytest.mark.parametrize("takes_images", [True, False])
def test_images_go_only_to_a_model_that_takes_them(dialect, takes_images):
    history = Prompt("See.", (PICTURE,)), Results((Result("c", "a.png", images=(PICTURE,)),))
    body = json.dumps(sent(route(dialect, takes_images=takes_images), *history))
    counts = body.count(PICTURE.data), body.count("An image is left out")
    assert counts == ((2, 0) if takes_images else (0, 2))


@each_dialect
async def test_reasoning_and_echoes_go_back_only_where_they_came_from(client, dialect):
    script = [ScriptedReply("Said.", [("bash", {})], reasoning="Thought.")]
    with ScriptedModel(script, dialect=dialect) as model:
        got = await ask(client, model.env)
    home = route(dialect)
    reply = Reply(got.text, got.calls, got.reasoning, got.reasoning_field, got.echo, home)
    assert "Thought." in json.dumps(sent(route(dialect, context_window=9999), reply))
    others = [route(other) for other in DIALECTS if other != dialect]
    for other in *others, route(dialect, model="n"), route(dialect, base_url="http://n.test"):
        assert sent(other, reply) == sent(other, Reply(got.text, got.calls))
