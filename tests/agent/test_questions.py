import pytest

from dshd.llm.scripted import Reply
from dshd.wire.events import loop, policy

ASK = Reply(calls=[("ask_user", {"question": "Which store?", "options": ["SQLite", "Redis"]})])


@pytest.mark.parametrize(
    ("answer", "heard"),
    [
        ({"approve": True, "why": "2"}, "The user answers: Redis"),
        ({"approve": True, "why": "neither"}, "The user answers: neither"),
        ({"approve": False}, "The user chose not to answer. Go on by your own judgement"),
    ],
)
async def test_the_model_hears_the_answer(harness, answer, heard):
    harness.model.script = [ASK]
    await harness.send("go", ask="wait", policy="guarded")
    await harness.answer(**answer)
    assert (await harness.idle()).exit_code == 0
    (asked,) = harness.logged(policy.ApprovalAsked)
    assert (asked.kind, asked.subject) == ("question", "Which store?\n1. SQLite\n2. Redis")
    assert harness.logged(loop.ToolResult)[0].content.startswith(heard)


@pytest.mark.parametrize("options", [{"ask": "deny"}, {"ask": "wait", "policy": "ci"}])
async def test_with_nobody_there_the_model_goes_on_and_the_run_succeeds(harness, options):
    harness.model.script = [ASK]
    assert (await harness.run(**options)).exit_code == 0
    assert "your own judgement" in harness.logged(loop.ToolResult)[0].content


async def test_a_cancel_closes_the_question(harness):
    harness.model.script = [ASK]
    await harness.send("go", ask="wait")
    await harness.until(harness.sessions.services.approvals.waiting)
    harness.session.cancel()
    assert (await harness.idle()).reason == "aborted"
    assert harness.logged(policy.ApprovalDecided)[0].closing == "cancelled"
    assert harness.logged(loop.ToolResult)[0].content == "The question was cancelled."
