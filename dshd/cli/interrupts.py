"""Ctrl-C: the first cancels the turn and waits for it to drain; the second leaves at once."""

import signal

from dshd.client.connection import Connection, session_path


class Interrupts:
    """Make one before sending anything, so that no turn is left running by an early Ctrl-C."""

    def __init__(self, connection: Connection) -> None:
        self.pressed = False
        self._connection = connection
        self._session: str | None = None
        signal.signal(signal.SIGINT, self._press)

    def aim_at(self, session: str) -> None:
        self._session = session
        if self.pressed:
            self._cancel(session)

    def _press(self, *_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.pressed = True
        if self._session:
            self._cancel(self._session)

    def _cancel(self, session: str) -> None:
        self._connection.call("POST", session_path(session, "/cancel"), {})
