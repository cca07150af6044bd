"""The agent that is a model: a loop of steps, with a system prompt and tools."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from dshd.agent.agents import Agent
from dshd.agent.cancellation import Cancellation
from dshd.agent.context import TurnContext
from dshd.agent.endings import Halt
from dshd.agent.feed import Feed
from dshd.agent.model.cheaper import choose_cheaper, suggestions
from dshd.agent.model.instructions import Instructions
from dshd.agent.model.loops import Loop, default_loop, find_loop
from dshd.agent.model.mcp import McpServers
from dshd.agent.model.news import users_branch, users_edits
from dshd.agent.model.prompt import system_prompt
from dshd.agent.model.request import Requester
from dshd.agent.model.skills import ReadSkill
from dshd.agent.model.tools import AskUser, Delegate, TaskArguments
from dshd.agent.model.turn import FileMonitor, Turn
from dshd.agent.testing import RunTests
from dshd.agent.turn_config import tools_of
from dshd.config.catalogue import knows_apply_patch
from dshd.log.session import SessionLog
from dshd.log.transcript import Transcript
from dshd.tools.base import Tool
from dshd.tools.builtin import SetTodos
from dshd.tools.editing import ApplyPatch
from dshd.wire.api import TurnReport
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import EndReason
from dshd.wire.messages import Route

# A subtask's turn, given its own session's log and feed.
SubtaskWork = Callable[[SessionLog, Feed, Cancellation], Awaitable[EndReason]]
# Runs that in a new child session, for the call with this id and this prompt.
RunSubtask = Callable[[SubtaskWork, str, str], Awaitable[TurnReport]]


class ModelAgent(Agent):
    tested = "always"  # even with no changes, since "done" may be a mere claim
    starts_before_copy = True

    def __init__(self, turn: Turn, loop: Loop) -> None:
        self._turn = turn
        self._loop = loop

    @classmethod
    async def start(cls, mcp: McpServers, run_subtask: RunSubtask, context: TurnContext) -> Agent:
        config, instructions = context.config, Instructions(context.workspace)
        loop = find_loop(config.options.loop, config.plugins)
        system, skills = await system_prompt(context, instructions)
        route = None
        with suppress(DshdError):  # the first step says what is wrong
            route = config.model().route

        async def delegate(call_id: str, task: TaskArguments) -> TurnReport:
            own = turn.requester.route
            model = choose_cheaper(config, own, task.model) if own and task.model else None
            work = partial(_subtask, turn, model, task.read_only)
            return await run_subtask(work, call_id, task.prompt)

        tools = [
            *tools_of(config.plugins),
            SetTodos(),
            AskUser(context),
            Delegate(delegate, suggestions(route) if route else ()),
            *([RunTests(context.tests)] if context.tests.command else []),
            *([ReadSkill(skills)] if skills else []),
            *await mcp.tools(context),
        ]
        system = "\n\n".join([system, *mcp.instructions()])
        tools = _suited_to(route, tools)
        files = FileMonitor(context.workspace)
        turn: Turn = Turn(context, Requester(context, {}), system, tools, instructions, files)
        last_told = context.log.view(Transcript).last_told
        if last_told is None or date.fromtimestamp(last_told / 1000) != date.today():
            turn.notes.append(f"Today's date is {date.today()}.")
        turn.notes += [*users_branch(context), *await users_edits(context)]
        return cls(turn, loop)

    async def run(self, feedback: str | None) -> EndReason:
        self._turn.notes.extend(filter(None, [feedback]))
        return await self._loop(self._turn)

    def can_repair(self) -> bool:
        if (route := self._turn.requester.route) is None:
            return False
        try:
            self._turn.context.budget.check(route)
        except Halt:
            return False
        return True


async def _subtask(
    parent: Turn,
    model: str | None,
    read_only: bool,
    log: SessionLog,
    feed: Feed,
    cancellation: Cancellation,
) -> EndReason:
    """Run a subtask on its parent's files, which land or are held with the parent's turn."""
    gate = replace(parent.context.gate, logs=[log, *parent.context.gate.logs])
    context = replace(parent.context, log=log, feed=feed, cancellation=cancellation, gate=gate)
    requester = Requester(context, parent.requester.access, model)
    tools = [tool for tool in parent.tools if tool.in_subtasks]
    if model:
        tools = _suited_to(context.config.model(model).route, tools)
    turn = Turn(context, requester, parent.system, tools, parent.instructions, parent.files)
    if read_only:
        turn.tools = [tool for tool in turn.tools if tool.while_planning]
        turn.notes.append("You can only look. Reply with what you find.")
    return await default_loop(turn)


def _suited_to(route: Route | None, tools: list[Tool[Any]]) -> list[Tool[Any]]:
    """The tools, with `apply_patch` listed only for a model that is trained to use it."""
    listed = route is not None and knows_apply_patch(route.model)
    return [ApplyPatch(listed=listed) if isinstance(t, ApplyPatch) else t for t in tools]
