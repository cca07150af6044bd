"""`dshd models`."""

import click

from dshd.cli import options


@click.command()
@click.argument("profile", required=False)
@options.json_flag
def models(profile: str | None, as_json: bool) -> None:
    """List the models that are ready, with their prices.

    With a PROFILE, list every model that dshd knows it to have. Nothing is sent to any server.
    """
    from dshd.cli.model_table import show_models

    show_models(profile, as_json=as_json)
