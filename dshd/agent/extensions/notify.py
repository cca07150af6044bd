"""Runs the user's `notify` command when a session asks something, or ends a turn."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from dshd.agent.extensions.plugins import Plugin
from dshd.wire.events import Event, Payload
from dshd.wire.events.loop import TurnEnd
from dshd.wire.events.policy import ApprovalAsked

_TIMEOUT_SECONDS = 30


class Notify(Plugin):
    def __init__(self, command: str, project: Path, env: Mapping[str, str]) -> None:
        self._command = command
        self._project = project
        self._env = env

    def observe(self, session: str, event: Event[Payload]) -> None:
        if not isinstance(event.data, ApprovalAsked | TurnEnd):
            return
        news = {"session": session, "project": str(self._project), **json.loads(event.to_json())}
        try:
            subprocess.run(
                self._command,
                shell=True,
                input=f"{json.dumps(news)}\n".encode(),
                env=self._env,
                stdout=subprocess.DEVNULL,
                timeout=_TIMEOUT_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            # The command may hold a webhook's secret, so the log must not quote it.
            raise RuntimeError(str(error).replace(self._command, "notify")) from None
