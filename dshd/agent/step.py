"""One step: take input, get a reply, run its calls, and say whether the turn is over."""

from collections.abc import Sequence
from contextlib import ExitStack

import anyio

from dshd.agent.compaction import make_room, recover_from_overflow
from dshd.agent.endings import ABORTED, COMPLETED
from dshd.agent.intake import take_input
from dshd.agent.request import Endpoint, choose_endpoint, request_reply
from dshd.agent.scheduler import Scheduler
from dshd.agent.turn import Turn
from dshd.llm import ModelError, is_prose_call
from dshd.log.database import LogFailure
from dshd.sandbox import Sandbox
from dshd.tools.base import CallContext, Relay
from dshd.tools.pipeline import NoSandbox, Pipeline
from dshd.tools.toolbox import Toolbox
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import AssistantMessage, EndReason, RequestHeader, ToolCall, ToolResult
from dshd.wire.messages import Call
from dshd.wire.notices import Notice

_MAX_TOKENS = EndReason(
    kind="max-tokens",
    message="The model's reply reached its limit of output tokens. Go on with `dshd run -c "
    "continue`, or raise max_output_tokens in its profile.",
)
_REFUSED = EndReason(kind="blocked", message="The provider refused to answer. Reword the task.")
_PROSE_CALL = (
    "Your reply holds a tool call written as text, so nothing ran. Make it through the "
    "tool-calling interface instead."
)


async def take_step(turn: Turn, toolbox: Toolbox) -> EndReason | None:
    """None means that the model has more to do."""
    with turn.cancellation.interruptible():
        intake = await take_input(turn)
        if intake is None:
            return COMPLETED
        endpoint = await choose_endpoint(turn)
    if turn.cancellation.requested:
        return ABORTED

    header = RequestHeader(route=endpoint.route, system=turn.system, tools=toolbox.specs)
    await make_room(turn, header, endpoint, intake.size)
    if turn.cancellation.requested:
        return ABORTED
    turn.budget.check(endpoint.route)
    turn.notes += turn.budget.warnings()
    try:
        with turn.open_step():
            intake.deliver(turn)
            reply = await _reply_while_saving(turn, header, endpoint)
            calls = reply.calls if reply and not reply.interrupted else ()
            results = await run_calls(turn, toolbox, calls)
    except ModelError as error:
        if error.kind == "overflow" and await recover_from_overflow(turn, header, endpoint):
            return None
        raise
    if reply is None or turn.cancellation.requested:
        return ABORTED
    if (reason := _judge(turn, toolbox, reply, results)) is None:
        turn.notes += await turn.instructions.met_by(calls, turn.cwd, turn.log)
    return reason


async def run_calls(
    turn: Turn,
    toolbox: Toolbox,
    calls: Sequence[Call],
    relay: Relay | None = None,
    *,
    only_reads: bool = False,
) -> list[ToolResult]:
    """Pass calls through the pipeline, in the open step."""

    async def sandbox() -> Sandbox:
        try:
            return await (turn.workspace.sandbox_to_read() if only_reads else turn.sandbox())
        except LogFailure:
            raise
        except DshdError as error:
            raise NoSandbox(error.cause, error.cure) from error

    def context(call_id: str) -> CallContext:
        return CallContext(
            call_id=call_id,
            sandbox=sandbox,
            cwd=turn.cwd,
            stop=turn.calls[call_id].stop,
            preview=lambda text: turn.feed.publish(
                Notice(kind="output", text=text, call_id=call_id)
            ),
            relay=relay,
            takes_images=not turn.route or bool(turn.route.takes_images),
        )

    step = turn.step
    logged = [
        ToolCall(turn=turn.number, step=step, call_id=c.id, name=c.name, arguments=c.arguments)
        for c in calls
    ]
    pipeline = Pipeline(turn.log, toolbox, turn.gate, turn.seams, turn.cwd)
    with ExitStack() as stack:
        turn.calls = {call.id: stack.enter_context(turn.cancellation.child()) for call in calls}
        stack.callback(turn.calls.clear)
        return await Scheduler(pipeline, turn.calls, context).run(logged)


async def _reply_while_saving(
    turn: Turn, header: RequestHeader, endpoint: Endpoint
) -> AssistantMessage | None:
    """No call runs while the model answers, which makes it the moment for a snapshot."""
    if not turn.checkpoints.due:
        return await request_reply(turn, header, endpoint.access)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(turn.checkpoints.take)
            reply = await request_reply(turn, header, endpoint.access)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return reply


def _judge(
    turn: Turn, toolbox: Toolbox, reply: AssistantMessage, results: Sequence[ToolResult]
) -> EndReason | None:
    if reply.finish != "stop":
        return _MAX_TOKENS if reply.finish == "length" else _REFUSED
    if results and results[-1].outcome == "not-started":  # the model can do nothing about that
        return EndReason(kind="error", message=results[-1].content)
    if any(result.concluded for result in results):
        return COMPLETED
    if not results:
        if not is_prose_call(reply.text, toolbox.tools):
            return COMPLETED
        turn.notes.append(_PROSE_CALL)
    did = [(call.name, call.arguments) for call in reply.calls], [r.content for r in results]
    if warning := turn.repeats.see(did):
        turn.notes.append(warning)
    return None
