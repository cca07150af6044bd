"""One step: take input, get a reply, run its calls, and say whether the turn is over."""

from collections.abc import Sequence

import anyio

from dshd.agent.calls import run_calls
from dshd.agent.context.compaction import make_room, recover_from_overflow
from dshd.agent.endings import ABORTED, COMPLETED
from dshd.agent.intake import take_input
from dshd.agent.request import Endpoint, choose_endpoint, request_reply
from dshd.agent.turn import Turn
from dshd.llm import ModelError, is_prose_call
from dshd.tools.toolbox import Toolbox
from dshd.wire.errors import ungrouped
from dshd.wire.events.loop import AssistantMessage, EndReason, RequestHeader, ToolResult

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


async def _reply_while_saving(
    turn: Turn, header: RequestHeader, endpoint: Endpoint
) -> AssistantMessage | None:
    """No call runs while the model answers, which makes it the moment for a snapshot."""
    if not turn.checkpoints.due:
        return await request_reply(turn, header, endpoint.access)
    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(turn.checkpoints.take)
            reply = await request_reply(turn, header, endpoint.access)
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
