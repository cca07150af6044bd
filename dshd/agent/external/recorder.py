"""Puts what another agent says and does into the log as steps, and its requests to policy."""

import hashlib
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import anyio
from acp import schema

from dshd.agent.context import TurnContext
from dshd.agent.external.calls import ReportedCall, Update
from dshd.agent.external.link import AgentFailed
from dshd.config.limits import MIB
from dshd.llm import ModelError, assemble
from dshd.log.progress import Progress
from dshd.tools.pipeline import Pipeline
from dshd.tools.reported import actions_of, subject_of
from dshd.tools.toolbox import Toolbox
from dshd.wire.api import Notice
from dshd.wire.chunks import ReasoningDelta, TextDelta
from dshd.wire.events import Event, loop
from dshd.wire.messages import Usage

MOST_REPORTED = 64 * MIB  # that is kept of one turn, beyond the words that its model wrote
SILENT_SECONDS, SILENT_CALL_SECONDS = 600.0, 3600.0

_COST_OF_EVENT = 256  # bytes, so that a flood of empty ones ends too
_LONGEST_PREVIEW, _LONGEST_NOTICE = 4096, 1000
_CANCELLED = loop.ToolOutput(outcome="cancelled-before-dispatch", content="The turn was ending.")
_CUT_OFF = "The agent did not report the end of this call."


class Recorder:
    """A step is over once its calls have ended and the agent has asked its model again.

    `notes` collects why calls were refused, which ACP has no way to tell the agent.
    """

    def __init__(self, context: TurnContext, agent: str) -> None:
        self.notes: list[str] = []
        self._context, self._log, self._agent = context, context.log, agent
        self._pipeline = Pipeline(
            context.log, Toolbox([]), context.gate, context.hooks, context.cwd
        )
        self._step = ExitStack()
        self._had_calls = self._had_reply = self._has_gone_on = False
        self._calls: dict[str, ReportedCall] = {}  # by the agent's own ids, until it ends them
        self._running: set[ReportedCall] = set()  # logged, and with no result yet
        self._call_ended = anyio.Event()
        self._chunks: list[Event[loop.AssistantChunk]] = []
        self._usages: list[Usage] = []
        self._notices: set[str] = set()
        self._call_numbers, self._request_numbers = count(1), count(1)
        self._open_requests = 0
        self._last_heard = anyio.current_time()
        self._room = MOST_REPORTED

    @property
    def _where(self) -> dict[str, Any]:
        return {"turn": self._context.number, "step": self._context.step}

    def begin_prompt(self) -> None:
        self._calls.clear()
        self._last_heard = anyio.current_time()
        self._next_step()

    def end_step(self) -> None:
        self._end_message()
        outcome: loop.Outcome = "interrupted" if self._context.cancellation.requested else "unknown"
        for call in sorted(self._running, key=lambda call: call.began):
            so_far = call.output(failed=True).content
            content = f"{so_far}\n[{_CUT_OFF}]".lstrip()
            self._end_call(call, loop.ToolOutput(outcome=outcome, content=content))
        self._step.close()

    def check_silence(self) -> None:
        """Call it now and then. Waiting for the model or for a person is no silence."""
        if self._open_requests or self._log.view(Progress).open_asks:
            self._last_heard = anyio.current_time()
        most = SILENT_CALL_SECONDS if self._running else SILENT_SECONDS
        if anyio.current_time() - self._last_heard > most:
            raise self._stopped(f"gave no sign of life for {most / 60:g} minutes")

    async def calls_end(self) -> None:
        while not all(call.is_over for call in self._calls.values()):
            self._call_ended = anyio.Event() if self._call_ended.is_set() else self._call_ended
            await self._call_ended.wait()

    def request(self, body: bytes) -> int:
        for call in self._calls.values():
            if call.has_input:  # it has started by now, though Claude Code never says so of a task
                self._logged(call)
        self._has_gone_on = self._had_calls or (self._had_reply and not self._open_requests)
        self._go_on()
        self._open_requests += 1
        number, digest = next(self._request_numbers), hashlib.sha256(body).hexdigest()
        self._log.append(
            loop.RequestStart(**self._where, attempt=number, digest=digest, relayed=True)
        )
        return number

    def reply(self, number: int, usage: Usage | None, error: ModelError | None) -> None:
        """The agent's words lag behind the reply, so usage waits for the end of their message."""
        self._open_requests -= 1
        self._last_heard = anyio.current_time()
        self._had_reply |= usage is not None
        self._room += 2 * _COST_OF_EVENT * (usage.output_tokens if usage else 0)
        self._usages += filter(None, [usage])
        if error or not self._chunks:
            self._end_message()
        if error:
            failure = loop.RequestError(
                **self._where,
                attempt=number,
                kind=error.kind,
                message=error.cause,
                status=error.status,
            )
            self._log.append(failure)

    def update(self, update: Any) -> None:
        self._last_heard = anyio.current_time()
        match update:
            case schema.AgentMessageChunk(content=schema.TextContent(text=text)):
                self._say(TextDelta(text=text))
            case schema.AgentThoughtChunk(content=schema.TextContent(text=text)):
                self._say(ReasoningDelta(text=text))
            case schema.ToolCallStart():
                self._follow(self._call_of(update), update)
            case schema.ToolCallProgress() if update.tool_call_id in self._calls:
                self._follow(self._calls[update.tool_call_id], update)
            case schema.SubagentUpdate(state=state) if state:
                self._follow_subagent(update.session_id, update.title, state.state)
            case schema.AgentPlanUpdate(entries=entries):
                self._show_plan(entries)
            case schema.Notice(title=title, description=description):
                self._pass_on_notice(f"{title} {description or ''}")

    async def permit(self, asked: schema.ToolCallUpdate) -> bool:
        if self._call_of(asked).is_over:
            del self._calls[asked.tool_call_id]
        call, cancellation = self._call_of(asked), self._context.cancellation
        self._take(call, asked)
        # It may ask for more than it first reported, and it is the request that is decided.
        event = replace(self._logged(call), data=self._event_of(call))
        if sandbox := self._context.session_sandbox.lent:
            await call.place_changes(sandbox, self._context.cwd)
        self._spend(call.size)  # each request is analysed and logged anew
        subject = partial(subject_of, event.data, call.diff)
        refusal: loop.ToolOutput | None = _CANCELLED
        if not cancellation.requested:
            with cancellation.interruptible():
                refusal = await self._pipeline.refusal(event, actions_of(event.data), subject)
        if refusal is None:
            await self._log.sync()
            return not (call.is_over or cancellation.requested)
        self._end_call(call, refusal)
        self.notes.append(f"About your call `{subject().strip()[:200]}`: {refusal.content}")
        return False

    def _go_on(self) -> None:
        if self._has_gone_on and not self._running:
            self._next_step()

    def _next_step(self) -> None:
        self.end_step()
        self._step.enter_context(self._context.open_step())
        self._had_calls = self._had_reply = self._has_gone_on = False

    def _spend(self, size: int, events: int = 1) -> None:
        self._room -= size + events * _COST_OF_EVENT
        if self._room < 0:
            raise self._stopped(f"reported more than {MOST_REPORTED // MIB} MB")

    def _stopped(self, why: str) -> AgentFailed:
        cure = f"Go on with `dshd run -s {self._log.id} continue`."
        return AgentFailed(f"{self._agent} {why}, and was stopped.", cure)

    def _say(self, chunk: TextDelta | ReasoningDelta) -> None:
        self._spend(len(chunk.text))
        self._go_on()
        self._chunks.append(self._log.append(loop.AssistantChunk(**self._where, chunks=(chunk,))))

    def _end_message(self) -> None:
        while self._chunks or self._usages:
            runs, self._chunks = self._chunks, []
            said = assemble(chunk for run in runs for chunk in run.data.chunks)
            usage = self._usages.pop(0) if self._usages else None
            message = loop.AssistantMessage(
                **self._where, text=said.text, reasoning=said.reasoning, usage=usage
            )
            self._log.append(message, [run.seq for run in runs])

    def _new_call(self) -> ReportedCall:
        return ReportedCall(f"{self._agent}-{self._context.number}-{next(self._call_numbers)}")

    def _call_of(self, update: Update) -> ReportedCall:
        if update.tool_call_id not in self._calls:
            self._spend(len(update.tool_call_id))
            self._calls[update.tool_call_id] = self._new_call()
        return self._calls[update.tool_call_id]

    def _take(self, call: ReportedCall, update: Update) -> None:
        size = call.size
        printed = call.take(update)
        self._spend(max(call.size - size, 0), events=0)
        if printed and not call.is_over:
            preview = Notice(kind="output", text=printed[-_LONGEST_PREVIEW:], call_id=call.id)
            self._context.feed.publish(preview)

    def _follow(self, call: ReportedCall, update: Update) -> None:
        """A call is announced before its input is whole, and so is logged only as it starts."""
        self._take(call, update)
        if update.status in ("completed", "failed"):
            del self._calls[update.tool_call_id]
            self._end_call(call, call.output(failed=update.status == "failed"))
        elif update.status == "in_progress" and call.has_input:
            self._logged(call)

    def _follow_subagent(self, name: str, title: str | None, state: str) -> None:
        """Its work is shown as a call, which lasts until it is idle or the agent loses track."""
        task = schema.ToolCallUpdate(tool_call_id=name, kind="think", name="task", title=title)
        if state == "running":
            self._take(call := self._call_of(task), task)
            self._logged(call)
        elif state in ("idle", "unknown") and name in self._calls:
            outcome: loop.Outcome = "ok" if state == "idle" else "unknown"
            self._end_call(self._calls.pop(name), loop.ToolOutput(outcome=outcome, content=""))

    def _show_plan(self, entries: list[schema.PlanEntry]) -> None:
        self._spend(sum(len(entry.content) for entry in entries), events=len(entries) + 1)
        call = self._new_call()
        call.take(schema.ToolCallUpdate(tool_call_id="", kind="think", name="todo"))
        todos = tuple(loop.Todo(text=entry.content, status=entry.status) for entry in entries)
        self._end_call(call, loop.ToolOutput(content="", display=loop.Display(todos=todos)))

    def _pass_on_notice(self, text: str) -> None:
        message = f"{self._agent} says: {' '.join(text[:_LONGEST_NOTICE].split())}"
        if message not in self._notices:  # it may say the same at each prompt
            self._spend(len(message))
            self._notices.add(message)
            notice = loop.ModelNotice(turn=self._context.number, kind="agent", message=message)
            self._log.append(notice)

    def _event_of(self, call: ReportedCall) -> loop.ToolCall:
        return call.as_event(self._agent, **self._where, cwd=self._context.cwd)

    def _logged(self, call: ReportedCall) -> Event[loop.ToolCall]:
        if call.event is None:
            self._go_on()
            self._end_message()
            call.event, self._had_calls = self._log.append(self._event_of(call)), True
            self._running.add(call)
        return call.event

    def _end_call(self, call: ReportedCall, output: loop.ToolOutput) -> None:
        if call.is_over:
            return
        seq, call.is_over = self._logged(call).seq, True
        result = loop.ToolResult(
            **dict(output),
            **self._where,
            call_id=call.id,
            duration_ms=round((anyio.current_time() - call.began) * 1000),
            reported_by=self._agent,
        )
        self._log.append(result, [seq])
        self._running.remove(call)
        self._call_ended.set()
