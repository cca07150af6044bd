"""Serves the Agent Client Protocol on standard input and output."""

import os
import re
import stat
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent

from dshd import __version__
from dshd.bridges.acp.session import Thread
from dshd.client import Client
from dshd.client.threads import in_thread
from dshd.config.access import NoKey
from dshd.config.models import NoModel
from dshd.config.settings import load_user_config
from dshd.presentation.text import encodable, visible
from dshd.slash.seat import check_model
from dshd.wire.api import SessionInfo
from dshd.wire.errors import DshdError, NotFound, UsageError
from dshd.wire.options import Options

_LISTED_AT_ONCE = 50
_AUTH_REQUIRED = -32000
_CODES = {UsageError: -32602, NotFound: -32002, NoKey: _AUTH_REQUIRED, NoModel: _AUTH_REQUIRED}
_INTERNAL_ERROR = -32603
_LOG_IN = schema.TerminalAuthMethod(
    id="login",
    name="Enter an API key",
    description="Choose a provider, and store its key where only you can read it.",
    args=["--login"],
)
_CHECK_AGAIN = schema.AuthMethodAgent(
    id="config",
    name="Use my dshd config",
    description="Run `dshd acp --login` in a terminal, or see `dshd help models`. Then pick this.",
)


class AcpAgent:
    """Answers an editor's requests. The SDK calls each method with the request's fields."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._threads: dict[str, Thread] = {}

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    def after_message(self, event: StreamEvent) -> Awaitable[None] | None:
        """An editor drops the updates of a session until it has the reply that names it."""
        result = (
            event.message.get("result") if event.direction is StreamDirection.OUTGOING else None
        )
        thread = self._threads.get(result.get("sessionId", "")) if result else None
        return thread.offer_commands() if thread else None

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        auth = client_capabilities and client_capabilities.auth
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="dshd", version=__version__),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities()
                ),
            ),
            auth_methods=[_LOG_IN, _CHECK_AGAIN] if auth and auth.terminal else [_CHECK_AGAIN],
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        with _explained():
            if method_id != _CHECK_AGAIN.id:
                raise UsageError(f"There is no method {method_id!r}.", f"Use {_CHECK_AGAIN.id}.")
            check_model(Client(cwd="/"), self._options)
        return schema.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _explained():
            client = _client_in(cwd)
            check_model(client, self._options)
            preface = self._note_on_servers(client, mcp_servers or ())
            thread = self._open(client, await in_thread(client.create), preface)
            modes, options = thread.pickers.modes(), thread.pickers.options()
        return schema.NewSessionResponse(session_id=thread.id, modes=modes, config_options=options)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _explained():
            client = _client_in(cwd)
            session = await in_thread(client.session, session_id)
            if session.id != session_id or session.project != await in_thread(client.project):
                raise NotFound(f"{cwd} has no session {session_id!r}.", "`dshd ls` lists them.")
            preface = self._note_on_servers(client, mcp_servers or ())
            thread = self._open(client, session, preface)
            await thread.catch_up()
            await thread.offer_commands()
            modes, options = thread.pickers.modes(), thread.pickers.options()
        return schema.LoadSessionResponse(modes=modes, config_options=options)

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        await self.set_config_option("mode", session_id, mode_id)
        return schema.SetSessionModeResponse()

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _explained():
            thread = self._thread(session_id)
            thread.pickers.choose(config_id, value)
            await thread.show_choices()
            return schema.SetSessionConfigOptionResponse(config_options=thread.pickers.options())

    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        """A cursor is the number of newer sessions."""
        with _explained():
            if not re.fullmatch("[0-9]{1,9}", cursor := cursor or "0"):
                raise UsageError(f"{cursor!r} is not a cursor.", "Give the last `nextCursor`.")
            start, end = int(cursor), int(cursor) + _LISTED_AT_ONCE
            client = _client_in(cwd or "/")
            found = await in_thread(client.sessions, everywhere=cwd is None, limit=end + 1)
        listed = [
            schema.SessionInfo(
                session_id=session.id,
                cwd=cwd or encodable(os.path.normpath(f"{session.project}/{session.subfolder}")),
                title=visible(session.title),
                updated_at=datetime.fromtimestamp(session.updated / 1000, UTC).isoformat(),
            )
            for session in found[start:end]
            if not (session.attempt_of or session.tests_only)
        ]
        next_cursor = str(end) if found[end:] else None
        return schema.ListSessionsResponse(sessions=listed, next_cursor=next_cursor)

    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        with _explained():
            return schema.PromptResponse(stop_reason=await self._thread(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            await thread.cancel()

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise NotFound(f"The session {session_id!r} is not open.", "Load it first.")
        return self._threads[session_id]

    def _open(self, client: Client, session: SessionInfo, preface: str) -> Thread:
        thread = Thread(self._editor, client, session, self._options)
        thread.preface = preface
        self._threads[session.id] = thread
        return thread

    def _note_on_servers(self, client: Client, servers: Sequence[Any]) -> str:
        """Says which of the editor's MCP servers will be missing.

        dshd starts none of them, as an editor also reads them from files that a model can write.
        """
        own = load_user_config(client.home).mcp if servers else {}
        if names := ", ".join(server.name for server in servers if server.name not in own):
            return visible(
                f"dshd starts only the MCP servers in your own config, and so not: {names}."
                f"\nTo use one, add it as [mcp.NAME] to {client.home.config_file}."
            )
        return ""


def _client_in(cwd: str) -> Client:
    if not os.path.isabs(cwd) or not os.path.isdir(cwd):
        raise UsageError(f"{cwd!r} is not the full path of a folder.", "Open the project's folder.")
    return Client(cwd=cwd)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except DshdError as error:
        code = _CODES.get(type(error), _INTERNAL_ERROR)
        raise acp.RequestError(code, encodable(str(error))) from error


async def serve(options: Options) -> None:
    """Serve ACP until the editor hangs up. A running turn goes on in the daemon."""
    for descriptor in (0, 1):
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)):
            raise UsageError(
                "`dshd acp` needs pipes as its input and output, and was given a file.",
                "Name it as the agent's command in your editor.",
            )
    agent = AcpAgent(options)
    await acp.run_agent(cast(acp.Agent, agent), observers=[agent.after_message])
