"""A session's files, as its log tells them."""

from dshd.log.view import View
from dshd.wire.events import Event, Payload
from dshd.wire.events import workspace as events
from dshd.wire.events.session import SessionForked
from dshd.workspace.trees import EMPTY


class State(View):
    READS = ("workspace/*", SessionForked.type)  # the types of event that it depends on

    def __init__(self) -> None:
        self.started = False
        self.base = self.work = EMPTY
        self.origin = EMPTY  # the first base
        self.host_edits: list[tuple[str, str]] = []  # from one tree to another, oldest first
        self.turns: dict[int, tuple[str, str]] = {}  # the work at each turn's start and end
        self.turn = 0
        self.forked = False  # and has had no turn since
        self.marked = False  # conflict markers have been put in some file
        self.landings: list[Event[events.Landed]] = []  # those that stand
        self.landing: int | None = None  # the `seq` of one that has no outcome yet
        self.container: events.Loaded | None = None
        self.barred: tuple[events.LeftOut, ...] = ()
        self.opened = False  # the container may have changes that `work` lacks

    def apply(self, event: Event[Payload]) -> None:
        match event.data:
            case events.BroughtIn() as arrival:
                self._arrive(arrival)
            case SessionForked():  # these are the origin's, even if `Forked` never follows
                self.container, self.opened, self.landings = None, False, []
            case events.Forked() as fork:
                self._fork(fork)
            case events.Loaded() as loaded:
                self.container = loaded
            case events.Opened():
                self.opened = True
            case events.Snapshot(tree=tree, final=final) if self.container:
                self.work, self.opened = tree, not final
                self.turns[self.turn] = self.turns[self.turn][0], tree
                self.container = self.container.model_copy(update={"tree": tree})
            case events.Lost():
                self.container, self.opened = None, False
            case events.Barred(left_out=left_out):
                self.barred = left_out
            case events.LandingStarted() | events.Landed() | events.Undone() | events.Reverted():
                self._follow_landing(event)

    def _arrive(self, arrival: events.BroughtIn) -> None:
        if not self.started:
            self.origin = arrival.base
        elif arrival.base != self.base:
            self.host_edits.append((self.base, arrival.base))
        self.base, self.work, self.turn = arrival.base, arrival.work, arrival.turn
        self.turns[self.turn] = self.turns.get(self.turn, (self.work,))[0], self.work
        self.marked |= any(clash.marked for clash in arrival.clashes)
        self.started, self.forked = True, False

    def _fork(self, fork: events.Forked) -> None:
        self.base, self.work, self.origin = fork.base, fork.work, fork.baseline
        self.host_edits, self.landings, self.marked = [], [], fork.marked
        self.container, self.opened, self.landing = None, False, None
        self.started = self.forked = True

    def _follow_landing(self, event: Event[Payload]) -> None:
        self.landing = event.seq if isinstance(event.data, events.LandingStarted) else None
        if isinstance(landed := event.data, events.Landed):
            self.base = landed.base
            if landed.count:
                self.landings.append(Event(event.seq, event.time, landed))
        elif isinstance(undone := event.data, events.Undone):
            self.landings = [each for each in self.landings if each.seq != undone.landing]
