"""Commands that serve dshd to another program: an agent, an editor or a browser."""

import signal
import threading
from typing import Any

import click

from dshd.cli import options
from dshd.cli.terminal import at_terminal, say
from dshd.client.connection import LATEST, NEW, Connection
from dshd.client.launch import start_daemon_early
from dshd.config.paths import Home


@click.command()
@click.option(
    "-C",
    "--folder",
    type=click.Path(exists=True, file_okay=False),
    help="Work here, and not in the folder that it was started in.",
)
@options.session_options
@options.sandbox_options
def mcp(folder: str | None, session: str | None, continued: bool, **flags: Any) -> None:
    """Lend the sandbox to another agent, as an MCP server.

    Each call passes the policy and the log. Your edits come in before it, and its changes land
    after it. Asks wait for an answer, in the other agent or from `dshd approve`.

    \b
    Examples, as the server's command in the other agent's settings:
      dshd mcp
      dshd mcp --policy guarded -C /path/to/project
    """
    chosen = options.chosen_session(session, continued, LATEST)
    start_daemon_early()
    import anyio

    from dshd.bridges.mcp.server import serve
    from dshd.client import Client

    client = Client(cwd=folder)
    session = None if chosen == NEW else client.session(chosen).id
    anyio.run(serve, client, session, options.parsed_options(flags, detached=True))


@click.command()
@options.sandbox_options
@options.model_options
@click.option("--login", is_flag=True, help="Choose a provider and store its key, then exit.")
def acp(login: bool, **flags: Any) -> None:
    """Be an editor's agent, by the Agent Client Protocol.

    \b
    Examples, as the agent's command in Zed, a JetBrains IDE or Neovim:
      dshd acp
      dshd acp --policy guarded --model deepseek
    """
    if login:
        _log_in(Home.find())
        return
    start_daemon_early()
    import anyio

    from dshd.bridges.acp.agent import serve

    anyio.run(serve, options.parsed_options(flags, detached=True))


def _log_in(home: Home) -> None:
    """What an editor runs in a terminal when there is no key."""
    from dshd.config.keys import has_own_key_command, make_default
    from dshd.config.profiles import HOSTED

    say("For a local model or a server of your own, see `dshd help models`.", "dim")
    provider = click.prompt("Provider", type=click.Choice(list(HOSTED), case_sensitive=False))
    key = None
    while not (key or has_own_key_command(home, provider)):
        key = click.prompt("API key (not shown)", hide_input=True).strip()
    make_default(home, provider, key)
    say(f"{home.config_file} now names {provider}.", "green")
    if key:
        say(f"The key is in {home.state}, where only you can read it.", "dim")


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1 [any free].")
@click.option(
    "--open/--no-open", "open_browser", default=None, help="Open a browser [on a terminal]."
)
def ui(port: int, open_browser: bool | None) -> None:
    """Watch, steer and approve every session in a web page.

    The page is served on loopback until this command ends. Whoever has its link can act as you.
    Turns that it starts use this terminal's model settings and keys.
    """
    import webbrowser

    from dshd.web.gateway import Gateway

    # Nothing here needs tidying, and open streams would hold up a gentler exit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    connection = Connection()
    gateway = Gateway(connection, port)
    connection.call("GET", "/daemon")
    say(gateway.guard.link)
    say("Keep this link to yourself. Ctrl-C closes the page; sessions go on.", "dim", err=True)
    if at_terminal() if open_browser is None else open_browser:
        link = gateway.guard.single_use_link()
        threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
    gateway.serve()
