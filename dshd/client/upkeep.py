"""Housekeeping, and a terminal in a session's sandbox."""

import base64
from collections.abc import Iterator

from dshd.client.connection import session_path
from dshd.client.typed import Item, TypedConnection
from dshd.wire.upkeep import KEPT_DAYS, Collect, Freed, Keys, OpenShell, Remove


class Upkeep(TypedConnection):
    def remove(self, session: str, *, force: bool = False, dry_run: bool = False) -> Freed:
        """Held work and recent undo data go only with `force`."""
        body = Remove(settings=self._with(None), force=force, dry_run=dry_run)
        return self._post(Freed, session_path(session, "/remove"), body)

    def collect(
        self, older_than: float = KEPT_DAYS, *, force: bool = False, dry_run: bool = False
    ) -> Freed:
        """Remove the sessions unused for `older_than` days, and all that nothing needs."""
        body = Collect(
            settings=self._with(None), force=force, dry_run=dry_run, older_than=older_than
        )
        return self._post(Freed, "/gc", body)

    def shell(self, session: str, size: tuple[int, int]) -> Iterator[Item]:
        """Its turn, with the screen as `Output`. From the first of that on, `press` types."""
        body = OpenShell(settings=self._with(None), size=size)
        return self._items("POST", session_path(session, "/shell"), body)

    def press(self, session: str, typed: bytes = b"", size: tuple[int, int] | None = None) -> None:
        keys = Keys(typed=base64.b64encode(typed).decode(), size=size)
        self.call("POST", session_path(session, "/shell/keys"), keys.model_dump())
