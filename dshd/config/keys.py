"""Keeping a provider's key for clients that have no environment of the user's, such as editors."""

import shlex

import tomlkit

from dshd.config.files import write_atomically
from dshd.config.paths import Home
from dshd.config.settings import load_user_config
from dshd.config.socket import open_state_file


def _key_command(home: Home, provider: str) -> str:
    return shlex.join(["cat", str(home.state / f"{provider}.key")])


def has_own_key_command(home: Home, provider: str) -> bool:
    """Whether the user's config already fetches the key, as from a password store."""
    profile = load_user_config(home).profiles.get(provider)
    return bool(profile and profile.api_key_command not in (None, _key_command(home, provider)))


def make_default(home: Home, provider: str, key: str | None) -> None:
    """Have the config name this provider. The key stays out of it, since people share configs."""
    path = home.config_file
    config = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
    if not str(config.get("model", "")).startswith(f"{provider}:"):
        config["model"] = provider
    if key:
        with open_state_file(home, f"{provider}.key") as private:
            private.truncate(0)
            private.write(f"{key}\n".encode())
        profiles = config.setdefault("profiles", tomlkit.table(is_super_table=True))
        profiles.setdefault(provider, {})["api_key_command"] = _key_command(home, provider)
    write_atomically(path.resolve(), tomlkit.dumps(config).encode())  # it may be a link
