"""Where a session stands, as its events tell it, whichever client drives it."""

from dshd.client.client import Item
from dshd.wire.events import Event, Payload, loop, policy, session
from dshd.wire.messages import Route, Usage
from dshd.wire.notices import Notice
from dshd.wire.options import Options

_KEPT_OUTPUT = 4000  # characters


class Standing:
    def __init__(self) -> None:
        self.working_since: float | None = None  # seconds since the epoch
        self.progress = ""  # of slow set-up
        self.queued: dict[int, str] = {}  # input that the model has yet to see, by seq
        self.calls: dict[str, loop.ToolCall] = {}  # that have no result yet
        self.output: dict[str | None, str] = {}  # the latest of each call, or of a test run
        self.asks: dict[str, policy.ApprovalAsked] = {}
        self.doing = ""  # the todo that is in progress
        self.route: Route | None = None
        self.options = Options()  # of the latest turn
        self.usage = Usage()
        self.cost: float | None = 0.0  # unknown once a reply has had no price
        self.context = 0  # tokens

    def see(self, item: Item) -> None:
        match item:
            case Event():
                self._apply(item)
            case Notice(kind="progress", text=text):
                self.progress = text
            case Notice(call_id=call, text=text) if call is None or call in self.calls:
                self.output[call] = (self.output.get(call, "") + text)[-_KEPT_OUTPUT:]

    def _apply(self, event: Event[Payload]) -> None:
        self.progress = ""
        self._track_input_and_asks(event)
        match event.data:
            case loop.TurnStart(options=options):
                self.working_since, self.options = event.time / 1000, options
            case loop.TurnEnd():
                self.working_since, self.doing = None, ""
                self.calls, self.output = {}, {}
            case loop.RequestHeader(route=route):
                self.route = route
            case loop.AssistantMessage(usage=Usage() as usage):
                self._charge(usage)
            case loop.TaskEnded(usage=usage, cost=cost) if usage != Usage():
                self.usage += usage
                self.cost = None if self.cost is None or cost is None else self.cost + cost
            case loop.ContextCompacted(tokens=tokens):
                self.context = tokens
            case loop.ToolCall() as call:
                self.calls[call.call_id] = call
            case loop.ToolResult(call_id=ended, display=display):
                self.calls.pop(ended, None)
                self.output.pop(ended, None)
                if display and display.todos is not None:
                    started = (todo.text for todo in display.todos if todo.status == "in_progress")
                    self.doing = next(started, "")

    def _track_input_and_asks(self, event: Event[Payload]) -> None:
        match event.data:
            case session.InboxQueued(origin="user", text=text):
                self.queued[event.seq] = text
            case session.InboxClaimed() | session.InboxDropped():
                for seq in event.sources:
                    self.queued.pop(seq, None)
            case session.SessionForked():
                self.queued.clear()
            case policy.ApprovalAsked() as ask:
                self.asks[ask.id] = ask
            case policy.ApprovalDecided(id=closed):
                self.asks.pop(closed, None)

    def _charge(self, usage: Usage) -> None:
        price = self.route.price if self.route else None
        self.usage += usage
        self.cost = None if self.cost is None or price is None else self.cost + usage.cost(price)
        self.context = usage.input_tokens + usage.output_tokens
