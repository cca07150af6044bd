"""The daemon's API, typed. The daemon starts on demand."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, TypeVar

from dshd.client.connection import (
    LATEST,
    LATEST_CHANGES,
    LATEST_CONVERSATION,
    LATEST_RUNNING,
    NEW,
    Connection,
    Query,
    id_path,
    session_path,
)
from dshd.wire import api
from dshd.wire.base import Wire
from dshd.wire.errors import Conflict, DshdError
from dshd.wire.events import Event, Payload, known_event
from dshd.wire.events.loop import TurnStart
from dshd.wire.events.policy import ApprovalDecided, Scope
from dshd.wire.events.session import InboxClaimed, Lane
from dshd.wire.events.verify import SuiteFinished
from dshd.wire.limits import KEPT_DAYS
from dshd.wire.messages import Image
from dshd.wire.options import Options, Settings

W = TypeVar("W", bound=Wire)


class Output(NamedTuple):
    """Bytes that a command wrote, when a call is made with `relay`."""

    stream: str
    data: bytes


class Forward(NamedTuple):
    port: int  # on 127.0.0.1
    misses: Iterator[str]  # why connections did not get through; it ends when the daemon stops


Item = Event[Payload] | api.Notice | Output | api.TurnReport


class Client(Connection):
    """Acts from the folder `cwd`, with the model and keys that `env` names.

    A `session` is an id, a unique prefix of one, or a name such as "latest" (see `connection`).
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
        """Queue input. Without `options`, the session's last turn gives them."""
        body = api.Input(
            lane=lane, text=text, images=tuple(images), settings=self._settings(options)
        )
        return self._post(api.Accepted, session_path(session, "/inbox"), body)

    def resume(
        self, session: str = LATEST_CONVERSATION, options: Options | None = None
    ) -> api.Accepted:
        """Start a turn for input that is still queued, as after a crash or a missing key."""
        return self._post(api.Accepted, session_path(session, "/resume"), self._settings(options))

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

    def tail(
        self, session: str = LATEST, steps: int = 30, before: int | None = None
    ) -> list[Event[Payload]]:
        """The events of the last steps before seq `before`, without finished replies' chunks."""
        query = {"steps": steps, "before": before}
        found = self.call("GET", session_path(session, "/tail"), query=query)
        return list(filter(None, map(known_event, found)))

    def state_events(self, session: str = LATEST) -> list[Event[Payload]]:
        """The events of any age that give the queued input, the todos and what has not landed."""
        found = self.call("GET", session_path(session, "/state-events"))
        return list(filter(None, map(known_event, found)))

    def call_tool(
        self,
        name: str,
        arguments: dict[str, Any],
        session: str,
        options: Options | None = None,
        *,
        relay: bool = False,
        shared: bool = False,
        tested: bool = False,
    ) -> Iterator[Item]:
        """Make one call as a turn of its own, and give its events and report.

        Closing the iterator early cancels the call.
        """
        body = api.DirectCall(
            name=name,
            arguments=arguments,
            relay=relay,
            shared=shared,
            tested=tested,
            settings=self._settings(options),
        )
        return self._items("POST", session_path(session, "/calls"), body)

    def compact(self, session: str = LATEST_CONVERSATION) -> Iterator[Item]:
        """Summarise the conversation as a turn of its own, and give its events and report."""
        return self._items("POST", session_path(session, "/compact"), self._settings(None))

    def cancel(
        self, session: str = LATEST_RUNNING, call_id: str | None = None, *, wait: bool = False
    ) -> api.Cancelled:
        """Stop the turn, and return once it has drained. Or ask just one call to stop."""
        body = api.Cancel(call_id=call_id, wait=wait, drain=call_id is None)
        return self._post(api.Cancelled, session_path(session, "/cancel"), body)

    def create(self) -> api.SessionInfo:
        """A session with no input yet."""
        return self._post(api.SessionInfo, "/sessions")

    def session(self, session: str = LATEST) -> api.SessionInfo:
        return self._get(api.SessionInfo, session_path(session))

    def sessions(self, *, everywhere: bool = False, limit: int = 50) -> list[api.SessionInfo]:
        """The sessions of this project, or of all projects, newest first."""
        return self._list(api.SessionInfo, "/sessions", {"everywhere": everywhere, "limit": limit})

    def fork(self, session: str = LATEST_CONVERSATION, turn: int | None = None) -> api.SessionInfo:
        return self._post(api.SessionInfo, session_path(session, "/fork"), api.Fork(turn=turn))

    def report(self, session: str = LATEST, turn: int | None = None) -> api.TurnReport:
        return self._get(api.TurnReport, session_path(session, "/report"), {"turn": turn})

    def stats(self, session: str = LATEST) -> api.Stats:
        return self._get(api.Stats, session_path(session, "/stats"))

    def audit(self, session: str = LATEST) -> api.Audit:
        return self._get(api.Audit, session_path(session, "/audit"))

    def request_body(self, number: int, session: str = LATEST) -> bytes:
        """The exact bytes of the session's `number`-th request, counted from 1."""
        return self.fetch("GET", session_path(session, f"/requests/{number}"))

    def patch(
        self, session: str = LATEST_CHANGES, turn: int | None = None, *, held: bool = False
    ) -> bytes:
        """All that the session changed, or one turn did, or what is still held."""
        query = {"turn": turn, "held": held}
        return self.fetch("GET", session_path(session, "/patch"), query=query)

    def changes(
        self, session: str = LATEST_CHANGES, turn: int | None = None, *, held: bool = False
    ) -> list[api.FileStat]:
        """The files of `patch`."""
        query = {"turn": turn, "held": held}
        return self._list(api.FileStat, session_path(session, "/changes"), query)

    def review(self, session: str = LATEST_CHANGES, path: str | None = None) -> api.Review:
        """Each changed file with its state and hunks, or only the one at `path` from the root."""
        return self._get(api.Review, session_path(session, "/review"), {"path": path})

    def apply(
        self,
        session: str = LATEST_CHANGES,
        paths: Sequence[str] = (),
        branch: str | None = None,
        *,
        hunks: Sequence[str] = (),
        message: str | None = None,
    ) -> api.Applied:
        """Land held work. With `branch`, commit the session's work there instead, with no hook."""
        body = api.Apply(
            paths=tuple(paths),
            hunks=tuple(hunks),
            branch=branch,
            message=message,
            settings=self._settings(None),
        )
        return self._post(api.Applied, session_path(session, "/apply"), body)

    def undo(
        self, session: str = LATEST_CHANGES, paths: Sequence[str] = (), *, hunks: Sequence[str] = ()
    ) -> api.Applied:
        body = api.Paths(paths=tuple(paths), hunks=tuple(hunks))
        return self._post(api.Applied, session_path(session, "/undo"), body)

    def discard(
        self, session: str = LATEST_CHANGES, paths: Sequence[str] = (), *, hunks: Sequence[str] = ()
    ) -> api.Applied:
        body = api.Paths(paths=tuple(paths), hunks=tuple(hunks))
        return self._post(api.Applied, session_path(session, "/discard"), body)

    def approvals(self) -> list[api.OpenAsk]:
        return self._list(api.OpenAsk, "/approvals")

    def answer(
        self, ask: str, *, approve: bool, scope: Scope = "once", why: str | None = None
    ) -> ApprovalDecided:
        body = api.Answer(approve=approve, scope=scope, why=why)
        return self._post(ApprovalDecided, id_path("approvals", ask), body)

    def grants(self) -> list[api.StoredGrant]:
        return self._list(api.StoredGrant, "/grants")

    def revoke(self, grant: str) -> api.StoredGrant:
        return api.StoredGrant.model_validate(self.call("DELETE", id_path("grants", grant)))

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

    def tools(self) -> list[api.OfferedTool]:
        """What `call_tool` can run, as the model is told of it."""
        return self._list(api.OfferedTool, "/tools")

    def test(self, options: Options | None = None, *, fresh: bool = False) -> SuiteFinished:
        """Run `options.test`, or else the project's test command, on the files in `cwd`.

        A tree that was already tested is not tested again, unless `fresh`.
        """
        finished: SuiteFinished | None = None
        message: str | None = None
        for item in self.test_events(options, fresh=fresh):
            match item:
                case Event(data=SuiteFinished() as data):
                    finished = data
                case api.TurnReport():
                    message = item.message
        if finished is None:
            raise DshdError(message or "The tests did not run.")
        return finished

    def test_events(self, options: Options | None = None, *, fresh: bool = False) -> Iterator[Item]:
        """The events and report of a `test` run. Closing the iterator early cancels it."""
        return self._items("POST", "/tests", self._settings(options or Options()), {"fresh": fresh})

    @contextmanager
    def forward(self, session: str, port: int, host_port: int = 0) -> Iterator[Forward]:
        """Open a port of the sandbox on the host, until the block ends. 0 picks a free one."""
        query = {"port": port, "host_port": host_port}
        with closing(self.stream("POST", session_path(session, "/forward"), query=query)) as events:
            yield Forward(int(next(events)[1]), (json.loads(data) for _, data in events))

    def remove(self, session: str, *, force: bool = False, dry_run: bool = False) -> api.Freed:
        """Delete a session. One with held work or recent undo data needs `force`."""
        body = api.Remove(settings=self._settings(None), force=force, dry_run=dry_run)
        return self._post(api.Freed, session_path(session, "/remove"), body)

    def release(self, session: str) -> api.Freed:
        """Give back the container of a session that has finished. Its work stays."""
        return self._post(api.Freed, session_path(session, "/release"))

    def collect(
        self, older_than: float = KEPT_DAYS, *, force: bool = False, dry_run: bool = False
    ) -> api.Freed:
        """Remove the sessions unused for `older_than` days, and all that nothing needs."""
        body = api.Collect(
            settings=self._settings(None), force=force, dry_run=dry_run, older_than=older_than
        )
        return self._post(api.Freed, "/gc", body)

    def shell(self, session: str, size: tuple[int, int]) -> Iterator[Item]:
        """Open a shell, whose screen comes as `Output`. Once the first has come, `press` types."""
        body = api.OpenShell(settings=self._settings(None), size=size)
        return self._items("POST", session_path(session, "/shell"), body)

    def press(self, session: str, typed: bytes = b"", size: tuple[int, int] | None = None) -> None:
        keys = api.Keys(typed=base64.b64encode(typed).decode(), size=size)
        self.call("POST", session_path(session, "/shell/keys"), keys.model_dump())

    def _settings(self, options: Options | None) -> Settings:
        return Settings(options=options, env=self.env)

    def _get(self, kind: type[W], path: str, query: Query | None = None) -> W:
        return kind.model_validate(self.call("GET", path, query=query))

    def _list(self, kind: type[W], path: str, query: Query | None = None) -> list[W]:
        return [kind.model_validate(item) for item in self.call("GET", path, query=query)]

    def _post(self, kind: type[W], path: str, body: Wire | None = None) -> W:
        return kind.model_validate(self.call("POST", path, _given(body)))

    def _items(
        self, method: str, path: str, body: Wire | None = None, query: Query | None = None
    ) -> Iterator[Item]:
        return read_items(self.stream(method, path, _given(body), query))


def _given(body: Wire | None) -> object:
    """The fields that were set. A default would replace an option that stays with a session."""
    return body and body.model_dump(exclude_unset=True)


def read_items(frames: Iterable[tuple[str, str]]) -> Iterator[Item]:
    """The frames of a stream, as wire types."""
    for name, data in frames:
        if not name and (event := known_event(json.loads(data))):
            yield event
        elif name == "notice":
            yield api.Notice.model_validate(json.loads(data))
        elif name == "report":
            yield api.TurnReport.model_validate(json.loads(data))
        elif name in ("stdout", "stderr"):
            yield Output(name, base64.b64decode(data))
