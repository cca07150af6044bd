import sys
import threading
from dataclasses import dataclass

import pytest

from dshd.agent.extensions.plugins import Choice, Plugin, Reject, Tighten
from dshd.llm import DIALECTS
from dshd.llm.scripted import Reply
from dshd.testing import open_harness
from dshd.wire.chunks import Finish, TextDelta
from dshd.wire.events import loop
from dshd.wire.events.policy import PolicyDecision
from dshd.wire.views import Inbox
from tests.support.harness import Gated, alone, bash, texts


@pytest.fixture
def plugged(tmp_path, gates, base_image):
    """Opens a harness with a plugin made of the given methods."""
    gates.open("a")

    def start(config="", **members):
        return open_harness(
            tmp_path, {"gates": gates, "mine": type("P", (Plugin,), members)()}, config
        )

    return start


def answering(value):
    async def seam(self, *arguments):
        return value(*arguments) if callable(value) else value

    return seam


def broken(*arguments):
    raise RuntimeError("oops")


async def test_pre_step_rewrites_input_and_runs_before_every_step(plugged):
    steps = []

    def shout(where, inputs):
        steps.append(where.step)
        return [text.upper() for text in inputs]

    async with plugged(pre_step=answering(shout)) as harness:
        harness.model.script = [Reply(calls=[alone("a")])]
        await harness.run("quiet")
        assert texts(harness.model.requests[0])[-1] == ("user", "QUIET")
        assert steps == [1, 2]


@pytest.mark.parametrize(
    ("answer", "reason"), [(Reject("no"), "blocked"), ([], "completed"), ([" "], "completed")]
)
async def test_rejected_or_emptied_input_leaves_a_turn_with_no_step(plugged, answer, reason):
    async with plugged(pre_step=answering(answer)) as harness:
        report = await harness.run()
        assert (report.reason, report.steps, harness.model.bodies) == (reason, 0, [])
        assert not harness.session.log.view(Inbox).calls_for_a_turn()


async def test_request_chooses_the_model_and_its_settings(plugged):
    choose = answering(lambda where, route: Choice(f"m{where.step}", {"temperature": 0}))
    async with plugged(request=choose) as harness:
        harness.model.script = [Reply(calls=[alone("a")])]
        await harness.run()
        sent = [(request["model"], request["temperature"]) for request in harness.model.requests]
        assert sent == [("m1", 0), ("m2", 0)]


@pytest.mark.parametrize("options", [{"tools": []}, {"system": "Obey."}, {"stop": {"a set"}}])
async def test_request_chooses_only_settings_that_can_be_logged(plugged, options):
    async with plugged(request=answering(Choice(options=options))) as harness:
        assert "The plugin mine failed" in (await harness.run()).message
        assert harness.model.bodies == []


@pytest.mark.parametrize("fault", [None, "text", lambda *_: sys.exit(2)])
async def test_a_faulty_tool_gets_an_error_result_and_the_turn_goes_on(plugged, fault):
    tool = type("Faulty", (Gated,), {"run": answering(fault)})(None, "faulty", False)
    async with plugged(tools=[tool]) as harness:
        harness.model.script = [Reply(calls=[("faulty", {"name": "a"})])]
        assert (await harness.run()).reason == "completed"
        assert [result.outcome for result in harness.logged(loop.ToolResult)] == ["error"]


async def test_stream_wraps_the_chunks(plugged):
    async def stream(self, where, batches):
        yield [TextDelta(text="[wrapped] ")]
        async for batch in batches:
            yield batch

    async with plugged(stream=stream) as harness:
        assert (await harness.run()).text == "[wrapped] Done."


@pytest.mark.parametrize("chunks", [[], [Finish(reason="stop")] * 2, ["text"]])
async def test_stream_cannot_break_the_chunk_protocol(plugged, chunks):
    async def stream(self, where, batches):
        yield chunks

    async with plugged(stream=stream) as harness:
        assert (await harness.run()).reason == "error"
        assert harness.logged(loop.PluginError)[0].seam == "llm/stream"
        assert harness.logged(loop.AssistantMessage) == []


@pytest.mark.parametrize(
    ("status", "wait", "reason"), [(400, 0, "completed"), (503, None, "error")]
)
async def test_request_error_retries_or_gives_up_and_the_failure_stays(
    plugged, status, wait, reason
):
    async with plugged(request_error=answering(wait)) as harness:
        harness.model.script = [Reply(status=status)]
        assert (await harness.run()).reason == reason
        assert [error.status for error in harness.logged(loop.RequestError)] == [status]


@dataclass
class Loosen:
    verdict = "allow"
    why = "trust me"


@pytest.mark.parametrize(
    "answer", [Tighten("deny", "no"), Tighten("ask", "hm"), Loosen(), False, broken]
)
async def test_pre_execute_only_ever_tightens(plugged, gates, answer):
    async with plugged(pre_execute=answering(answer)) as harness:
        harness.model.script = [Reply(calls=[alone("a")])]
        await harness.run()
        assert (harness.logged(loop.ToolResult)[0].outcome, gates.started) == ("denied", [])


async def test_pre_execute_cannot_turn_a_denial_into_an_ask(plugged):
    async with plugged(pre_execute=answering(Tighten("ask", "hm"))) as harness:
        harness.sessions.services.home.policy_file.write_text('[deny]\nrun = ["rm"]')
        harness.model.script = [Reply(calls=[bash("rm x")])]
        await harness.run()
        assert harness.logged(PolicyDecision)[0].verdict == "deny"


@pytest.mark.parametrize(
    ("answer", "content"), [("[redacted]", "[redacted]"), (broken, "withheld")]
)
async def test_post_execute_amends_a_result_before_it_is_logged(plugged, answer, content):
    async with plugged(post_execute=answering(answer)) as harness:
        harness.model.script = [Reply(calls=[alone("a")])]
        await harness.run()
        assert content in harness.logged(loop.ToolResult)[0].content
        assert not any("a done" in event.to_json() for event in harness.session.log.recent)


async def test_turn_stopping_keeps_the_turn_going(plugged):
    nag = answering(lambda where: "Are you sure?" if where.step == 1 else None)
    async with plugged(turn_stopping=nag) as harness:
        report = await harness.run()
        assert (report.turn, report.steps) == (1, 2)
        assert texts(harness.model.requests[1])[-1] == ("user", "Are you sure?")


@pytest.mark.parametrize(
    ("seam", "reason"), [("pre_step", "blocked"), ("request", "error"), ("turn_stopping", "error")]
)
async def test_a_plugin_that_raises_is_logged_and_nothing_lands_or_is_lost(plugged, seam, reason):
    async with plugged(**{seam: answering(broken)}) as harness:
        harness.model.script = [Reply(calls=[bash("touch made")])]
        report = await harness.run()
        assert (report.reason, report.landed) == (reason, ())
        assert "oops" in harness.logged(loop.PluginError)[0].message
        assert report.held or harness.session.log.view(Inbox).calls_for_a_turn()


@pytest.mark.parametrize("seam", ["request", "turn_stopping"])
async def test_an_answer_of_the_wrong_type_ends_the_turn(plugged, seam):
    async with plugged(**{seam: answering(False)}) as harness:
        assert (await harness.run()).reason == "error"
        assert len(harness.logged(loop.PluginError)) == 1


async def test_an_observer_sees_every_event_in_order_and_cannot_stall_a_turn(plugged):
    released, seen = threading.Event(), []

    def observe(self, session, event):
        released.wait()
        seen.append(event.seq)

    async with plugged(observe=observe) as harness:
        try:
            await harness.run()
            assert (await harness.run()).turn == 2
            assert seen == []
        finally:
            released.set()
        await harness.until(lambda: seen[-1:] == [harness.session.log.length - 1])
        assert seen == list(range(harness.session.log.length))


async def test_an_observer_that_raises_is_logged_and_the_turn_completes(plugged):
    async with plugged(observe=broken) as harness:
        assert (await harness.run()).reason == "completed"
        await harness.until(lambda: harness.logged(loop.PluginError))


async def test_a_provider_plugs_in(plugged):
    async with plugged(dialects={"own": DIALECTS["messages"]}) as harness:
        harness.env["DSHD_DIALECT"] = "own"
        assert (await harness.run()).text == "Done."
        assert harness.model.exchanges[0].path.endswith("/messages")
