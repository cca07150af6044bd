"""`python -m dshd.llm.scripted SCRIPT.json [-- COMMAND...]`"""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import click
from pydantic import ConfigDict, TypeAdapter, ValidationError

from dshd.llm.scripted import Reply, ScriptedModel


@click.command()
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("command", nargs=-1)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--dialect", type=click.Choice(["chat", "messages", "responses"]), default="chat")
def main(script: Path, command: tuple[str, ...], port: int, dialect: str) -> None:
    """Serve SCRIPT, a JSON list of replies, as a model on loopback.

    With a COMMAND, run it against the model and exit with its code. Without one, print the
    variables that point dshd at the model, and serve until stopped.
    """
    try:
        with ScriptedModel(_read(script), dialect=dialect, port=port) as model:
            if command:
                sys.exit(subprocess.run(command, env=os.environ | model.env).returncode)
            settings = (f"{name}={value}" for name, value in model.env.items())
            click.echo(shlex.join(["export", *settings]))
            signal.pause()
    except OSError as error:
        raise click.ClickException(str(error)) from None


def _read(script: Path) -> list[Reply]:
    replies = TypeAdapter(list[Reply], config=ConfigDict(extra="forbid"))
    try:
        return replies.validate_json(script.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        problem = error.errors()[0]
        place = "".join(f"[{step!r}]" for step in problem["loc"][:2])
        raise click.ClickException(
            f"{script}{place}: {problem['msg']}. A script is a list of replies, such as "
            '[{"calls": [["bash", {"command": "ls"}]]}, {"text": "Done."}].'
        ) from None


if __name__ == "__main__":
    main()
