"""`dshd log --html`."""

import sys

import click

from dshd.client.connection import Connection
from dshd.wire.errors import UsageError


def print_html(connection: Connection, session: str) -> None:
    from dshd.web.export import export_html

    if sys.stdout.isatty():
        raise UsageError("This would print a whole web page.", "Add `> session.html` to save it.")
    click.echo(export_html(connection, session), nl=False)
