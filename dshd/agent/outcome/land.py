"""Whether evaluated work reaches the user's files or a branch. What does not is held, with why."""

from collections.abc import Sequence
from dataclasses import replace

from dshd.agent.outcome.evaluate import Evaluation, Hold
from dshd.agent.testing import NO_COMMAND
from dshd.wire.errors import Conflict
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import TurnStart
from dshd.wire.events.verify import Judged, Verdict
from dshd.wire.events.workspace import Barred, Held, Met, listing, whose
from dshd.wire.options import ApplyMode
from dshd.workspace import Changes, Landing, Pending

_HELD = ("failed", "inconclusive", "suspect")
_BESIDE = " The tests also had uncommitted edits that the commit lacks, to:"


class VerdictState:
    def __init__(self) -> None:
        self.latest: Judged | None = None
        self.tested: Judged | None = None  # as it was before it went stale

    @property
    def verdict(self) -> Verdict:
        return self.latest.verdict if self.latest else "untested"

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case TurnStart():
                self.latest = self.tested = None
            case Judged() as judged:
                self.latest = judged
                self.tested = self.tested if judged.verdict == "stale" else judged


def mark_stale_unless(changes: Changes, tree: str | None, files: str = "Your files") -> None:
    """The verdict holds only if it is for exactly this tree."""
    log, cure = changes.log, "`dshd test` tests your files."
    if changes.branch:
        files, cure = f"The files of {changes.branch}", f"On that branch, {cure}"
    state = log.view(VerdictState)
    if judged := state.tested:
        if judged.tree != tree:
            why = f"{files} now differ from those that were tested."
            why += f" What was tested was {judged.verdict}. {cure}"
            judged = judged.model_copy(update={"verdict": "stale", "why": why})
        if judged != state.latest:
            log.append(judged)


def mark_committed(changes: Changes, files: str, uncommitted: Sequence[str]) -> None:
    """The verdict holds for a commit that lacks only the user's own `uncommitted` edits."""
    state = changes.log.view(VerdictState)
    if not (judged := state.tested) or not (uncommitted or files == judged.tree):
        mark_stale_unless(changes, files, "The committed files")
        return
    why = judged.why.partition(_BESIDE)[0]
    why += f"{_BESIDE} {listing(uncommitted)}." if uncommitted else ""
    if (judged := judged.model_copy(update={"why": why})) != state.latest:
        changes.log.append(judged)


async def land_or_hold(changes: Changes, work: Evaluation, mode: ApplyMode) -> None:
    """End a turn: land what may land, and log what is held or left behind."""
    log = changes.log
    if work.landable.deltas:
        work = await _land(changes, work, mode)
    for hold in work.holds:
        if changes.branch and hold.cause in ("unfinished", "choice", "verdict"):
            why = f"{hold.why} Applying it commits it to the branch {changes.branch}."
            hold = hold.model_copy(update={"why": why})
        log.append(hold)
    if work.left_behind:
        log.append(Barred(left_out=work.left_behind))


async def land(changes: Changes, pending: Pending, *, only_as_tested: bool = False) -> Landing:
    """Land changes, for a turn or `dshd apply`, and mark a verdict on other files as stale."""
    tested = changes.log.view(VerdictState).tested
    only_as = tested.tree if tested and only_as_tested else None
    landing = await changes.land(pending, whole=tested is not None, only_as=only_as)
    if not landing.conflicts:
        mark_stale_unless(changes, landing.tree)
    return landing


def met_in(conflicts: tuple[str, ...], met: tuple[Met, ...]) -> tuple[Met, ...]:
    """A conflict that nobody else accounts for, as one at the last moment, is with the user."""
    return met or ((Met(by="edit", paths=conflicts),) if conflicts else ())


async def _land(changes: Changes, work: Evaluation, mode: ApplyMode) -> Evaluation:
    """Land the work, or give it back with the reason for which it is held."""
    log, conflicts = changes.log, work.conflicts
    if work.judgement and mode == "never":
        mark_stale_unless(changes, (await changes.merge(work.landable)).merged)
    if reason := _reason_to_hold(work, mode, log.view(VerdictState).verdict):
        return work.holding(*reason)
    if conflicts:
        met = (await changes.merge(work.landable)).met
    else:
        if departure := await changes.departure(work.landable):  # tests and approvals can take long
            return work.holding("checkout", departure)
        try:
            landing = await land(changes, work.landable, only_as_tested=mode == "verified")
        except Conflict as refusal:  # as when another session has just taken the branch's name
            return work.holding("checkout", await changes.departure(work.landable) or str(refusal))
        if landing.tree:
            return work
        if not (conflicts := landing.conflicts):
            return work.holding("verdict", "You chose --apply verified. The verdict is stale.")
        met = landing.met
        mark_stale_unless(changes, None)
    met = met_in(conflicts, met)
    why = f'{whose(met)} Hand them back with `dshd run -s {log.id} "resolve the conflicts"`.'
    hold = Held(paths=work.landable.paths, cause="conflict", why=why, met=met)
    return replace(work, landable=work.landable.only(()), holds=(*work.holds, hold))


def _reason_to_hold(work: Evaluation, mode: ApplyMode, verdict: Verdict) -> Hold | None:
    if mode == "never":
        return "choice", "You chose --apply never."
    if work.conflicts:
        return None
    if mode == "verified" and verdict != "verified":
        why = " ".join(NO_COMMAND) if verdict == "untested" else f"The verdict is {verdict}."
        return "verdict", f"You chose --apply verified. {why}"
    if verdict in _HELD:
        fails = verdict == "failed" and work.judgement and work.judgement.final.exit_code
        return "verdict", "The tests fail." if fails else f"The verdict is {verdict}."
    if not work.changed:
        return "choice", "This turn changed nothing, so what was held before stays held."
    return None
