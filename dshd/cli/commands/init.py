"""`dshd init`."""

import click


@click.command()
@click.option("--no-indexes", is_flag=True, help="Do not look up or allow package indexes.")
def init(no_indexes: bool) -> None:
    """Write .dshd/config.toml: how to set this project up and test it.

    It knows Python, Node, Go, Rust and Java, and reads the project's CI, task runners, Compose
    file and dev container without running them. It also offers to allow the package indexes that
    this machine's tools use; with no terminal to ask on, it allows them.
    """
    from dshd.cli.setting_up import set_up_project

    set_up_project(no_indexes=no_indexes)
