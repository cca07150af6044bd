"""One attempt: a fork of the session, which takes the turn's input and never lands."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from dshd.agent.context import TurnContext
from dshd.agent.driver import QueuedTurn
from dshd.agent.history.report import TurnSummaries
from dshd.agent.outcome.evaluate import approvable, approved_already
from dshd.agent.outcome.land import VerdictState
from dshd.agent.outcome.write_rules import pass_write_rules
from dshd.log.session import SessionLog
from dshd.wire.events import Event, Payload
from dshd.wire.events.attempts import Attempt, Standing
from dshd.wire.events.evidence import Evidence, line_count
from dshd.wire.events.loop import TaskEnded
from dshd.wire.events.session import InboxQueued
from dshd.wire.options import Settings
from dshd.workspace import Changes, Scope
from dshd.workspace.branch import BranchChanges


class Fork(Protocol):
    """What an attempt needs of its session."""

    log: SessionLog

    def attempting(
        self, settings: Settings, lead: TurnContext
    ) -> AbstractContextManager[QueuedTurn]: ...

    def changes(self, scope: Scope) -> Changes: ...

    async def rest(self) -> None: ...


# Forks the session as it was before its open turn, for the attempt with this number.
MakeFork = Callable[[int], Awaitable[Fork]]


@dataclass
class RunningAttempt:
    about: Attempt
    fork: Fork
    turn: QueuedTurn
    inputs: dict[int, int] = field(default_factory=dict)  # the lead's seq for each of its own

    def pass_on(self, waiting: Mapping[int, InboxQueued]) -> None:
        """Queue the lead's input that this attempt has not had yet."""
        for seq, item in waiting.items():
            if seq not in self.inputs.values() and not self.turn.ended.is_set():
                self.inputs[self.fork.log.append(item).seq] = seq

    async def standing(self, lead: TurnContext) -> Standing:
        """Wait for its end, and say what came of it."""
        await self.turn.ended.wait()
        log, changes = self.fork.log, self.fork.changes(lead.config.scope)
        if branch := lead.changes.branch:
            changes = BranchChanges(changes, branch, follows=True, source=lead.changes.source)
        summary = log.view(TurnSummaries).ended(lead.number)
        assert summary.reason
        judged = log.view(VerdictState).tested
        evidence = (judged and judged.evidence) or Evidence()
        pending, policy = await changes.pending(), lead.config.rules.policy
        passing = partial(
            pass_write_rules, changes, pending, policy, lead.gate.grants(), lead.services.home
        )
        landable, _ = await passing(partial(approvable, log, lead.gate))
        _, holds = await passing(partial(approved_already, log))
        # Work that earlier turns have left held is in every attempt, and is the merit of none.
        made = await changes.diff_turn(lead.number) if lead.number in changes.state.turns else None
        files = [file for file in (made.files if made else ()) if file.path in landable.deltas]
        return Standing(
            **dict(self.about),
            reason=summary.reason.kind,
            message=summary.reason.message,
            verdict=judged.verdict if judged else "untested",
            needs_approval=bool(holds),
            fixed=judged.fixed.count if judged else 0,
            proven=bool(evidence.fail_without.count),
            empty_tests=evidence.assert_nothing.count,
            lines_not_run=line_count(evidence.coverage.not_run),
            files=len(files),
            added=sum(file.added or 0 for file in files),
            removed=sum(file.removed or 0 for file in files),
            cost=summary.tally.cost,
        )

    def spending(self, turn: int) -> TaskEnded:
        log = self.fork.log
        return log.view(TurnSummaries).ended(turn).tally.as_subtask(turn, log.id)

    async def events(self) -> list[Event[Payload]]:
        """Stop its container, and give all that it has logged since its turn began.

        That goes on past the turn's end if the container was still being made.
        """
        log = self.fork.log
        await self.fork.rest()
        await log.sync()
        return await log.store.between(log.id, self.turn.span.start, log.length)
