"""A view of what `dshd ls` shows of a session."""

import json
from contextlib import suppress
from typing import Literal

from dshd.log.fate import Fate
from dshd.wire.api import Pause, SessionInfo
from dshd.wire.events import Event, Payload, loop, workspace
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from dshd.wire.events.sandbox import Admitted, Queued
from dshd.wire.events.session import InboxQueued, SessionForked, SessionMoved, SessionStart
from dshd.wire.events.verify import Judged
from dshd.wire.views import Tally

_TITLE_LENGTH = 200
_NEWS = (
    *(SessionStart, SessionMoved, SessionForked, InboxQueued, loop.TurnStart, loop.TurnEnd),
    *(workspace.Landed, workspace.Undone, workspace.Discarded, workspace.Branched, workspace.Held),
    *(workspace.Committed, Judged, loop.RequestError),
    *(Queued, Admitted, ApprovalAsked, ApprovalDecided),
)


def is_news(data: Payload) -> bool:
    """Whether the index must be written again. An ordinary step is spared that."""
    return isinstance(data, _NEWS) or (isinstance(data, loop.RequestStart) and data.attempt > 1)


class Summary:
    def __init__(self) -> None:
        self.start = SessionStart(project="")
        self.title = ""
        self.prompted = self.changed = self._ran_tools = False
        self.created = self.updated = 0
        self.turns = self.turn_seq = 0
        self.activity: Literal["idle", "queued", "running", "paused"] = "idle"
        self.open_asks = 0
        self.reason: loop.EndKind | None = None
        self._pause: Pause | None = None
        self._forked: SessionForked | None = None
        self._delivered = False  # since the fork; an attempt that was taken stands by itself
        self._fate = Fate()
        self._spent = Tally()

    def apply(self, event: Event[Payload]) -> None:
        self.updated = event.time
        self._note_subject(event)
        self._note_activity(event)
        self._note_attempt(event.data)
        self._fate.apply(event)
        self._spent.apply(event)

    def _note_subject(self, event: Event[Payload]) -> None:
        match event.data:
            case SessionStart() as start:
                self.start, self.created = start, event.time
            case SessionMoved(project=project):
                self.start = self.start.model_copy(update={"project": project})
            case SessionForked():  # what came before was paid for by its origin
                self._spent = Tally(self._spent.price)
            case InboxQueued(text=text, origin="user") if not self.prompted:
                self.title, self.prompted = text.strip()[:_TITLE_LENGTH], True
            case loop.ToolCall(name=name, arguments=arguments) if not self.title:
                self.title = f"{name} {_first_value(arguments)}".strip()[:_TITLE_LENGTH]
            case workspace.Landed(count=files) | workspace.Held(count=files) if files:
                self.changed = True
            case workspace.Barred(left_out=groups):
                self.changed |= any(group.why in ("ignored", "unmerged") for group in groups)
            case loop.TurnStart() | workspace.Opened():
                self._ran_tools = isinstance(event.data, workspace.Opened)
            case loop.TurnEnd(reason=reason) if reason.kind in ("interrupted", "error"):
                self.changed |= self._ran_tools  # it may not have got as far as saying so

    def _note_activity(self, event: Event[Payload]) -> None:
        match event.data:
            case loop.TurnStart(turn=turn):
                self.turns, self.turn_seq, self.activity = turn, event.seq, "running"
            case loop.TurnEnd(reason=reason):
                self.activity, self.reason = "idle", reason.kind
            case Queued():
                self.activity = "queued"
            case Admitted() | loop.RequestStart():
                self.activity = "running"
            case loop.RequestError(retry_in=float(wait)) if wait >= loop.LONG_WAIT_SECONDS:
                self.activity = "paused"
                self._pause = Pause(until=event.time + round(wait * 1000), kind=event.data.kind)
            case ApprovalAsked():
                self.open_asks += 1
            case ApprovalDecided():
                self.open_asks -= 1

    def _note_attempt(self, data: Payload) -> None:
        match data:
            case SessionForked():
                self._forked, self._delivered = data, False
            case workspace.Landed() | workspace.Branched():
                self._delivered = True

    def describe(self, session: str) -> SessionInfo:
        fate, status = self._fate, "waiting" if self.open_asks else self.activity
        is_idle = status == "idle"
        state = fate.state if is_idle else status
        # Whoever ran a bare command has seen it fail.
        went_wrong = state in ("failed", "stopped") and self.prompted
        forked = self._forked
        attempt_of = forked.attempt_for(self.turns) if forked and not self._delivered else None
        is_unsettled = is_idle and not attempt_of and (bool(fate.held) or went_wrong)
        return SessionInfo(
            id=session,
            project=self.start.project,
            subfolder=self.start.subfolder,
            parent=self.start.parent,
            tests_only=self.start.tests_only,
            prompted=self.prompted,
            changed=self.changed,
            title="dshd test" if self.start.tests_only else self.title,
            created=self.created,
            updated=self.updated,
            turns=self.turns,
            turn_seq=self.turn_seq,
            status=status,
            reason=self.reason,
            state=state,
            needs_user=status == "waiting" or is_unsettled,
            verdict=fate.verdict if is_idle else None,
            held=len(fate.held) if is_idle else 0,
            met=fate.met if state == "conflict" else (),
            branch=fate.branch,
            cost=self._spent.cost,
            pause=self._pause if status == "paused" else None,
            attempt_of=attempt_of,
            attempt=forked.attempt if forked else None,
        )


def _first_value(arguments: str) -> object:
    """Such as the command of a `bash` call."""
    with suppress(ValueError, AttributeError):
        return next(iter(json.loads(arguments).values()), "")
    return arguments
