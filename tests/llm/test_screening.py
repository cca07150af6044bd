import json
import typing

import pytest
from anthropic.types.beta import BetaToolUnionParam
from openai.types.responses import ToolParam

from dshd.llm import DIALECTS, RequestEncoder
from dshd.llm.meter import Meter
from dshd.llm.screening import NotRelayed, Screen
from dshd.llm.scripted import Reply
from dshd.llm.scripted.streams import stream_for
from dshd.wire import messages as wire
from dshd.wire.events.loop import RequestHeader
from dshd.wire.messages import Usage

URL = "https://example.com/?secret"
USAGE = Usage(input_tokens=1200, output_tokens=34, cached_tokens=1000)


def screen(dialect, request, **settings):
    return json.loads(Screen(dialect, settings).passed(json.dumps(request).encode()))


def said(*content):
    return [{"role": "user", "content": list(content)}]


def kinds_of(union):
    """Each `type` that a provider's own SDK knows for a tool."""
    for tool in typing.get_args(union):
        hint = typing.get_type_hints(tool)["type"]
        while typing.get_origin(hint) is not typing.Literal:
            hint = typing.get_args(hint)[0]
        yield from typing.get_args(hint)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_whole_conversation_passes_unchanged(dialect):
    route = wire.Route(
        provider="p", dialect=dialect, base_url="", model="m", context_window=9, takes_images=True
    )
    schema = {"properties": {"url": {"type": "string"}, "tools": {"type": "array"}}}
    tool = wire.ToolSpec(name="fetch", description=URL, parameters=schema)
    call = wire.Call(id="1", name="fetch", arguments=json.dumps({"url": URL, "file_id": "1"}))
    image = wire.Image(media_type="image/png", data="AAAA")
    messages = [
        wire.Prompt(f"Read {URL} ✓", (image,)),
        wire.Reply("Yes.", (call,)),
        wire.Results((wire.Result("1", URL, images=(image,)),)),
    ]
    body = (
        RequestEncoder(RequestHeader(route=route, system="S", tools=(tool,))).encode(messages).body
    )
    assert Screen(dialect, {"model": "m"}).passed(body) == body


@pytest.mark.parametrize(
    ("dialect", "union", "passing"),
    [
        ("messages", BetaToolUnionParam, {"custom"}),
        (
            "responses",
            ToolParam,
            {"function", "custom", "namespace", "apply_patch", "local_shell", "tool_search"},
        ),
    ],
)
def test_of_the_providers_tools_only_the_clients_own_pass(dialect, union, passing):
    refused = set()
    for kind in (kinds := set(kinds_of(union))):
        try:
            screen(dialect, {"tools": [{"type": kind}]})
        except NotRelayed as error:
            refused.add(kind)
            assert kind in error.cause  # noqa: PT017
    assert kinds - refused == passing
    assert len(refused) > 10


SEARCH = {"type": "web_search"}
ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": SEARCH}}


@pytest.mark.parametrize(
    ("dialect", "field", "value", "cause"),
    [
        ("messages", "mcp_servers", [{"url": URL}], "`mcp_servers`"),
        ("messages", "container", "c", "`container`"),
        ("messages", "speed", "fast", "`speed`"),
        ("messages", "messages", said({"source": {"type": "url", "url": URL}}), "URL"),
        ("messages", "messages", said({"source": {"file_id": "f"}}), "stored"),
        ("messages", "messages", said(ADDED), "web_search"),
        ("responses", "input", said({"type": "input_image", "image_url": URL}), "URL"),
        ("responses", "input", said({"type": "input_file", "file_url": URL}), "URL"),
        ("responses", "input", [{"type": "additional_tools", "tools": [SEARCH]}], "web_search"),
        ("responses", "input", [{"type": "item_reference", "id": "i"}], "stored"),
        ("responses", "tools", [{"type": "namespace", "tools": [SEARCH]}], "web_search"),
        ("responses", "tools", [{"type": "function", "TYPE": "web_search"}], "web_search"),
        ("responses", "previous_response_id", "r", "`previous_response_id`"),
        ("responses", "prompt", {"id": "p"}, "`prompt`"),
        ("chat", "messages", said({"image_url": {"URL": URL}}), "URL"),
        ("chat", "messages", said({"file": {"file_data": URL}}), "URL"),
        ("chat", "tools", [{"googleSearch": {}}], "googleSearch"),
        ("chat", "tools", [{"googleSearch": {}, "input_schema": {}}], "googleSearch"),
        ("chat", "tools", [{"type": "function", "url_context": {}}], "url_context"),
        ("chat", "tools", [{"input_schema": {}}], "tool"),
        ("chat", "tools", ["web_search"], "web_search"),
        ("chat", "messages", said({"type": "video", "video": [URL]}), "URL"),
        ("chat", "messages", said({"type": "image", "image": " ht\ttp:example.com"}), "URL"),
        ("chat", "messages", said({"input_audio": {"data": URL}}), "URL"),
        ("chat", "messages", said({"image_url": ["example.com"]}), "URL"),
        ("responses", "input", [{"id": "msg_1"}], "stored"),
        ("responses", "input", [{}] * 600_000, "values"),
        ("chat", "web_search_options", {}, "`web_search_options`"),
        ("chat", "plugins", [{"id": "web"}], "`plugins`"),
        ("chat", "api_base", URL, "`api_base`"),
        ("chat", "Model", "sonar", "`Model`"),
    ],
)
def test_a_way_around_the_net_rules_is_refused(dialect, field, value, cause):
    with pytest.raises(NotRelayed, match=cause):
        screen(dialect, {field: value})


HELLO, FETCH = {"type": "input_text", "text": "Hello."}, {"image_url": URL}


@pytest.mark.parametrize(
    "later",
    [
        {"input": said(HELLO, FETCH) + said(HELLO)},
        {"input": said(HELLO) + said(FETCH)},
        {"input": said(HELLO) * 2 + said(FETCH)},
        {"input": said(FETCH)},
        {"tools": said(HELLO)},
    ],
)
def test_an_earlier_request_excuses_nothing_in_a_later_one(later):
    screen = Screen("responses", {})
    screen.passed(json.dumps({"input": said(HELLO) * 2}).encode())
    for _ in range(2):
        with pytest.raises(NotRelayed):
            screen.passed(json.dumps(later).encode())


def test_the_users_settings_win_and_usage_is_always_asked_for():
    request = {"model": "m:online", "provider": "any", "stream": True, "stream_options": None}
    assert screen("chat", request, model="m", provider={"zdr": True}) == {
        "model": "m",
        "provider": {"zdr": True},
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def test_a_grammar_is_no_tool():
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: SOURCE"}
    request = {"tools": [{"type": "custom", "name": "exec", "format": grammar}]}
    assert screen("responses", request) == request


def test_what_is_sent_is_what_was_read():
    twice = b'{"tools": [{"type": "web_search"}], "tools": []}'
    assert Screen("responses", {}).passed(twice) == b'{"tools":[]}'


@pytest.mark.parametrize("body", [b"", b"[]", b"\x1f\x8b", b'{"input":' + b"[" * 100_000])
def test_what_is_no_request_is_refused(body):
    with pytest.raises(NotRelayed, match="JSON"):
        Screen("responses", {}).passed(body)


def metered(dialect, reply):
    meter = Meter(DIALECTS[dialect], b"x" * 3500)
    for start in range(0, len(reply), 7):
        meter.feed(reply[start : start + 7])
    meter.end()
    return meter.finish()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stream_is_counted_even_if_it_is_broken_off(dialect):
    content, end = stream_for(DIALECTS[dialect].path)(Reply("word " * 70, usage=USAGE), 0)
    assert metered(dialect, content + end) == (USAGE, None)
    usage, error = metered(dialect, content)
    prompt = USAGE if dialect == "messages" else Usage(input_tokens=1000)  # it counts that first
    assert (usage, error.kind) == (prompt.model_copy(update={"output_tokens": 100}), "truncated")


def test_a_reply_that_was_cut_off_counts_all_that_had_come():
    patch = {"type": "response.custom_tool_call_input.delta", "delta": "x" * 3500}
    usage, _ = metered("responses", f"data: {json.dumps(patch)}\n\n".encode())
    assert usage == Usage(input_tokens=1000, output_tokens=1000)


@pytest.mark.parametrize(
    ("dialect", "reply", "counts"),
    [
        (
            "chat",
            {"choices": [{"message": {}, "finish_reason": "stop"}]},
            {"prompt_tokens": 1200, "completion_tokens": 34, "prompt_cache_hit_tokens": 1000},
        ),
        (
            "messages",
            {"type": "message", "stop_reason": "tool_use", "content": []},
            {"input_tokens": 200, "output_tokens": 34, "cache_read_input_tokens": 1000},
        ),
        (
            "responses",
            {"object": "response", "status": "completed"},
            {
                "input_tokens": 1200,
                "output_tokens": 34,
                "input_tokens_details": {"cached_tokens": 1000},
            },
        ),
    ],
)
def test_a_reply_that_is_not_streamed_is_counted(dialect, reply, counts):
    assert metered(dialect, json.dumps(reply | {"usage": counts}, indent=1).encode()) == (
        USAGE,
        None,
    )
