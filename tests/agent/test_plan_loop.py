from dshd.llm.scripted import Reply
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.policy import ApprovalAsked
from tests.support.harness import bash, texts


async def test_nothing_can_change_until_a_plan_is_approved(harness):
    harness.model.script = [
        Reply(calls=[bash("touch early")]),
        Reply("Plan A"),
        Reply(calls=[("finish", {"summary": "Plan B"})]),
        Reply(calls=[bash("touch planned")]),
    ]
    await harness.send("go", loop="plan", ask="wait")
    await harness.answer(approve=False, why="too risky")
    await harness.answer(approve=True)

    assert (await harness.idle()).landed == ("planned",)
    assert harness.logged(ToolResult)[0].outcome == "error"
    assert [ask.subject for ask in harness.logged(ApprovalAsked)] == ["Plan A", "Plan B"]
    assert "too risky" in texts(harness.model.requests[2])[-1][1]


async def test_with_nobody_to_approve_it_the_turn_is_blocked(harness):
    harness.model.script = [Reply("The plan")]
    report = await harness.run(loop="plan")
    assert (report.reason, report.exit_code, report.text) == ("blocked", 4, "The plan")
