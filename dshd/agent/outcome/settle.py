"""A turn's way out: snapshot, write rules, merge, tests, land. What does not land is held."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dshd.agent.endings import ABORTED, Halt
from dshd.agent.outcome.standing import Standing, hold_to
from dshd.agent.outcome.testing import NO_COMMAND, Tests
from dshd.agent.outcome.write_rules import Passage, pass_write_rules
from dshd.agent.turn import Turn
from dshd.log.progress import Progress
from dshd.wire.events.loop import EndReason
from dshd.wire.events.verify import HandedBack
from dshd.wire.events.workspace import HoldCause
from dshd.workspace import Candidate

if TYPE_CHECKING:
    from dshd.verify.judge import Judgement

_HOST_CHANGED = "Your files changed while the tests ran."


async def settle(turn: Turn, reason: EndReason, tests: Tests) -> EndReason | None:
    """Gives the reason that the turn ends with, since it can still be cancelled here.

    None means that it goes on: the tests failed, and the loop has a note that says how.
    """
    workspace = turn.workspace
    await workspace.snapshot()
    pending = await workspace.pending()
    workspace.tell_of_barred(pending)
    if held := _reason_to_hold_all(turn, reason):
        if pending.changes:
            workspace.hold(pending.paths, *held)
        return reason
    passage = Passage(list(pending.paths), {})
    if pending.changes and turn.terms.options.apply != "never":
        passage = await pass_write_rules(turn, pending.changes)

    candidate = None
    if (passage.paths or not pending.changes) and _needs_verdict(turn, tests):
        with turn.cancellation.interruptible():
            candidate = await workspace.merge(passage.paths)
            if await _judge(turn, tests, candidate, changed=bool(passage.paths)):
                return None
    for why, barred in passage.barred.items():
        workspace.hold(barred, "policy", why)
    if turn.cancellation.requested and (pending.changes or candidate):
        workspace.hold(passage.paths, "unfinished", "The turn was cancelled.")
        return ABORTED
    if passage.paths:
        await _land_or_hold(turn, passage.paths, candidate)
    return reason


def _reason_to_hold_all(turn: Turn, reason: EndReason) -> tuple[HoldCause, str] | None:
    standing = turn.log.view(Standing)
    if turn.holds_all:
        return "choice", turn.holds_all
    if reason.kind != "completed":
        return "unfinished", "The turn did not complete."
    # Looking at held work must not land it.
    if standing.direct and standing.inherits_work and turn.log.view(Progress).had_model:
        return "choice", "The session already held work of the model's."
    return None


def _needs_verdict(turn: Turn, tests: Tests) -> bool:
    """A person's own command is not tested unasked."""
    asked = turn.terms.options.apply == "verified"
    return bool(tests.command) and (asked or not turn.log.view(Standing).direct)


async def _judge(turn: Turn, tests: Tests, candidate: Candidate, *, changed: bool) -> bool:
    """Log the verdict, and say whether the model is to repair its work."""
    options, direct = turn.terms.options, turn.log.view(Standing).direct
    if candidate.conflicts or (direct and not changed):
        return False
    judgement = await tests.judge(candidate)  # changed or not: "done" may be a mere claim
    if direct or not changed or not _may_repair(turn, judgement):
        return False
    from dshd.verify.brief import ask_for_repair

    turn.log.append(HandedBack(attempt=turn.log.view(Standing).repairs + 1, most=options.repair))
    turn.notes.append(ask_for_repair(judgement.event, judgement.final))
    return True


def _may_repair(turn: Turn, judgement: "Judgement") -> bool:
    if judgement.event.verdict != "failed" or turn.route is None:
        return False
    try:
        turn.budget.check(turn.route)
    except Halt:
        return False
    return turn.log.view(Standing).repairs < turn.terms.options.repair


async def _land_or_hold(turn: Turn, paths: Sequence[str], tested: Candidate | None) -> None:
    workspace, mode = turn.workspace, turn.terms.options.apply
    if tested and mode != "auto":  # it must be known before anything lands
        hold_to(turn.log, (await workspace.merge(paths)).merged, _HOST_CHANGED)
    verdict = turn.log.view(Standing).verdict
    if mode == "never":
        workspace.hold(paths, "choice", "You chose --apply never.")
    elif tested and tested.conflicts:
        _hold_conflicts(turn, paths, tested.conflicts)
    elif mode == "verified" and verdict != "verified":
        why = " ".join(NO_COMMAND) if verdict == "untested" else f"The verdict is {verdict}."
        workspace.hold(paths, "verdict", f"You chose --apply verified. {why}")
    elif verdict == "failed":
        workspace.hold(paths, "verdict", "The tests fail.")
    else:
        landing = await (workspace.land(tested) if tested else workspace.apply(paths))
        if landing.conflicts:
            _hold_conflicts(turn, paths, landing.conflicts)
        if landing.host_changed or landing.conflicts:
            hold_to(turn.log, None, _HOST_CHANGED)


def _hold_conflicts(turn: Turn, paths: Sequence[str], conflicts: Sequence[str]) -> None:
    why = (
        f"Nothing landed, since your own edits conflict in: {', '.join(conflicts[:20])}. "
        'Hand them back with `dshd run -c "resolve the conflicts"`.'
    )
    turn.workspace.hold(paths, "conflict", why)
