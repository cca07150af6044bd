"""Commands that show a session's changes, land them, and take them back."""

import sys
from typing import Any

import click

from dshd.cli import options
from dshd.cli.terminal import complain, say, say_lines
from dshd.client.connection import LATEST_CHANGES, Connection, session_path
from dshd.wording.files import REVERT_EDITS, conflict_in, marked, path_lines, still_held_lines
from dshd.wording.text import count, diff_style, lines_of, one_line


@click.command()
@options.session_argument(LATEST_CHANGES)
@click.option("--stat", is_flag=True, help="Only the files, with their lines added and removed.")
@click.option("--turn", type=click.IntRange(min=1), help="Only what this turn changed.")
@click.option("--held", is_flag=True, help="Only what has not landed.")
def diff(session: str, stat: bool, turn: int | None, held: bool) -> None:
    """Show what a session changed.

    In a pipe it is a patch that `git apply` takes at the project's root.

    \b
    Examples:
      dshd diff --stat
      dshd diff 3f2a --held > fix.patch
    """
    if turn and held:
        raise click.UsageError("Give --turn or --held, not both.")
    query = {"turn": turn, "held": held}
    if stat:
        _show_stat(Connection().call("GET", session_path(session, "/changes"), query=query))
        return
    patch = Connection().fetch("GET", session_path(session, "/patch"), query=query)
    if sys.stdout.isatty():
        lines = lines_of(patch.decode(errors="surrogateescape"))
        say_lines((line, diff_style(line)) for line in lines)
    else:
        click.echo(patch, nl=False)


@click.command()
@click.argument("paths", nargs=-1, metavar="[SESSION] [PATHS]...")
@options.session_flag
@click.option("--branch", metavar="NAME", help="Commit to a new branch, leaving your files alone.")
def apply(paths: tuple[str, ...], flagged: str | None, branch: str | None) -> None:
    """Land a session's held work, or only PATHS of it.

    A change that needs approval lands only if you name it, or a folder that holds it.

    \b
    Examples:
      dshd apply
      dshd apply 3f2a .github/workflows/ci.yml
      dshd apply --branch fix-shipping
    """
    connection, named = Connection(), None
    if flagged is None and paths and options.names_a_session(connection, paths[0]):
        named, paths = paths[0], paths[1:]
    session = options.one_session(named, flagged, LATEST_CHANGES)
    session = connection.call("GET", session_path(session))["id"]  # for the cure to name
    body = {"paths": paths, "branch": branch, "settings": connection.settings()}
    applied = connection.call("POST", session_path(session, "/apply"), body)
    if commit := applied["commit"]:
        say(f"Committed {count(len(applied['changes']), 'file')} to {branch} ({commit[:12]}).")
    elif not (applied["changes"] or applied["conflicts"] or applied["kept"]):
        say(f"Nothing is held in session {session}. `dshd ls` lists the others.")
    cure = f'Hand them back with `dshd run -s {session} "resolve the conflicts"`, or use --branch.'
    _finish(applied, None if branch else "Landed", cure)


@click.command()
@options.session_argument(LATEST_CHANGES)
def undo(session: str) -> None:
    """Take back a session's latest landing, keeping your own edits."""
    _finish(Connection().call("POST", session_path(session, "/undo")), "Took back", REVERT_EDITS)


def _finish(applied: dict[str, Any], done: str | None, cure: str) -> None:
    """Tell of an `Applied`, and exit."""
    if done and (changes := applied["changes"]):
        say(f"{done} {count(len(changes), 'file')}:", "green")
        say_lines(path_lines([marked(change["status"], change["path"]) for change in changes]))
    if applied["tests"]:
        from dshd.wire.events.verify import Judged
        from dshd.wording.verdicts import verdict_lines

        say_lines(verdict_lines(Judged.model_validate(applied["tests"])))
    for kept in applied["kept"]:
        say_lines(still_held_lines(kept["paths"], kept["why"]))
    if applied["conflicts"]:
        complain(str(conflict_in(applied["conflicts"], cure)))
    sys.exit(4 if applied["conflicts"] or applied["kept"] else 0)


def _show_stat(files: list[dict[str, Any]]) -> None:
    def line(file: dict[str, Any]) -> str:
        size = "binary" if file["added"] is None else f"+{file['added']} -{file['removed']}"
        return f"{one_line(marked(file['status'], file['path']))}  {size}"

    say_lines((line(file), None) for file in files)
    added, removed = (sum(file[side] or 0 for file in files) for side in ("added", "removed"))
    say(f"{count(len(files), 'file')} changed, +{added:,} -{removed:,}", "dim")
