"""`dshd login`: OAuth for the MCP servers in the user's config."""

import os

import click

from dshd.cli.terminal import say
from dshd.config.paths import Home
from dshd.presentation.text import visible
from dshd.wire.errors import DshdError, NotFound


@click.command()
@click.argument("server")
@click.option("--forget", is_flag=True, help="Log out, and have the server revoke the login.")
def login(server: str, forget: bool) -> None:
    """Log in to an MCP server that uses OAuth.

    SERVER is the NAME of an [mcp.NAME] table in your config. The login opens in your browser.
    """
    import anyio
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

    from dshd.config.logins import Login
    from dshd.config.settings import load_user_config

    home = Home.find()
    servers = {name: each for name, each in load_user_config(home).mcp.items() if each.url}
    if server not in servers:
        cure = f"There are: {', '.join(servers)}." if servers else f"Add one to {home.config_file}."
        raise NotFound(f"Your config has no MCP server {server!r} with a `url`.", cure)
    stored = Login(home, server, servers[server].filled_in(os.environ).url or "")
    try:
        anyio.run(stored.auth.delete_tokens if forget else stored.make)
    except PreRegistrationRequiredError as error:
        cure = "Get a token from its site, and give it in the server's `headers`."
        raise DshdError(f"{server} lets no new program register for a login.", cure) from error
    except OAuthError as error:
        raise DshdError(f"The login to {server} failed: {visible(str(error))}") from error
    say(f"Logged out of {server}." if forget else f"Logged in to {server}.")
