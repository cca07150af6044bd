"""Remembered answers, one file each, so that a damaged one takes no other with it."""

import json
import secrets
from collections.abc import Iterable
from contextlib import suppress

from dshd.config.files import write_atomically
from dshd.config.paths import Home
from dshd.policy import Grant
from dshd.wire.api import StoredGrant
from dshd.wire.base import to_json
from dshd.wire.errors import NotFound

_VERSION = 1


class Grants:
    def __init__(self, home: Home) -> None:
        self._folder = home.state / "grants"
        self._all: dict[str, StoredGrant] = {}
        for path in sorted(self._folder.glob("*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):  # unreadable: grants nothing
                record = json.loads(path.read_bytes())
                if record["version"] == _VERSION:
                    self._all[path.stem] = StoredGrant.model_validate(record["grant"])

    def stored(self) -> list[StoredGrant]:
        return list(self._all.values())

    def in_force(self, project: str, session: str) -> list[Grant]:
        return [
            Grant(grant.kind, grant.pattern)
            for grant in self._all.values()
            if grant.project == project and grant.session in (None, session)
        ]

    def add(self, grants: Iterable[Grant], project: str, session: str | None) -> None:
        for grant in grants:
            name, kind, pattern = secrets.token_hex(4), grant.kind, grant.pattern
            self._store(
                StoredGrant(id=name, kind=kind, pattern=pattern, project=project, session=session)
            )

    def move(self, former: str, project: str) -> None:
        for grant in self.stored():
            if grant.project == former:
                self._store(grant.model_copy(update={"project": project}))

    def revoke(self, grant_id: str) -> StoredGrant:
        if grant_id not in self._all:
            raise NotFound(f"There is no grant {grant_id!r}.", "`dshd grants` lists them.")
        (self._folder / f"{grant_id}.json").unlink(missing_ok=True)
        return self._all.pop(grant_id)

    def _store(self, grant: StoredGrant) -> None:
        record = to_json({"version": _VERSION, "grant": grant})
        # Waiting for the disk would hold up every session, and a lost grant is only asked again.
        write_atomically(self._folder / f"{grant.id}.json", record.encode(), sync=False)
        self._all[grant.id] = grant
