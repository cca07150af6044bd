"""The daemon's API, typed. The daemon starts on demand."""

from collections.abc import Iterator, Sequence
from typing import Any

from dshd.client.connection import LATEST, NEW, id_path, session_path
from dshd.client.forward import Forwarding
from dshd.client.tail import TailClient
from dshd.client.tools import Tools
from dshd.client.typed import Item, TypedConnection
from dshd.client.upkeep import Upkeep
from dshd.client.verify import Testing
from dshd.wire import api
from dshd.wire.approvals import Answer, OpenAsk, StoredGrant
from dshd.wire.errors import Conflict
from dshd.wire.events import Event
from dshd.wire.events.loop import TurnStart
from dshd.wire.events.policy import ApprovalDecided, Scope
from dshd.wire.events.session import InboxClaimed, Lane
from dshd.wire.messages import Image
from dshd.wire.options import Options
from dshd.wire.sessions import SessionInfo


class Client(Tools, Forwarding, TailClient, Testing, Upkeep, TypedConnection):
    """Acts from the folder `cwd`, with the model and keys that `env` names.

    A `session` is an id, a unique prefix of one, or "latest" for the newest in `cwd`'s project.
    Every failure is a `DshdError`.
    """

    def run(self, task: str, session: str = NEW, options: Options | None = None) -> api.TurnReport:
        """Hand over a task, and wait until its turn has ended."""
        accepted = self.send(task, session, options=options or Options())
        reports = [item for item in self.turn_events(accepted) if isinstance(item, api.TurnReport)]
        return reports[-1]  # any before it are of turns that were already under way

    def send(
        self,
        text: str,
        session: str = NEW,
        lane: Lane = "followup",
        options: Options | None = None,
        images: Sequence[Image] = (),
    ) -> api.Accepted:
        """Queue input. Without `options`, those of the session's last turn hold."""
        body = api.Input(lane=lane, text=text, images=tuple(images), settings=self._with(options))
        return self._post(api.Accepted, session_path(session, "/inbox"), body)

    def resume(self, session: str = LATEST, options: Options | None = None) -> api.Accepted:
        """Wake a session whose input is still queued, as after a crash or a missing key."""
        return self._post(api.Accepted, session_path(session, "/resume"), self._with(options))

    def events(
        self,
        session: str = LATEST,
        start: int = 0,
        until: api.Until = "now",
        *,
        reports: bool = False,
    ) -> Iterator[Item]:
        """Events from seq `start` on, with no gap or repeat, and notices among them.

        With `reports`, each `turn/end` is followed by that turn's report.
        """
        query = {"start": start, "until": until, "reports": reports}
        return self._items("GET", session_path(session, "/events"), query=query)

    def turn_events(self, accepted: api.Accepted) -> Iterator[Item]:
        """Events from accepted input to the report on the turn that takes it up."""
        taken_up = False
        for item in self.events(accepted.session, accepted.seq, "idle", reports=True):
            yield item
            match item:
                case Event(data=TurnStart(direct=None)):
                    taken_up = True
                case Event(data=InboxClaimed(), sources=sources) if accepted.seq in sources:
                    taken_up = True
                case api.TurnReport() if taken_up:
                    return
        raise Conflict(
            "The session was cancelled or stopped before it took up this input.",
            f"The input is still queued: `dshd resume {accepted.session}` runs it.",
        )

    def call_tool(
        self,
        name: str,
        arguments: dict[str, Any],
        session: str,
        options: Options | None = None,
        *,
        relay: bool = False,
    ) -> Iterator[Item]:
        """Make one call as a turn of its own, and give its events and report.

        Closing the iterator early cancels the call.
        """
        body = api.DirectCall(
            name=name, arguments=arguments, relay=relay, settings=self._with(options)
        )
        return self._items("POST", session_path(session, "/calls"), body)

    def compact(self, session: str = LATEST) -> Iterator[Item]:
        """Summarise the conversation as a turn of its own, and give its events and report."""
        return self._items("POST", session_path(session, "/compact"), self._with(None))

    def cancel(
        self, session: str = LATEST, call_id: str | None = None, *, wait: bool = False
    ) -> api.Cancelled:
        """Stop the turn, and return once it has drained. Or ask just one call to stop."""
        body = api.Cancel(call_id=call_id, wait=wait, drain=call_id is None)
        return self._post(api.Cancelled, session_path(session, "/cancel"), body)

    def create(self) -> SessionInfo:
        """A session with no input yet."""
        return self._post(SessionInfo, "/sessions")

    def project(self) -> str:
        """The root of the project that `cwd` is in."""
        return str(self.call("GET", "/project"))

    def session(self, session: str = LATEST) -> SessionInfo:
        return self._get(SessionInfo, session_path(session))

    def sessions(self, *, everywhere: bool = False, limit: int = 50) -> list[SessionInfo]:
        """Newest first."""
        return self._list(SessionInfo, "/sessions", {"everywhere": everywhere, "limit": limit})

    def fork(self, session: str = LATEST, turn: int | None = None) -> SessionInfo:
        return self._post(SessionInfo, session_path(session, "/fork"), api.Fork(turn=turn))

    def report(self, session: str = LATEST, turn: int | None = None) -> api.TurnReport:
        return self._get(api.TurnReport, session_path(session, "/report"), {"turn": turn})

    def stats(self, session: str = LATEST) -> api.Stats:
        return self._get(api.Stats, session_path(session, "/stats"))

    def audit(self, session: str = LATEST) -> api.Audit:
        return self._get(api.Audit, session_path(session, "/audit"))

    def request_body(self, number: int, session: str = LATEST) -> bytes:
        """The exact bytes of the session's `number`-th request, counted from 1."""
        return self.fetch("GET", session_path(session, f"/requests/{number}"))

    def patch(self, session: str = LATEST, turn: int | None = None, *, held: bool = False) -> bytes:
        """All that the session changed, or one turn did, or what is still held."""
        query = {"turn": turn, "held": held}
        return self.fetch("GET", session_path(session, "/patch"), query=query)

    def changes(
        self, session: str = LATEST, turn: int | None = None, *, held: bool = False
    ) -> list[api.FileStat]:
        """The files of `patch`."""
        query = {"turn": turn, "held": held}
        return self._list(api.FileStat, session_path(session, "/changes"), query)

    def apply(
        self, session: str = LATEST, paths: Sequence[str] = (), branch: str | None = None
    ) -> api.Applied:
        body = api.Apply(paths=tuple(paths), branch=branch, settings=self._with(None))
        return self._post(api.Applied, session_path(session, "/apply"), body)

    def undo(self, session: str = LATEST) -> api.Applied:
        return self._post(api.Applied, session_path(session, "/undo"))

    def approvals(self) -> list[OpenAsk]:
        return self._list(OpenAsk, "/approvals")

    def answer(
        self, ask: str, *, approve: bool, scope: Scope = "once", why: str | None = None
    ) -> ApprovalDecided:
        body = Answer(approve=approve, scope=scope, why=why)
        return self._post(ApprovalDecided, id_path("approvals", ask), body)

    def grants(self) -> list[StoredGrant]:
        return self._list(StoredGrant, "/grants")

    def revoke(self, grant: str) -> StoredGrant:
        return StoredGrant.model_validate(self.call("DELETE", id_path("grants", grant)))

    def check_policy(self, policy: str | None = None) -> api.PolicyCheck:
        return self._post(api.PolicyCheck, "/policy/check", api.PolicyQuery(policy=policy))

    def explain(self, line: str, policy: str | None = None) -> api.Explanation:
        body = api.PolicyQuery(policy=policy, line=line)
        return self._post(api.Explanation, "/policy/explain", body)

    def replay(
        self, sessions: Sequence[str] = (), policy: str | None = None
    ) -> list[api.Redecided]:
        body = api.PolicyQuery(policy=policy, sessions=tuple(sessions)).model_dump()
        return [api.Redecided.model_validate(x) for x in self.call("POST", "/policy/replay", body)]
