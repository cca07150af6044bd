"""The agent that has other agents try the turn, and takes over the work of the best."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace

import anyio

from dshd.agent.agents import Agent
from dshd.agent.attempts.adoption import adopt
from dshd.agent.attempts.attempt import MakeFork, RunningAttempt
from dshd.agent.attempts.ranking import is_verified, rank
from dshd.agent.context import TurnContext, tell_model
from dshd.log.summary import Summary
from dshd.wire.errors import Conflict
from dshd.wire.events.attempts import (
    Attempt,
    AttemptEnded,
    AttemptsRanked,
    AttemptsStarted,
    Standing,
)
from dshd.wire.events.loop import EndReason
from dshd.wire.events.workspace import Lost
from dshd.wire.options import Settings
from dshd.wire.views import Inbox
from dshd.workspace.errors import in_thread
from dshd.workspace.notices import describe_loss
from dshd.workspace.state import State


class BestOfAttempts(Agent):
    tested = "always"

    def __init__(self, make_fork: MakeFork, context: TurnContext) -> None:
        self._make_fork = make_fork
        self._context = context
        self._began = context.log.view(Summary).turn_seq
        self._attempts: list[RunningAttempt] = []
        self._standings: list[Standing] = []

    @classmethod
    async def start(cls, make_fork: MakeFork, context: TurnContext) -> Agent:
        """Refuses what cannot work, before anything is spent."""
        for options in context.config.options.spread():
            replace(context.config, options=options).check()
        if context.log.view(State).opened:
            raise Conflict(
                "The sandbox has work that cannot be saved, and so cannot be given to attempts.",
                f"Have that mended first, with `dshd run -s {context.log.id}` without --attempts.",
            )
        return cls(make_fork, context)

    async def run(self, feedback: str | None) -> EndReason:
        with ExitStack() as reserved:
            await self._start_all(reserved)
            await self._wait_for_all()
            return await self._take_best()

    async def _start_all(self, reserved: ExitStack) -> None:
        context, plans = self._context, self._context.config.options.spread()
        forks = [await self._make_fork(number) for number, _ in enumerate(plans, 1)]
        await context.workspace.give_up_container("each attempt needs one of its own")
        reserved.enter_context(context.cancellation.for_calls(fork.log.id for fork in forks))
        reserved.callback(self._cancel_all)  # after a failure here, none may go on unwatched
        for number, (fork, options) in enumerate(zip(forks, plans, strict=True), 1):
            settings = Settings(options=options, env=dict(context.config.env))
            turn = reserved.enter_context(fork.attempting(settings, context))
            about = Attempt(
                number=number, session=fork.log.id, model=options.model, agent=options.agent
            )
            self._attempts.append(attempt := RunningAttempt(about, fork, turn))
            attempt.pass_on(context.log.view(Inbox).for_first_step(self._began))
        started = tuple(attempt.about for attempt in self._attempts)
        context.log.append(AttemptsStarted(turn=context.number, attempts=started))

    async def _wait_for_all(self) -> None:
        context = self._context
        vacated = context.services.slots.vacated(context.log, context.config.user.max_sandboxes)

        async def pass_on_steering(*_: Sequence[object]) -> None:
            for attempt in self._attempts:
                attempt.pass_on(context.log.view(Inbox).for_next_step())

        async with AsyncExitStack() as slot, anyio.create_task_group() as steering:
            await slot.enter_async_context(vacated)
            steering.start_soon(context.feed.follow, self._began, lambda: False, pass_on_steering)
            async with anyio.create_task_group() as endings:
                for attempt in self._attempts:
                    endings.start_soon(self._await_end, attempt)
            with context.cancellation.interruptible():  # another session may have the slot now
                await slot.aclose()
            steering.cancel_scope.cancel()

    async def _await_end(self, attempt: RunningAttempt) -> None:
        context = self._context
        self._standings.append(standing := await attempt.standing(context))
        context.log.append(AttemptEnded(turn=context.number, standing=standing))
        if context.config.options.first_verified and is_verified(standing):
            self._cancel_all()

    def _cancel_all(self) -> None:
        for attempt in self._attempts:
            attempt.turn.cancellation.request()

    async def _take_best(self) -> EndReason:
        context, places = self._context, rank(self._standings)
        log, best = context.log, self._attempts[places[0].number - 1]
        others = [attempt for attempt in self._attempts if attempt is not best]
        for attempt in others:
            context.services.tasks.start_soon(attempt.fork.rest)
        events, source = await best.events(), best.fork.log
        await in_thread(context.changes.project.store.keep_as, log.id, source.id)

        # From here on it is one commit, so that the container always has one owner.
        log.append(AttemptsRanked(turn=context.number, places=places))
        adopt(log, events, best.inputs, self._began)
        for attempt in others:
            log.append(attempt.spending(context.number))
        if handed_over := source.view(State).container:
            why = f"its container went to session {log.id}"
            source.append(lost := Lost(container=handed_over.container, why=why, unsaved=False))
            tell_model(source, describe_loss(lost))
        message = places[0].message  # any command that it suggests is now for this session
        return EndReason(
            kind=places[0].reason, message=message and message.replace(source.id, log.id)
        )
