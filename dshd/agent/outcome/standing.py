"""Where the verdict on a session's latest turn stands."""

from dshd.log.session import SessionLog
from dshd.log.view import View
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import TurnStart
from dshd.wire.events.verify import HandedBack, Judged, Verdict
from dshd.wire.events.workspace import BroughtIn, Landed


class Standing(View):
    def __init__(self) -> None:
        self.judged: Judged | None = None
        self.tested: Judged | None = None  # the same, before it went stale
        self.landed: str | None = None  # after the last landing: the host's tree, if `tested`
        self.repairs = 0
        self.direct = False
        self.inherits_work = False  # the turn began with held work

    @property
    def verdict(self) -> Verdict:
        return self.judged.verdict if self.judged else "untested"

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case TurnStart(direct=direct):
                self.judged = self.tested = None
                self.repairs, self.direct = 0, bool(direct)
            case BroughtIn(base=base, work=work):
                self.inherits_work = base != work
            case Judged() as judged:
                self.judged = judged
                self.tested = self.tested if judged.verdict == "stale" else judged
            case HandedBack(attempt=attempt):
                self.repairs = attempt
            case Landed(after=after):
                self.landed = after


def hold_to(log: SessionLog, tree: str | None, why: str) -> Judged | None:
    """Make the verdict `stale` unless it is for exactly this tree. Gives it as it then stands."""
    standing = log.view(Standing)
    if judged := standing.tested:
        if judged.tree != tree:
            why = f"{why} What was tested was {judged.verdict}. `dshd test` tests your files."
            judged = judged.model_copy(update={"verdict": "stale", "why": why})
        if judged != standing.judged:
            log.append(judged)
    return judged
