"""A turn's way out: snapshot, write rules, merge, land. What does not land is held."""

from collections.abc import Mapping, Sequence

import anyio

from dshd.agent.endings import ABORTED
from dshd.agent.screening import screen
from dshd.agent.turn import Turn
from dshd.policy import Decision
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import EndReason
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from dshd.wire.events.workspace import Landed
from dshd.workspace import Change

_LONGEST_DIFF = 1 << 20  # a person cannot approve more than they can be shown


class Answers:
    """What people have said of the work that is still to land, so that nothing is asked twice."""

    def __init__(self) -> None:
        self.to_diffs: dict[str, bool] = {}
        self.approved_writes: set[str] = set()
        self._asked: dict[str, ApprovalAsked] = {}

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case ApprovalAsked() as asked:
                self._asked[asked.id] = asked
            case ApprovalDecided(id=ask, closing=closing):
                asked = self._asked.pop(ask)
                if asked.kind == "landing" and closing in ("approved", "denied"):
                    self.to_diffs[asked.subject] = closing == "approved"
                elif asked.kind == "call" and closing == "approved":
                    self.approved_writes |= {r.target for r in asked.rulings if r.kind == "write"}
            case Landed():
                self.approved_writes.clear()
                self.to_diffs = {diff: yes for diff, yes in self.to_diffs.items() if not yes}


async def settle(turn: Turn, reason: EndReason) -> EndReason:
    """Gives the reason that the turn ends with, since it can still be cancelled here."""
    workspace = turn.workspace
    await workspace.snapshot()
    pending = await workspace.pending()
    if not pending.changes:
        return reason
    if reason.kind != "completed":
        workspace.hold(pending.paths, "unfinished", "The turn did not complete.")
        return reason
    if turn.terms.options.apply != "auto":
        workspace.hold(pending.paths, "choice", f"You chose --apply {turn.terms.options.apply}.")
        return reason

    paths = await _pass_write_rules(turn, pending.changes)
    if turn.cancellation.requested:
        workspace.hold(paths, "unfinished", "The turn was cancelled.")
        return ABORTED
    if paths and (conflicts := (await workspace.apply(paths)).conflicts):
        why = (
            f"Nothing landed, since your own edits conflict in: {', '.join(conflicts[:20])}. "
            'Hand them back with `dshd run -c "resolve the conflicts"`.'
        )
        workspace.hold(paths, "conflict", why)
    return reason


async def _pass_write_rules(turn: Turn, changes: Sequence[Change]) -> list[str]:
    """The paths that may land. The others are logged as held."""
    policy = await turn.gate.rules.current()
    screened = await anyio.to_thread.run_sync(
        screen, changes, policy, turn.gate.grants(), turn.root, turn.services.home
    )
    for why, paths in screened.denied.items():
        turn.workspace.hold(paths, "policy", f"{why}.")
    for why, paths in screened.only_by_name.items():
        turn.workspace.hold(paths, "policy", f"{why}: they land only if `dshd apply` names them.")
    passed = screened.allowed
    approved = turn.log.view(Answers).approved_writes
    for why, decisions in screened.to_ask.items():
        # A write that only the default asks about was put to the user when it was made.
        known = {p for p in approved & decisions.keys() if _by_default(decisions[p])}
        rest = {path: decision for path, decision in decisions.items() if path not in known}
        passed += known
        if rest and await _approved(turn, rest):
            passed += rest
        elif rest:
            cure = "and there was no yes. To land them, name them to `dshd apply`."
            turn.workspace.hold(list(rest), "policy", f"{why}, {cure}")
    return passed


def _by_default(decision: Decision) -> bool:
    return not any(ruling.rule or ruling.why for ruling in decision.rulings)


async def _approved(turn: Turn, decisions: Mapping[str, Decision]) -> bool:
    patch = (await turn.workspace.diff(decisions.keys())).patch
    if len(patch) > _LONGEST_DIFF:
        return False
    diff = patch.decode(errors="surrogateescape")
    if (known := turn.log.view(Answers).to_diffs.get(diff)) is not None:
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
