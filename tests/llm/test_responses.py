import pytest

from dshd.llm import ModelError
from dshd.wire.messages import Call, Reply, Result, Results
from tests.llm.support import read, route, sent

ROUTE = route("responses")
CALL = {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": '{"a":1}'}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}


def event(name, **fields):
    return {"type": f"response.{name}", **fields}


def response(*events):
    return read("responses", *events, event("completed", response={}))


def test_items_that_only_come_whole_are_read():
    reply = response(event("output_item.done", item=SAID), event("output_item.done", item=CALL))
    assert (reply.text, reply.calls) == ("Hi", (Call(id="c1", name="bash", arguments='{"a":1}'),))


@pytest.mark.parametrize("label", ["output_index", "item_id"])
def test_interleaved_calls_are_read_once(label):
    items = [CALL | {"id": n, "call_id": f"c{n}"} for n in (0, 1)]
    reply = response(
        *(event("output_item.added", item=item, **{label: item["id"]}) for item in items),
        *(
            event("function_call_arguments.delta", delta=piece, **{label: n})
            for piece in ('{"a"', ":1}")
            for n in (0, 1)
        ),
        *(event("output_item.done", item=item) for item in items),
    )
    assert [(c.id, c.arguments) for c in reply.calls] == [("c0", '{"a":1}'), ("c1", '{"a":1}')]


def test_whole_calls_that_share_an_id_are_both_kept():
    reply = response(*[event("output_item.done", item=CALL)] * 2)
    assert [call.arguments for call in reply.calls] == ['{"a":1}'] * 2


def test_reasoning_and_phase_go_back_with_no_id_for_the_server_to_look_up():
    thought = {"type": "reasoning", "summary": [], "encrypted_content": "x"}
    items = [thought | {"id": "rs_1"}, SAID | {"id": "m", "phase": "commentary"}, CALL]
    got = response(*(event("output_item.done", item=item) for item in items))
    reply = Reply(got.text, got.calls, echo=got.echo, route=ROUTE)
    body = sent(ROUTE, reply, Results((Result("c1", "ok"),)))
    output = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
    assert body["input"] == [thought, SAID | {"phase": "commentary"}, CALL, output]
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["tools"][0]["strict"] is False


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        (event("failed", response={"error": {"code": "context_length_exceeded"}}), "overflow"),
        (event("failed", response={"error": {"code": "rate_limit_exceeded"}}), "rate-limit"),
        (event("failed", response={"error": {"code": "insufficient_quota"}}), "quota"),
        (event("failed", response={}), "server"),
        (event("incomplete", response={"incomplete_details": {"reason": "odd"}}), "server"),
        ({"type": "error", "code": "server_error", "message": "Boom"}, "server"),
        (event("in_progress"), "truncated"),
    ],
)
def test_a_response_that_does_not_complete_fails(last, kind):
    with pytest.raises(ModelError) as caught:
        read("responses", event("output_item.done", item=CALL), last)
    assert caught.value.kind == kind
