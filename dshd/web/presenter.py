"""Adds words to the events and replies that the page draws, so that it needs none of its own."""

import json

from pydantic import ValidationError

from dshd.presentation.asks import grounds
from dshd.presentation.calls import call_detail, is_lookup, outcome_label
from dshd.presentation.events import Narrator, background, details, empty_diff_lines
from dshd.presentation.files import DONE
from dshd.presentation.sessions import project_names
from dshd.presentation.text import count, one_line
from dshd.presentation.verdicts import spending
from dshd.web import replies
from dshd.web.markdown import markdown_tree
from dshd.web.replies import Json
from dshd.wire.base import to_json
from dshd.wire.events import Event, Payload, known_event, loop
from dshd.wire.events.policy import ApprovalAsked
from dshd.wire.views import SessionState, Tally

_QUEUED_WIDTH = 300
_DONE_TO_HUNK = DONE | {"discard": "Dropped"}


class Presenter:
    """Words one session's events, from any step on. An event may come again, for another tab."""

    def __init__(self, session: str) -> None:
        self.next_seq = 0
        self._session = session
        self._narrator = Narrator(session)
        self._state = SessionState()
        self._turn: Tally | None = None  # unless the open turn began before the first event
        self._spent: dict[int, str] = {}  # by turn

    def present(self, logged: Json) -> Json:
        """The event with `words` added. One of an unknown type or shape gets none."""
        try:
            event = known_event(logged)
        except ValidationError:
            event = None
        if event is None:
            return logged
        if event.seq >= self.next_seq:
            self._apply(event)
        return logged | {"words": self._words(event.data)}

    def state(self) -> Json:
        """What the page shows, outside its timeline, of the session, as of the latest event."""
        state = self._state
        queued = (
            {
                "seq": seq,
                "text": one_line(" ".join(text[: 2 * _QUEUED_WIDTH].split()), _QUEUED_WIDTH),
                "canRemove": not state.inbox.began_the_turn(seq),
            }
            for seq, text in state.queued.items()
        )
        return {
            "running": state.working_since is not None,
            "todos": state.todos,
            "queued": list(queued),
            "holds": [hold.why for hold in state.holds if hold.cause != "conflict"],
            "attempts": [*map(replies.worded_attempt, state.attempts.values())],
            "emptyDiff": empty_diff_lines(state.left_behind.values(), self._session),
        }

    def _apply(self, event: Event[Payload]) -> None:
        self.next_seq = event.seq + 1
        self._state.apply(event)
        if isinstance(event.data, loop.TurnStart):
            self._turn = Tally()
        if turn := self._turn:
            turn.apply(event)
            if isinstance(event.data, loop.TurnEnd) and turn.steps:
                facts = count(turn.steps, "step"), *spending(turn.usage, None)
                self._spent[event.data.turn] = " · ".join(facts)

    def _words(self, data: Payload) -> Json:
        lines = self._narrator.lines(data) or [*background(data)]
        match data:
            case loop.ToolCall():
                call = data.understood
                detail = call_detail(call.arguments, data.title_arguments)
                return {"tool": call.name, "detail": detail, "isLookup": is_lookup(data)}
            case loop.ToolResult():
                markdown = markdown_tree(data.content) if data.concluded else None
                return {"outcome": outcome_label(data), "lines": lines, "markdown": markdown}
            case loop.AssistantMessage():
                return {"markdown": markdown_tree(data.text)}
            case loop.TurnEnd():
                return {"spent": self._spent.get(data.turn), "lines": lines}
            case ApprovalAsked():
                return {"grounds": grounds(data)}
        return {"lines": lines, "details": details(data)} if lines else {}


class LivePresenter:
    """Words the daemon's replies for the live page. It keeps a `Presenter` for each session."""

    def __init__(self) -> None:
        self._sessions: dict[str, Presenter] = {}
        self._projects: set[str] = set()  # all that were seen, so that a filter renames none

    def reply(self, path: str, body: bytes, sent: Json | None) -> bytes | str:
        """Any reply but the `latest` events or a stream. `sent` is the request's body."""
        match path.split("/")[1:]:
            case ["sessions"]:
                return to_json(self._listed(json.loads(body)))
            case ["sessions", _]:
                return to_json(self._listed([json.loads(body)])[0])
            case ["projects"]:
                self._projects.update(paths := json.loads(body))
                names = project_names(self._projects)
                return to_json([{"path": path, "name": names[path]} for path in paths])
            case ["sessions", _, "report"]:
                return to_json(replies.worded_report(json.loads(body)))
            case ["sessions", _, "review"]:
                return to_json(replies.worded_review(json.loads(body)))
            case ["sessions", session, "tail"]:
                return to_json([*map(Presenter(session).present, json.loads(body))])
            case ["sessions", _, action] if action in DONE:
                is_hunk = sent and sent.get("hunks")
                done = f"{_DONE_TO_HUNK[action]} a hunk of" if is_hunk else DONE[action]
                return to_json(replies.worded_applied(json.loads(body), done))
            case ["approvals"]:
                asks = json.loads(body)
                return to_json([a | {"grounds": grounds(ApprovalAsked(**a))} for a in asks])
        return body

    def _listed(self, infos: list[Json]) -> list[Json]:
        self._projects.update(info["project"] for info in infos)
        return list(replies.worded_sessions(infos, self._projects))

    def streamed(self, path: str, event: str) -> str:
        """One event of the stream at `path`, with its words and the state that follows it."""
        session = path.split("/")[2]
        if (presenter := self._sessions.get(session)) is None:
            presenter = self._sessions[session] = Presenter(session)
        shown = presenter.present(json.loads(event))
        is_chunk = shown["type"] == loop.AssistantChunk.type
        return event if is_chunk else to_json(shown | {"state": presenter.state()})

    def latest(self, session: str, events: list[Json], state_events: list[Json]) -> str:
        """The events that a session opens with, the last with the state of the whole session."""
        presenter, start = self._sessions.get(session), events[0]["seq"]
        if presenter is None or presenter.next_seq < start:  # it has missed some
            presenter = self._sessions[session] = Presenter(session)
            for event in state_events:
                if event["seq"] < start:
                    presenter.present(event)
        *first, last = map(presenter.present, events)
        return to_json([*first, last | {"state": presenter.state()}])
