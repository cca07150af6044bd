"""The servers that give the model more tools: `[mcp.NAME]` in the user's config."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from dshd.config.access import REFERENCE, filled_in
from dshd.config.network import secrets_in_urls
from dshd.config.secrets import SECRET_NAME, spellings
from dshd.config.toml import Table

MCP_PREFIX = "mcp__"  # of each tool that a server gives, and of no other

_LONGEST_NAME = 24

_FLAG = re.compile(r"\0--([\w-]+)[=\0](?!--)([^\0]+)")  # in arguments that each follow a NUL
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_SHORTEST_SECRET = 6  # hiding anything shorter would mangle plain words


def _check_name(name: str) -> str:
    # With no `__` in a server's name, no two servers can have a tool's full name in common.
    if len(name) > _LONGEST_NAME or not re.fullmatch(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*", name):
        raise ValueError(
            f"Name a server with up to {_LONGEST_NAME} letters and digits, joined by single - or _"
        )
    return name


ServerName = Annotated[str, AfterValidator(_check_name)]


class McpServer(Table):
    """A program that speaks MCP on its standard streams, or the `url` of a server."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default={}, repr=False)
    host: bool = False
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    tools: tuple[str, ...] | None = None  # without it, all that the server has
    timeout: PositiveFloat = 120
    start_timeout: PositiveFloat = 60

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give it either `command` or `url`")
        if self.url and (self.args or self.env or self.host):
            raise ValueError("Remove `args`, `env` and `host`, which go with `command`")
        if self.url and not self.url.lower().startswith(("http://", "https://", "${")):
            raise ValueError("Start its `url` with https:// or http://")
        if self.command and self.headers:
            raise ValueError("Remove `headers`, which goes with `url`")
        if self.in_sandbox and (self._references() or self._written_secrets()):
            raise ValueError(
                "The model can read all that is in the sandbox, so a server there gets no secret "
                "and no ${VARIABLE}. Remove it, or run the server outside with `host = true`"
            )
        return self

    @property
    def in_sandbox(self) -> bool:
        return bool(self.command) and not self.host

    @property
    def can_log_in(self) -> bool:
        """Whether it may use OAuth. Credentials that the user has written come first."""
        return bool(self.url) and "authorization" not in map(str.lower, self.headers)

    def filled_in(self, env: Mapping[str, str]) -> "McpServer":
        """A copy with each `${NAME}` or `${NAME:-default}` replaced."""
        fill = partial(filled_in, env=env)
        return self.model_copy(
            update={
                "command": self.command and fill(self.command),
                "url": self.url and fill(self.url),
                "args": tuple(map(fill, self.args)),
                "env": {name: fill(value) for name, value in self.env.items()},
                "headers": {name: fill(value) for name, value in self.headers.items()},
            }
        )

    def secrets(self, env: Mapping[str, str]) -> list[str]:
        """What must never be logged, also as JSON and URLs spell it, longest first."""
        if self.in_sandbox:
            return []
        filled = self.filled_in(env)
        found = filled._written_secrets()
        found += [each for text in filled._texts() for each in secrets_in_urls(text)]
        found += [
            env.get(name, "").strip() for name in self._references() - {"HOME", "PATH", "USER"}
        ]
        long = (secret for secret in found if len(secret) >= _SHORTEST_SECRET)
        return sorted(
            {each for secret in long for each in spellings(secret)}, key=len, reverse=True
        )

    def _texts(self) -> list[str]:
        return [self.command or self.url or "", *self.args, *(self.env | self.headers).values()]

    def _references(self) -> set[str]:
        return {name for text in self._texts() for name, _ in REFERENCE.findall(text)}

    def _written_secrets(self) -> list[str]:
        """Values whose name or place shows that they are secret."""
        flags = _FLAG.findall("\0".join(["", *self.args]))
        named = (value for name, value in [*self.env.items(), *flags] if SECRET_NAME.search(name))
        # A header's last word is the token, with or without a scheme before it.
        found = [*named, *(value.split(" ")[-1] for value in self.headers.values())]
        return found + [each for text in self._texts() for each in _URL_PASSWORD.findall(text)]
