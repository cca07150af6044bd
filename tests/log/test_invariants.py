"""The checker passes a sound log, and names each way of spoiling it."""

from dataclasses import replace

import pytest

from dshd.log.invariants import Checker
from dshd.wire.chunks import TextDelta
from dshd.wire.events import Event, loop, policy, session
from dshd.wire.messages import Call, Route
from dshd.wire.options import Options

AT = {"turn": 1, "step": 1}
ROUTE = Route(provider="p", dialect="chat", base_url="u", model="m", context_window=9)
ALLOW = policy.PolicyDecision(verdict="allow", rulings=(), policy="p")


def call(name):
    return loop.ToolCall(**AT, call_id=name, name="read", arguments="{}")


def result(name, outcome="ok"):
    return loop.ToolResult(**AT, call_id=name, outcome=outcome, content="")


def end(kind):
    return loop.TurnEnd(turn=1, reason=loop.EndReason(kind=kind))


CALLS = tuple(Call(id=name, name="read", arguments="{}") for name in "ab")
# Each entry: a name, the payload, and the names of what it cites.
SOUND = [
    ("start", session.SessionStart(project="/p")),
    ("input", session.InboxQueued(lane="followup", text="go")),
    ("turn", loop.TurnStart(turn=1, options=Options())),
    ("step", loop.StepStart(**AT)),
    ("claim", session.InboxClaimed(turn=1), "input"),
    ("user", loop.UserMessage(**AT, text="go"), "input"),
    ("header", loop.RequestHeader(route=ROUTE, system="", tools=())),
    ("request", loop.RequestStart(**AT, attempt=1, digest="1 messages")),
    ("chunk", loop.AssistantChunk(**AT, chunks=(TextDelta(text="x"),))),
    ("reply", loop.AssistantMessage(**AT, text="x", calls=CALLS), "chunk"),
    ("call a", call("a")),
    ("allow a", ALLOW, "call a"),
    ("call b", call("b")),
    ("allow b", ALLOW, "call b"),
    ("result a", result("a"), "call a"),
    ("result b", result("b"), "call b"),
    ("step end", loop.StepEnd(**AT)),
    ("turn end", end("completed")),
]
ENTRY = {entry[0]: entry for entry in SOUND}


def events_of(entries):
    seqs = {entry[0]: seq for seq, entry in reversed(list(enumerate(entries)))}
    return [
        Event(seq, 0, payload, tuple(seqs[name] for name in cited if name in seqs))
        for seq, (_, payload, *cited) in enumerate(entries)
    ]


def violations(events):
    checker = Checker(lambda transcript: f"{len(transcript.to_send)} messages")
    checker.feed(events)
    return "\n".join(checker.violations)


def edited(**changes):
    """The sound log, with each named entry replaced by a list of others."""
    return events_of([new for old in SOUND for new in changes.get(old[0].replace(" ", "_"), [old])])


def after_the_end(outcome):
    late = ("result b", result("b", outcome), "call b")
    return edited(result_b=[], turn_end=[("turn end", end("error")), late])


def test_a_sound_log_passes_and_so_does_recovery_after_its_turns_end():
    assert violations(edited()) == ""
    assert violations(after_the_end("unknown")) == ""


SPLIT = loop.ContextCompacted(turn=1, before=12, summary="s", tokens=1)
SPOILED = {
    "without gaps": edited()[:1] + edited()[2:],
    "comes first, once": edited(input=[ENTRY["start"], ENTRY["input"]]),
    "cites only earlier": [replace(edited()[0], sources=(5,))],
    "turns follow one another": edited(turn=[ENTRY["turn"]] * 2),
    "a step lies in its turn": edited(turn=[]),
    "steps follow one another": edited(step=[ENTRY["step"]] * 2),
    "an event lies in its step": edited(step=[]),
    "a step ends before its turn": edited(step_end=[]),
    "only a failure leaves a call": edited(result_b=[]),
    "result before the next step": edited(
        result_b=[], turn_end=[("", loop.StepStart(turn=1, step=2))]
    ),
    "input is taken only once": edited(claim=[ENTRY["claim"]] * 2),
    "header is logged first": edited(header=[]),
    "equals its derivation": edited(user=[]),
    "a chunk answers a request": edited(request=[]),
    "cites its attempt's chunks": edited(reply=[ENTRY["reply"][:2]]),
    "as the model made them": edited(call_a=[("call a", call("z"))]),
    "has one result": edited(result_b=[ENTRY["result b"]] * 2),
    "which cites it": edited(result_a=[ENTRY["result a"][:2]]),
    "in the model's order": edited(result_a=[ENTRY["result b"]], result_b=[ENTRY["result a"]]),
    "only once policy or a person allows": edited(allow_a=[]),
    "only recovery follows": after_the_end("ok"),
    "a call stays with its result": edited(turn_end=[("", SPLIT)]),
    "an ask is closed only once": edited(
        claim=[("", policy.ApprovalDecided(id="x", closing="approved"))]
    ),
}


@pytest.mark.parametrize("rule", SPOILED)
def test_each_rule_is_seen_to_break(rule):
    assert rule in violations(SPOILED[rule])
