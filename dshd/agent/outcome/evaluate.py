"""Evaluating a turn's work: which changes may land, and what the tests say of them.

Nothing here writes to the user's files. To hold work on a new condition, add it to
`_reason_to_hold_all` or, if it goes by the file, to `write_rules.py`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from dshd.agent.context import TurnContext
from dshd.agent.outcome.write_rules import Objection, pass_write_rules
from dshd.approvals.gate import Gate
from dshd.log.session import SessionLog
from dshd.policy import Decision
from dshd.wire.events import Event, Payload
from dshd.wire.events.attempts import AttemptsRanked, AttemptsStarted
from dshd.wire.events.loop import TurnEnd
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided, ApprovalShared, Closing
from dshd.wire.events.workspace import Branched, Held, HoldCause, Landed, LeftOut
from dshd.workspace import Pending

if TYPE_CHECKING:
    from dshd.verify.judge import Judgement

Hold = tuple[HoldCause, str]  # with a sentence for the user

_LONGEST_DIFF = 1 << 20  # a person cannot approve more than they can be shown


@dataclass(frozen=True)
class Evaluation:
    landable: Pending
    holds: tuple[Held, ...] = ()  # the other changes, with the reasons
    left_behind: tuple[LeftOut, ...] = ()  # what the turn made that is no change to the project
    changed: bool = True  # if not, all that is pending is from earlier turns
    conflicts: tuple[str, ...] = ()  # with the user's edits, so that there was nothing to test
    judgement: "Judgement | None" = None

    def holding(self, cause: HoldCause, why: str) -> "Evaluation":
        """This evaluation with every landable change held instead."""
        if not self.landable.deltas:
            return self
        hold = Held(paths=self.landable.paths, cause=cause, why=why)
        return replace(self, landable=self.landable.only(()), holds=(*self.holds, hold))


async def evaluate(
    turn: TurnContext, tested: Literal["always", "if-changed", "never"], hold: Hold | None
) -> Evaluation:
    """Snapshot the work, apply the write rules, and run the tests on what would land.

    With a reason to `hold` it all, only the snapshot is taken.
    """
    changes = turn.changes
    await turn.workspace.snapshot()
    pending = await changes.pending()
    changed = any(path not in pending.barred for path in await changes.during_turn())
    found = Evaluation(pending, left_behind=await changes.left_behind(pending), changed=changed)
    if hold := hold or await _reason_to_hold_all(turn, found):
        return found.holding(*hold)

    if pending.deltas and changed and turn.config.options.apply != "never":
        policy, grants = await turn.gate.rules.current(), turn.gate.grants()
        approve = partial(approvable, turn.log, turn.gate) if turn.lead else partial(_ask, turn)
        landable, holds = await pass_write_rules(
            changes, pending, policy, grants, turn.services.home, approve
        )
        found = replace(found, landable=landable, holds=tuple(holds))

    needs_verdict = bool(found.landable.deltas) and changed and tested != "never"
    needs_verdict |= tested == "always" and bool(found.landable.deltas or not pending.deltas)
    if needs_verdict and changed:
        with turn.cancellation.interruptible():
            await turn.tests.check_syntax(found.landable)
    if turn.tests.gives_verdict and needs_verdict:
        with turn.cancellation.interruptible():
            candidate = await changes.merge(found.landable)
            judgement = None if candidate.conflicts else await turn.tests.judge(candidate)
            found = replace(found, conflicts=candidate.conflicts, judgement=judgement)
    return found


async def _reason_to_hold_all(turn: TurnContext, found: Evaluation) -> Hold | None:
    if not found.landable.deltas:
        return None
    if departure := await turn.changes.departure(found.landable):
        return "checkout", departure
    if rollback := turn.changes.rolled_back(found.landable):
        return "checkout", rollback
    if clash := await turn.changes.name_clash(found.landable):
        turn.changes.tell(clash)
        return "conflict", f'{clash} Try `dshd run -s {turn.log.id} "rename them"`.'
    return None


class LandingAnswers:
    """What people have said of the work that is still to land, so that nothing is asked twice."""

    def __init__(self) -> None:
        self.to_diffs: dict[str, bool] = {}
        self.approved_writes: set[str] = set()
        self._asked: dict[str, ApprovalAsked] = {}
        self._of_attempts = False  # only the best one's answers count, and they are copied in

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case ApprovalAsked() as asked:
                self._asked[asked.id] = asked
            case ApprovalDecided(id=ask, closing=closing):
                self._note(self._asked.pop(ask), closing)
            case ApprovalShared(asked=asked, decided=decided):
                self._note(asked, decided.closing)
            case AttemptsStarted() | AttemptsRanked() | TurnEnd():
                self._of_attempts = isinstance(event.data, AttemptsStarted)
            case Landed() | Branched():
                self.approved_writes.clear()
                self.to_diffs = {diff: yes for diff, yes in self.to_diffs.items() if not yes}

    def _note(self, asked: ApprovalAsked, closing: Closing) -> None:
        if asked.kind == "landing" and closing in ("approved", "denied"):
            self.to_diffs[asked.subject] = closing == "approved"
        elif asked.kind == "call" and closing == "approved" and not self._of_attempts:
            self.approved_writes |= {r.target for r in asked.rulings if r.kind == "write"}


async def approved_already(
    log: SessionLog, objection: Objection, pending: Pending, decisions: Mapping[str, Decision]
) -> Collection[str]:
    """A write that only the default asks about was put to the user when it was made."""
    approved = log.view(LandingAnswers).approved_writes & decisions.keys()
    return {p for p in approved if not any(r.rule or r.why for r in decisions[p].rulings)}


async def approvable(
    log: SessionLog,
    gate: Gate,
    objection: Objection,
    pending: Pending,
    decisions: Mapping[str, Decision],
) -> Collection[str]:
    """What of an attempt's work could land at the turn's end. Only the best is put to the user."""
    if objection.cure == "approval" and gate.timeout is not None:
        return decisions
    return await approved_already(log, objection, pending, decisions)


async def _ask(
    turn: TurnContext, objection: Objection, pending: Pending, decisions: Mapping[str, Decision]
) -> Collection[str]:
    if objection.cure == "naming":
        return ()
    known = await approved_already(turn.log, objection, pending, decisions)
    rest = {path: decision for path, decision in decisions.items() if path not in known}
    return decisions if not rest or await _approved(turn, pending.only(rest), rest) else known


async def _approved(turn: TurnContext, pending: Pending, decisions: Mapping[str, Decision]) -> bool:
    patch = (await turn.changes.diff(pending, "--no-renames")).patch
    if len(patch) > _LONGEST_DIFF:  # a deleted file's name says enough
        patch = (await turn.changes.diff(pending, "--no-renames", "--irreversible-delete")).patch
    if len(patch) > _LONGEST_DIFF:
        return False
    diff = patch.decode(errors="surrogateescape")
    if (known := turn.log.view(LandingAnswers).to_diffs.get(diff)) is not None:
        return known
    each = decisions.values()
    together = Decision(
        "ask",
        tuple(ruling for decision in each for ruling in decision.rulings),
        tuple(grant for decision in each for grant in decision.covering or (None,)),
    )
    with turn.cancellation.interruptible():
        decided = await turn.gate.ask("landing", "Land this change?", diff, together)
        return decided.closing == "approved"
    return False
