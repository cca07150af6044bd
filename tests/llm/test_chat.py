import json

import pytest

from dshd.llm import ModelError
from dshd.wire.messages import Call, Image, Prompt, Reply, Result, Results, Usage
from tests.llm.support import read, route, sent, sse

DONE = b"data: [DONE]\n\n"
DEEPSEEK = route(provider="deepseek", base_url="https://api.deepseek.com")
LS = Call(id="c1", name="bash", arguments='{"command": "ls"}')


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(arguments=None, name=None, **fields):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[fields | {"function": function}])


def chat(*events):
    return read("chat", *events, delta("stop"), DONE)


def failure(*events):
    with pytest.raises(ModelError) as caught:
        read("chat", *events)
    return caught.value


def replayed(reply, source):
    return Reply(
        reply.text, reply.calls, reply.reasoning, reply.reasoning_field, reply.echo, source
    )


def test_unicode_line_separators_do_not_split_an_event():
    text = "a\u2028b\u2029c\u0085d"
    event = json.dumps(delta(content=text), ensure_ascii=False).encode()
    assert chat(b"data: " + event + b"\n\n").text == text


@pytest.mark.parametrize(
    "respell",
    [
        lambda data: b": keep-alive\n\n:\n" + data.replace(b"\n\n", b"\n\n: PROCESSING\n\n"),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"data: ", b"id: 1\nevent: message\ndata:"),
        lambda data: data.replace(b"\n\n", b"\n"),
        lambda data: data.replace(b'"delta": ', b'"delta":\ndata: '),
        lambda data: data.rstrip(),
    ],
    ids=["comments", "crlf", "cr", "bom", "fields", "no blanks", "split data", "no last newline"],
)
def test_every_spelling_of_a_stream_reads_alike(respell):
    reply = read("chat", respell(sse(delta(content="é"), delta(content="b"), delta("length"))))
    assert (reply.text, reply.finish) == ("éb", "length")


def test_a_surrogate_pair_split_across_deltas_is_one_character():
    reply = chat(
        *(delta(reasoning=half) for half in "\ud83d\ude00"),
        *(delta(content=half) for half in "\ud83d\ude00"),
        piece('"\ud83d', "bash", index=0),
        piece('\ude00"', index=0),
    )
    assert (reply.reasoning, reply.text, reply.calls[0].arguments) == ("😀", "😀", '"😀"')


def test_lone_surrogates_nul_and_bad_utf8_do_not_fail_a_reply():
    bad = sse(delta(content="X")).replace(b"X", b"\xff")
    assert (
        chat(bad, delta(content="\udc00\0"), delta(content="\ud83d")).text == "\ufffd\udc00\0\ud83d"
    )


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_is_replayed_under_the_name_that_it_came_in(field):
    reply = chat(delta(**{field: "Hm."}, content=None), delta(content="Hi"))
    message = sent(route(), replayed(reply, route()))["messages"][-1]
    assert message == {"role": "assistant", "content": "Hi", field: "Hm."}


def test_reasoning_sent_under_both_names_is_read_once():
    assert chat(delta(reasoning_content="Hm.", reasoning="Hm.")).reasoning == "Hm."


CALL_STREAMS = {
    "joined by index": [
        piece('{"x"', "a", index=0, id="1"),
        piece(":1}", index=0),
        piece('{"y":2}', "b", index=1, id="2"),
    ],
    "interleaved": [
        piece('{"x"', "a", index=0, id="1"),
        piece('{"y"', "b", index=1, id="2"),
        piece(":1}", index=0),
        piece(":2}", index=1),
    ],
    "no index": [piece('{"x"', "a", id="1"), piece(":1}"), piece('{"y":2}', "b", id="2")],
    "interleaved by id": [
        piece('{"x"', "a", id="1"),
        piece('{"y":2}', "b", id="2"),
        piece(":1}", id="1"),
    ],
    "all at index 0": [
        piece('{"x":1}', "a", index=0, id="1"),
        piece('{"y"', "b", index=0, id="2"),
        piece(":2}", index=0),
    ],
    "no ids": [piece('{"x":1}', "a", index=0), piece('{"y":2}', "b", index=1, id="")],
    "no ids and one index": [piece('{"x":1}', "a", index=0), piece('{"y":2}', "b", index=0)],
    "one id": [piece('{"x":1}', "a", index=0, id="1"), piece('{"y":2}', "b", index=1, id="1")],
    "one id and no index": [piece('{"x":1}', "a", id="1"), piece('{"y":2}', "b", id="1")],
    "id and name repeated": [
        piece('{"x"', "a", index=0, id="1"),
        piece(":1}", "a", index=0, id="1"),
        piece("", "a", index=0, id="1"),
        piece('{"y":2}', "b", index=1, id="2"),
    ],
    "name after id": [
        piece(index=0, id="1"),
        piece('{"x":1}', "a", index=0),
        piece('{"y":2}', "b", index=1, id="2"),
    ],
    "a new id on every piece": [
        piece('{"x"', "a", index=0, id="1"),
        piece(":1}", index=0, id="9"),
        piece('{"y":2}', "b", index=1, id="2"),
    ],
    "objects": [piece({"x": 1}, "a", index=0, id="1"), piece({"y": 2}, "b", index=1, id="2")],
}


@pytest.mark.parametrize("stream", CALL_STREAMS)
def test_calls_are_told_apart_however_a_server_labels_them(stream):
    calls = chat(*CALL_STREAMS[stream]).calls
    assert [(call.name, call.arguments) for call in calls] == [("a", '{"x":1}'), ("b", '{"y":2}')]


def test_a_flood_of_calls_is_refused():
    assert failure(*(piece("{}", "a", index=n) for n in range(1001))).kind == "too-long"


def test_a_finish_sent_twice_or_early_is_acted_on_once_at_the_end():
    reply = chat(piece("{}", "a", index=0), delta("stop"), piece("{}", "b", index=1))
    assert ([call.name for call in reply.calls], reply.finish) == (["a", "b"], "stop")


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "aborted", "error"])
def test_a_reply_that_the_server_gave_up_on_is_retried(reason):
    error = failure(delta(content="So"), delta(reason), DONE)
    assert (error.kind, error.retryable) == ("server", True)


def test_a_refusal_is_shown_as_text():
    reply = chat(delta(refusal="No."))
    assert (reply.text, reply.finish) == ("No.", "refused")


@pytest.mark.parametrize(
    ("counts", "cached"),
    [
        ({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80}}, 80),
        ({"prompt_tokens": 100, "prompt_cache_hit_tokens": 80}, 80),
        ({"prompt_tokens": 20, "prompt_tokens_details": {"cached_tokens": 80}}, 80),
        ({"prompt_tokens": 100, "prompt_tokens_details": None}, 0),
    ],
)
def test_usage_counts_cache_hits_on_the_finish_or_after_it(counts, cached):
    usage = {"usage": counts | {"completion_tokens": 5}}
    expected = Usage(input_tokens=100, output_tokens=5, cached_tokens=cached)
    assert read("chat", delta("stop") | usage, DONE).usage == expected
    assert read("chat", delta("stop"), {"choices": []} | usage, DONE).usage == expected


@pytest.mark.parametrize(
    "event",
    [
        {"error": {"message": "Boom", "code": 500}},
        {"error": "Boom"},
        {"object": "error", "message": "Boom"},
        b'error: {"code": 500, "message": "Boom"}\n\n',
        {"choices": [{"finish_reason": "error", "error": {"message": "Boom"}}]},
    ],
)
def test_an_error_under_http_200_fails_the_attempt(event):
    error = failure(delta(content="So"), event, DONE)
    assert (error.kind, error.retryable) == ("server", True)
    assert "Boom" in error.cause


@pytest.mark.parametrize(
    "events",
    [
        [],
        [DONE],
        [b": keep-alive\n\n"],
        [delta(content="So"), delta()],
        [delta(content="So"), b'data: {"choi'],
    ],
)
def test_an_empty_or_unfinished_stream_is_retried(events):
    error = failure(*events)
    assert (error.kind, error.retryable) == ("truncated", True)


@pytest.mark.parametrize("end", [DONE, delta("stop")])
def test_either_mark_of_the_end_is_enough(end):
    assert read("chat", delta(content="Hi"), end).finish == "stop"


@pytest.mark.parametrize(
    "event", [b"data: {oops\n\n", b"data: 7\n\n", {"choices": [7]}, delta(reasoning=7)]
)
def test_an_unreadable_event_is_not_skipped(event):
    assert failure(event, delta("stop"), DONE).kind == "bad-reply"


def test_an_answer_that_is_no_stream_is_explained():
    assert "/v1" in failure(b"<!doctype html>\n<p>Welcome</p>").cure
    assert "No such route" in failure(b'{"error": "No such route"}').cause


def test_a_thought_signature_goes_back_on_its_call():
    signature = {"google": {"thought_signature": "abc"}}
    reply = chat(
        piece("{}", "a", id="1"),
        piece("{}", "b", id="2"),
        delta(tool_calls=[{"extra_content": signature}]),
    )
    calls = sent(route(), replayed(reply, route()))["messages"][-1]["tool_calls"]
    assert [call.get("extra_content") for call in calls] == [None, signature]


def test_reasoning_details_go_back_with_fragments_merged():
    text, secret = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted"}
    rest = [text | {"index": 1, "text": "C"}, secret | {"data": "x"}, secret | {"data": "y"}]
    fragments = [text | {"text": "A", "signature": ""}, text | {"text": "B", "signature": "s"}]
    reply = chat(*(delta(reasoning_details=[f]) for f in fragments + rest), delta(content="Hi"))
    message = sent(route(), replayed(reply, route()))["messages"][-1]
    assert message["reasoning_details"] == [text | {"text": "AB", "signature": "s"}, *rest]


def test_deepseek_gets_reasoning_on_every_reply_and_never_null_content():
    own = Reply("", (LS,), "Hm.", "reasoning_content", route=DEEPSEEK)
    foreign = Reply("Hi", (), "Other.", "reasoning", route=route())
    body = sent(DEEPSEEK, own, Reply("Plain", route=DEEPSEEK), foreign)
    pairs = [(m["content"], m["reasoning_content"]) for m in body["messages"][1:]]
    assert pairs == [("", "Hm."), ("Plain", ""), ("Hi", "")]
    assert not body.keys() & {"tool_choice", "temperature"}


def test_options_are_top_level_fields():
    body = sent(route(options={"thinking": {"type": "disabled"}, "reasoning_effort": "max"}))
    assert (body["thinking"], body["reasoning_effort"]) == ({"type": "disabled"}, "max")
    assert body["stream_options"] == {"include_usage": True}


def test_the_output_cap_has_each_providers_name():
    openai = sent(route(base_url="https://api.openai.com/v1", max_output_tokens=9))
    assert (openai["max_completion_tokens"], "max_tokens" in openai) == (9, False)
    assert sent(route(max_output_tokens=9))["max_tokens"] == 9


@pytest.mark.parametrize(("model", "effort"), [("gpt-5.4", "none"), ("gpt-4.1", None)])
def test_newer_openai_models_are_not_asked_to_reason_with_tools(model, effort):
    assert sent(route(provider="openai", model=model)).get("reasoning_effort") == effort


def test_images_in_results_follow_all_the_results():
    picture = Image(media_type="image/png", data="QQ==")
    results = Results((Result("c1", "a.png", images=(picture,)), Result("c2", "ok")))
    messages = sent(route(takes_images=True), Prompt("Look."), results)["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "tool", "tool", "user"]
    assert messages[-1]["content"][1]["image_url"]["url"] == "data:image/png;base64,QQ=="
