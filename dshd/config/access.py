"""The secrets of a request to a model: its key, its login and its headers."""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from dshd.config.profiles import Profile
from dshd.wire.errors import DshdError

KEY_COMMAND_TIMEOUT = 120  # seconds; a password manager may wait for a person
# Editors write `${env:NAME}` in the settings that people copy from them.
REFERENCE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class NoKey(DshdError):
    """The model needs a key, and none can be had."""


@dataclass(frozen=True, slots=True, repr=False)
class Access:
    """What a request needs and the log must never hold. It is good for `base_url` alone."""

    base_url: str
    key: str | None = None
    login: tuple[str, str] | None = None  # the user and password that were in the URL
    env: Mapping[str, str] = field(default_factory=dict)  # for proxy and CA settings
    headers: Mapping[str, str] = field(default_factory=dict)  # with names in lower case
    key_header: str | None = None  # if the key does not go where the dialect puts it
    is_renewable: bool = False  # a command gave the key, and may give a newer one


@dataclass(frozen=True, slots=True, repr=False)
class Keyring:
    """Where a profile's secrets come from."""

    provider: str
    profile: Profile
    env: Mapping[str, str]

    def check(self) -> None:
        """Raise `NoKey` if something is missing. It runs no command."""
        self._headers()
        variable = self.profile.api_key_env
        if variable and not self._given_key() and not self.profile.api_key_command:
            # A key pasted into api_key_env by mistake must not be repeated.
            name = variable if re.fullmatch(r"[A-Z][A-Z0-9_]*", variable) else "DSHD_API_KEY"
            raise NoKey(
                f"There is no API key for {self.provider}.",
                f"Set {name}, or name an api_key_command in the profile.",
            )

    async def access(self, base_url: str) -> Access:
        self.check()
        url, login = urlsplit(self.profile.base_url or ""), None
        if url.username or url.password:
            login = unquote(url.username or ""), unquote(url.password or "")
        key = self._given_key()
        if command := None if key else self.profile.api_key_command:
            key = await _run_key_command(command, self.env)
        if key and not re.fullmatch(r"[!-~]+", key):
            raise NoKey(
                "The API key holds a space or a character that no key has.",
                "Copy the key again, with nothing around it.",
            )
        # Only Azure's dated API has a query, and it takes no key as a bearer token.
        header = self.profile.api_key_header or ("api-key" if url.query else None)
        header = header and header.lower()
        return Access(base_url, key, login, self.env, self._headers(), header, bool(command))

    def _given_key(self) -> str | None:
        own = setting(self.env, self.profile.api_key_env or "")
        return setting(self.env, "DSHD_API_KEY") or own

    def _headers(self) -> dict[str, str]:
        headers = {}
        for name, template in self.profile.headers.items():
            value = filled_in(template, self.env, f"the header {name}").strip()
            if not re.fullmatch(r"[ -~]*", value):
                raise NoKey(
                    f"The header {name} holds a character that no header may have.",
                    "Keep its value to one line of ASCII.",
                )
            if value:
                headers[name.lower()] = value
        return headers


def setting(env: Mapping[str, str], name: str) -> str | None:
    return env.get(name, "").strip() or None


def filled_in(template: str, env: Mapping[str, str], needed_by: str = "") -> str:
    """The text with each `${NAME}` or `${NAME:-default}` replaced, as a shell would."""

    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if (found := setting(env, name) or default) is None:
            need = f", and {needed_by} needs it" if needed_by else ""
            raise NoKey(f"{name} is not set{need}.", f"Set {name} where you run dshd.")
        return found

    return REFERENCE.sub(value, template)


async def _run_key_command(command: str, env: Mapping[str, str]) -> str:
    """The key that a command prints. Errors quote neither, since both may hold the key."""
    import anyio  # the CLI imports this module, and seldom runs a command

    problem = f"did not end within {KEY_COMMAND_TIMEOUT} seconds"
    with anyio.move_on_after(KEY_COMMAND_TIMEOUT):
        done = await anyio.run_process(
            command, stdin=subprocess.DEVNULL, env=env, cwd="/", check=False
        )
        lines = done.stdout.decode("utf-8-sig", "replace").strip().splitlines()
        if lines and not done.returncode:
            return lines[0].strip()  # password stores put notes on later lines
        problem = f"exited with code {done.returncode}" if done.returncode else "printed nothing"
    raise NoKey(
        f"The profile's api_key_command {problem}.",
        "Run it in a terminal to see why. It must print the key without asking for input.",
    )
