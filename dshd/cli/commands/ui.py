"""`dshd ui`: the web page, served for as long as this command runs."""

import signal
import threading

import click

from dshd.cli.terminal import at_terminal, say
from dshd.client.connection import Connection


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1 [any free].")
@click.option(
    "--open/--no-open", "open_browser", default=None, help="Open a browser [on a terminal]."
)
def ui(port: int, open_browser: bool | None) -> None:
    """Watch, steer and approve every session in a web page.

    The page is served on loopback until this command ends. Whoever has its link can act as you.
    Turns that it wakes use this terminal's model settings and keys.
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
