"""A typed client for the daemon: `from dshd.client import Client`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dshd.client.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    # On demand, so that the CLI can use `connection` before it has paid for pydantic.
    if name == "Client":
        from dshd.client.client import Client

        return Client
    raise AttributeError(name)
