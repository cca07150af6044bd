"""What any loop must do. Subclass `LoopConformance` in a pytest module to run it on yours.

The model that it scripts makes one batch of calls as soon as it is offered the tools for them,
and otherwise says that it is done. Every ask is approved.
"""

from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import anyio
import pytest

from dshd.agent.extensions.plugins import Plugin
from dshd.llm.scripted import Reply, Script
from dshd.testing.harness import Harness, open_harness
from dshd.wire.events.loop import AssistantMessage, RequestStart, ToolCall, ToolResult, UserMessage


def _calling(*calls: tuple[str, Any]) -> Script:
    made = False

    def script(number: int, request: dict[str, Any]) -> Reply:
        nonlocal made
        if made or "bash" not in [tool["function"]["name"] for tool in request.get("tools", ())]:
            return Reply("That is all.")
        made = True
        return Reply(calls=calls)

    return script


@pytest.mark.anyio
class LoopConformance:
    loop: str  # what `--loop` takes
    plugins: Mapping[str, Plugin] = {}  # that supply it

    @pytest.fixture
    async def harness(self, tmp_path: Path) -> AsyncIterator[Harness]:
        async def approve_all() -> None:
            while True:
                await harness.answer(approve=True)

        async with (
            open_harness(tmp_path, self.plugins) as harness,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(approve_all)
            yield harness
            tasks.cancel_scope.cancel()

    async def _start(self, harness: Harness, **options: Any) -> None:
        await harness.send("The task.", "followup", loop=self.loop, ask="wait", **options)

    async def test_calls_run_and_their_work_lands(self, harness: Harness) -> None:
        harness.model.script = _calling(("bash", {"command": "echo made > made.txt"}))
        await self._start(harness)
        assert (await harness.idle()).reason == "completed"
        assert (harness.project / "made.txt").read_text() == "made\n"

    async def test_the_model_reads_each_result_even_of_a_bad_call(self, harness: Harness) -> None:
        harness.model.script = _calling(("bash", "{"), ("bash", {"command": "echo $((6*7))"}))
        await self._start(harness)
        await harness.idle()
        assert [result.outcome for result in harness.logged(ToolResult)] == ["error", "ok"]
        assert b'"42\\n"' in harness.model.bodies[-1]

    async def test_input_reaches_the_model_exactly_once(self, harness: Harness) -> None:
        harness.model.script = lambda number, _: Reply("That is all.", stall=number == 0)
        await self._start(harness)
        await anyio.to_thread.run_sync(harness.model.wait_for_stall)
        await harness.send("Steered.", "steer")
        harness.model.release()
        assert (await harness.idle()).turn == 1
        sent = [message.text for message in harness.logged(UserMessage) if message.origin == "user"]
        assert sent == ["The task.", "Steered."]

    async def test_a_cancel_in_a_stream_ends_the_turn_and_not_the_session(
        self, harness: Harness
    ) -> None:
        harness.model.script = [Reply("I was about to", stall=True)]
        await self._start(harness)
        await anyio.to_thread.run_sync(harness.model.wait_for_stall)
        harness.session.cancel()
        assert (await harness.idle()).reason == "aborted"
        assert harness.logged(AssistantMessage)[-1].interrupted
        assert len(harness.model.bodies) == 1
        assert (await harness.run("Again.")).reason == "completed"

    async def test_a_cancel_in_a_call_starts_nothing_more(self, harness: Harness) -> None:
        calls = [("bash", {"command": line}) for line in ("sleep 600", "touch late")]
        harness.model.script = _calling(*calls)
        await self._start(harness)
        await harness.until(lambda: harness.logged(ToolCall))
        requests = len(harness.logged(RequestStart))
        harness.session.cancel()
        report = await harness.idle()
        assert (report.reason, report.held, report.landed) == ("aborted", (), ())
        assert harness.logged(ToolResult)[-1].outcome == "cancelled-before-dispatch"
        assert len(harness.logged(RequestStart)) == requests

    async def test_the_budget_ends_a_turn(self, harness: Harness) -> None:
        harness.model.script = lambda n, _: Reply(calls=[("glob", {"pattern": f"*.{n}"})])
        await self._start(harness, max_steps=3)
        assert (await harness.idle()).reason == "budget"
        assert len(harness.model.bodies) == 3

    async def test_a_failing_provider_ends_the_turn_and_not_the_session(
        self, harness: Harness
    ) -> None:
        harness.model.script = [Reply(status=401)]
        await self._start(harness)
        assert (await harness.idle()).reason == "error"
        assert (await harness.run("Again.")).reason == "completed"
