"""The values of `setup_env`: who gets them, and keeping them out of output and images."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import unquote

from dshd.config.network import tokens_in_paths
from dshd.egress import Keyring
from dshd.environment.guest import ask_guest
from dshd.environment.project import SetupFailed
from dshd.log.store import Store
from dshd.sandbox import Sandbox
from dshd.sandbox.host_settings import without_passwords
from dshd.wire.events import parse_event
from dshd.wire.events.workspace import Landed
from dshd.workspace.errors import in_thread
from dshd.workspace.host import is_repository
from dshd.workspace.portable.git import Git
from dshd.workspace.projects import Project
from dshd.workspace.trees import Trees

_SHORTEST = 6  # anything shorter would be found everywhere
_CREDENTIALS = re.compile(r"://(?:[^/\s:@]*:)?([^/\s]+)@")


def setup_values(
    names: Collection[str], env: Mapping[str, str], keyring: Keyring
) -> dict[str, str]:
    """The variables that are set, less each that is also a secret, even one that is not in use."""
    secrets = {key.name for key in keyring.all}
    return {name: env[name] for name in names if name in env and name not in secrets}


class Secrets:
    """Variables by name. Each line of a value, and each password in it, is looked for by itself."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self._names = {
            piece: name
            for name, value in values.items()
            for piece in _pieces(value)
            if len(piece) >= _SHORTEST
        }

    def hide(self, line: str) -> str:
        for piece in sorted(self._names, key=len, reverse=True):
            line = line.replace(piece, f"${self._names[piece]}")
        return without_passwords(line)

    async def purge(self, sandbox: Sandbox) -> None:
        """Delete caches and logs that hold a value. Any other such file raises `SetupFailed`."""
        if not self._names:
            return
        if found := await ask_guest(sandbox, "leaks", json.dumps(list(self._names))):
            raise SetupFailed(
                f"`setup` left a value from `setup_env` in {self.hide(', '.join(found))}, "
                "where the agent could read it.",
                "Have `setup` delete that before it ends. "
                "If the value is no secret, move it to `env` in .dshd/config.toml.",
            )


def _pieces(value: str) -> set[str]:
    passwords = [*_CREDENTIALS.findall(value), *tokens_in_paths(value)]
    return {*map(str.strip, value.splitlines()), *passwords, *map(unquote, passwords)}


async def written_by_agents(store: Store, project: Project, inputs: Mapping[str, str]) -> list[str]:
    """The paths in `inputs` that are just as a session landed them, and not yet committed."""
    root = project.host.root
    lines = await store.scan(
        lambda database: [
            line
            for info in database.sessions(str(root), -1)
            for line in database.events(info.id, Landed.type)
        ]
    )

    def find() -> list[str]:
        landings = (parse_event(line).data for line in lines)
        landed = {
            (landing.after, change.path)
            for landing in landings
            if isinstance(landing, Landed)
            for change in landing.changes
            if change.path in inputs
        }
        blobs = project.store.blobs(landed)  # a tree that has been freed may have had anything
        paths = {path for tree, path in landed if blobs.get((tree, path)) in (inputs[path], None)}
        return sorted(paths - _committed(root, {path: inputs[path] for path in paths}))

    return await in_thread(find)


def _committed(root: Path, files: Mapping[str, str]) -> set[str]:
    if not is_repository(root):
        return set()
    blobs = Trees(Git.repository(str(root))).blobs([("HEAD", path) for path in files])
    return {path for (_, path), blob in blobs.items() if blob == files[path]}
