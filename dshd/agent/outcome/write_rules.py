"""Which of a turn's changes the `write` rules let land, with a person's answers where they ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import anyio

from dshd.agent.outcome.screening import screen
from dshd.agent.turn import Turn
from dshd.log.view import View
from dshd.policy import Decision
from dshd.wire.events import Event, Payload
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from dshd.wire.events.workspace import Landed
from dshd.workspace import Change

_LONGEST_DIFF = 1 << 20  # a person cannot approve more than they can be shown


@dataclass
class Passage:
    paths: list[str]  # that may land
    barred: dict[str, Sequence[str]]  # the others, by a sentence that says why


class Answers(View):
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


async def pass_write_rules(turn: Turn, changes: Sequence[Change]) -> Passage:
    policy = await turn.gate.rules.current()
    screened = await anyio.to_thread.run_sync(
        screen, changes, policy, turn.gate.grants(), turn.root, turn.services.home
    )
    passage = Passage(
        screened.allowed, {f"{why}.": paths for why, paths in screened.denied.items()}
    )
    for why, paths in screened.only_by_name.items():
        passage.barred[f"{why}: they land only if `dshd apply` names them."] = paths
    approved = turn.log.view(Answers).approved_writes
    for why, decisions in screened.to_ask.items():
        # A write that only the default asks about was put to the user when it was made.
        known = {p for p in approved & decisions.keys() if _by_default(decisions[p])}
        rest = {path: decision for path, decision in decisions.items() if path not in known}
        passage.paths += known
        if rest and await _approved(turn, rest):
            passage.paths += rest
        elif rest:
            cure = "and there was no yes. To land them, name them to `dshd apply`."
            passage.barred[f"{why}, {cure}"] = list(rest)
    return passage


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
