"""Getting one reply from the model: the route, the header, each attempt and its chunks."""

from dataclasses import dataclass
from itertools import count

import anyio

from dshd.agent.endings import Halt
from dshd.agent.turn import Turn
from dshd.config.models import Access, NoKey, NoModel
from dshd.llm import ModelError, Request, assemble, cut_prompt_error, retry_delay
from dshd.log.fullness import tokens_in
from dshd.log.transcript import Transcript
from dshd.wire.chunks import Chunk
from dshd.wire.events import Event
from dshd.wire.events.loop import (
    AssistantChunk,
    AssistantMessage,
    RequestError,
    RequestHeader,
    RequestStart,
)
from dshd.wire.messages import Reply, Route, Usage


@dataclass(frozen=True)
class Endpoint:
    route: Route
    access: Access


async def choose_endpoint(turn: Turn) -> Endpoint:
    """Call it before claiming input: with no model or key, the input must stay queued."""
    try:
        model = turn.terms.model()
        choice = await turn.seams.request(model.route)
        if choice.model:
            model = turn.terms.model(choice.model)
        route = model.route
        if route.provider not in turn.access:
            turn.access[route.provider] = await model.access()
    except (NoModel, NoKey) as error:
        raise Halt("blocked", str(error), "The input stays queued for `dshd resume`.") from error
    if choice.options:
        route = route.model_copy(update={"options": {**route.options, **choice.options}})
    turn.route = route
    return Endpoint(route, turn.access[route.provider])


async def request_reply(
    turn: Turn, header: RequestHeader, access: Access
) -> AssistantMessage | None:
    """The reply to what the log now holds, in the open step. None if the turn was cancelled."""
    if header != turn.log.view(Transcript).header:
        turn.log.append(header)
    request = turn.derivation.request(turn.log.view(Transcript))
    for attempt in count(1):
        if turn.cancellation.requested:
            break
        turn.log.append(
            RequestStart(turn=turn.number, step=turn.step, attempt=attempt, digest=request.digest)
        )
        await turn.log.sync()
        try:
            return await _attempt(turn, request, access)
        except ModelError as error:
            await _wait_to_retry(turn, attempt, error)
            turn.budget.check(request.route)
    return None


async def _attempt(turn: Turn, request: Request, access: Access) -> AssistantMessage | None:
    step = turn.step
    runs: list[Event[AssistantChunk]] = []
    whole = False
    with turn.cancellation.interruptible():
        async with turn.services.models.stream(request, access) as batches:
            async for batch in turn.seams.stream(batches):
                run = AssistantChunk(turn=turn.number, step=step, chunks=tuple(batch))
                runs.append(turn.log.append(run))
        whole = True
    chunks: list[Chunk] = [chunk for run in runs for chunk in run.data.chunks]
    reply = assemble(chunks)
    unusable = cut_prompt_error(request, reply.usage)
    transcript = turn.log.view(Transcript)
    calls_cannot_run = bool(reply.calls) and (reply.finish != "stop" or transcript.in_aside)
    message = AssistantMessage(
        turn=turn.number,
        step=step,
        text=reply.text,
        calls=transcript.with_unique_ids(reply.calls),
        reasoning=reply.reasoning,
        reasoning_field=reply.reasoning_field,
        echo=reply.echo,
        finish=reply.finish,
        usage=reply.usage,
        interrupted=not whole or calls_cannot_run or bool(unusable),
    )
    turn.log.append(message, [run.seq for run in runs])
    # A server that reports no usage must not make a limit on tokens or cost void.
    written = tokens_in([Reply(message.text, message.calls, message.reasoning)])
    guess = Usage(input_tokens=request.least_tokens, output_tokens=written)
    turn.budget.charge(reply.usage or guess, request.route)
    if unusable:
        raise unusable
    return message if whole else None


async def _wait_to_retry(turn: Turn, attempt: int, error: ModelError) -> None:
    failure = RequestError(
        turn=turn.number,
        step=turn.step,
        attempt=attempt,
        kind=error.kind,
        message=error.cause,
        status=error.status,
        retry_in=retry_delay(error, attempt),
    )
    with turn.cancellation.interruptible():
        failure = await turn.seams.request_error(failure)
    turn.log.append(failure)
    if failure.retry_in is None:
        raise error
    with turn.cancellation.interruptible():
        await anyio.sleep(failure.retry_in)
