"""A view of the turn, step, calls and approvals that have begun in a session and not ended."""

from collections import deque
from dataclasses import dataclass

from dshd.wire.events import Event, Payload, loop, policy
from dshd.wire.events.agent import MODEL_RULE
from dshd.wire.events.attempts import AttemptsRanked
from dshd.wire.events.net import NetClosed, NetConnect, NetRefused
from dshd.wire.events.session import SessionForked
from dshd.wire.messages import Call
from dshd.wire.options import Options

_WEB_PORTS = (80, 443)


@dataclass
class OpenCall:
    call: loop.ToolCall
    cleared: bool = False  # it may have run: it was allowed, or is another agent's own


class Progress:
    def __init__(self) -> None:
        self.turn = self.step = 0
        self.turn_open = self.step_open = False
        self.options = Options()
        self.had_model = False
        self.forked: SessionForked | None = None
        self.hidden: tuple[policy.Hiding, ...] = ()  # by the policies so far
        self.outages = 0  # connections that were refused or failed
        self.used_a_service = False  # something other than a web site, such as a database
        self.unlogged_calls: deque[Call] = deque()  # in the reply, with no `tool/call` yet
        self.open_calls: dict[int, OpenCall] = {}  # by the seq of their `tool/call`
        self.open_asks: dict[str, int] = {}

    @property
    def attempt_for(self) -> str | None:
        """The session that this one is an attempt for, until it has a turn of its own."""
        return self.forked.attempt_for(self.turn) if self.forked else None

    def apply(self, event: Event[Payload]) -> None:
        self._track_turn(event.data)
        self._track_attempts(event)
        match event.data:
            case loop.AssistantMessage(calls=calls, interrupted=False):
                self.unlogged_calls.extend(calls)
            case loop.ToolCall() as call:
                if self.unlogged_calls:
                    self.unlogged_calls.popleft()
                self.open_calls[event.seq] = OpenCall(call, cleared=bool(call.reported_by))
            case policy.PolicyDecision(verdict="allow"):
                self._clear(event.sources)
            case policy.ApprovalAsked(id=ask):
                self.open_asks[ask] = event.seq
            case policy.ApprovalDecided(id=ask, closing=closing):
                self.open_asks.pop(ask, None)
                if closing == "approved":
                    self._clear(event.sources)
            case loop.ToolResult():
                for seq in event.sources:
                    self.open_calls.pop(seq, None)

    def _track_turn(self, data: Payload) -> None:
        match data:
            case loop.TurnStart(turn=turn, options=options, direct=direct):
                self.turn, self.step, self.turn_open = turn, 0, True
                self.had_model |= not direct
                if not (direct and self.had_model):  # a command run on the side sets nothing
                    self.options = options
            case loop.TurnEnd():
                self.turn_open = False
            case loop.StepStart(step=step):
                self.step, self.step_open = step, True
            case loop.StepEnd():
                self.step_open = False
            case policy.PolicyLoaded(hiding=policy.Hiding() as hiding):
                self.hidden = (hiding,)
            case NetRefused() | NetClosed(error=str()):
                self.outages += 1
            case NetConnect(port=port, ruling=ruling) if ruling.rule != MODEL_RULE:
                self.used_a_service |= port not in _WEB_PORTS

    def _track_attempts(self, event: Event[Payload]) -> None:
        match event.data:
            case SessionForked() as forked:
                self.forked = forked
            case policy.ApprovalShared(decided=policy.ApprovalDecided(closing="approved")):
                self._clear(event.sources)
            case AttemptsRanked(places=(best, *_)):
                chosen = {"model": best.model, "agent": best.agent}
                self.options = self.options.alone().model_copy(update=chosen)

    def _clear(self, sources: tuple[int, ...]) -> None:
        for seq in sources:
            if seq in self.open_calls:
                self.open_calls[seq].cleared = True
