from dshd.llm.scripted import Reply
from dshd.wire.events import loop
from tests.support.harness import alone, bash, texts

DELEGATE = Reply(calls=[("task", {"prompt": "the small job"})])


async def child_of(harness):
    return await harness.sessions.open(harness.logged(loop.TaskStarted)[0].child)


async def test_a_subtask_has_a_fresh_context_and_its_parents_files(harness):
    harness.model.script = [DELEGATE, Reply(calls=[bash("touch made")]), Reply("Child's word.")]
    report = await harness.run("the big job")

    assert texts(harness.model.requests[1]) == [("user", "the small job")]
    assert "task" not in [tool["function"]["name"] for tool in harness.model.requests[1]["tools"]]
    assert texts(harness.model.requests[3])[-1] == ("tool", "Child's word.")
    assert report.landed == ("made",)
    assert (await child_of(harness)).start.parent == harness.session.log.id


async def test_it_spends_its_parents_budget(harness):
    harness.model.script = [DELEGATE, *(Reply(calls=[bash(f"echo {n}")]) for n in range(9))]
    assert (await harness.run(max_steps=3)).reason == "budget"
    assert len(harness.model.bodies) == 3


async def test_it_is_under_its_parents_policy_and_its_asks_show_in_the_parent(harness):
    harness.model.script = [DELEGATE, Reply(calls=[bash("touch made")])]
    await harness.send("go", policy="guarded", ask="wait")
    approvals = harness.sessions.services.approvals
    await harness.until(approvals.waiting)
    assert [ask.session for ask in approvals.waiting()] == [harness.session.log.id]
    await harness.answer(approve=False, why="not that")
    assert (await harness.idle()).landed == ()
    assert "not that" in texts(harness.model.requests[2])[-1][1]


async def test_it_is_cancelled_with_its_parent(harness, gates):
    harness.model.script = [DELEGATE, Reply(calls=[alone("a")])]
    await harness.send("go")
    await harness.until(lambda: gates.started)
    harness.session.cancel()
    assert (await harness.idle()).reason == "aborted"
    assert harness.logged(loop.ToolResult)[0].outcome == "interrupted"
    assert (await child_of(harness)).log.history[-1].data.reason.kind == "aborted"
