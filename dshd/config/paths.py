"""Where dshd keeps things. The CLI imports this before its first request, so it stays light."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parent.parent


class Home(NamedTuple):
    """One installation's config and state. Each has a daemon of its own."""

    config: Path
    state: Path

    @classmethod
    def find(cls, env: Mapping[str, str] = os.environ) -> "Home":
        if folder := env.get("DSHD_HOME"):
            root = Path(folder).expanduser().resolve()
            return cls(root, root)
        from platformdirs.unix import Unix  # XDG on macOS too

        folders = Unix("dshd")
        return cls(folders.user_config_path, folders.user_state_path)

    @property
    def config_file(self) -> Path:
        return self.config / "config.toml"

    @property
    def policy_file(self) -> Path:
        return self.config / "policy.toml"

    @property
    def database(self) -> Path:
        return self.state / "log.db"


def shipped(name: str) -> Path:
    """A data folder: inside the package when installed, beside it in a checkout."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parent / name
