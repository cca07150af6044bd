"""Commands that show a session's changes, land them, and take them back."""

import sys

import click

from dshd.cli import options
from dshd.cli.completion import complete_session
from dshd.cli.happenings import changed_lines, path_lines
from dshd.cli.text import complain, count, diff_style, one_line, say
from dshd.cli.verdicts import verdict_lines
from dshd.client import Client
from dshd.client.connection import LATEST
from dshd.wire.api import Applied, FileStat


@click.command()
@options.session_argument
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
    client = Client()
    if stat:
        _show_stat(client.changes(session, turn, held=held))
        return
    patch = client.patch(session, turn, held=held)
    if not sys.stdout.isatty():
        click.echo(patch, nl=False)
        return
    for line in patch.decode(errors="surrogateescape").replace("\r\n", "\n").split("\n")[:-1]:
        say(line, diff_style(line))


@click.command()
@click.argument("paths", nargs=-1, metavar="[SESSION] [PATHS]...")
@click.option(
    "-s",
    "--session",
    default=LATEST,
    metavar="SESSION",
    shell_complete=complete_session,
    help="[the latest here]",
)
@click.option("--branch", metavar="NAME", help="Commit to a new branch, leaving your files alone.")
def apply(paths: tuple[str, ...], session: str, branch: str | None) -> None:
    """Land a session's held work, or only PATHS of it.

    A change that needs approval lands only if you name it, or a folder that holds it.

    \b
    Examples:
      dshd apply
      dshd apply 3f2a .github/workflows/ci.yml
      dshd apply --branch fix-shipping
    """
    client = Client()
    if session == LATEST and paths and options.names_a_session(client, paths[0]):
        session, paths = paths[0], paths[1:]
    applied = client.apply(session, paths, branch)
    if applied.commit:
        say(f"Committed {count(len(applied.changes), 'file')} to {branch} ({applied.commit[:12]}).")
    elif not (applied.changes or applied.conflicts or applied.kept):
        say("Nothing is held.")
    which = "-c" if session == LATEST else f"-s {session}"
    _finish(
        applied,
        None if branch else "Landed",
        f'Hand them back with `dshd run {which} "resolve the conflicts"`, or use --branch.',
    )


@click.command()
@options.session_argument
def undo(session: str) -> None:
    """Take back a session's latest landing, keeping your own edits."""
    _finish(
        Client().undo(session), "Took back", "Revert your edits to those lines, then try again."
    )


def _finish(applied: Applied, done: str | None, cure: str) -> None:
    lines = []
    if done and applied.changes:
        total = len(applied.changes)
        lines += [
            (f"{done} {count(total, 'file')}:", "green"),
            *changed_lines(applied.changes, total),
        ]
    if applied.tests:
        lines += verdict_lines(applied.tests)
    for kept in applied.kept:
        lines += [(f"Still held. {kept.why}", "yellow"), *path_lines(kept.paths)]
    for text, style in lines:
        say(text, style)
    if applied.conflicts:
        names = ", ".join(map(one_line, applied.conflicts))
        complain(f"Nothing was written, since your own edits conflict in: {names}. {cure}")
    sys.exit(4 if applied.conflicts or applied.kept else 0)


def _show_stat(files: list[FileStat]) -> None:
    for file in files:
        size = "binary" if file.added is None else f"+{file.added} -{file.removed}"
        say(f"{file.status[0].upper()} {one_line(file.path)}  {size}")
    added, removed = sum(f.added or 0 for f in files), sum(f.removed or 0 for f in files)
    say(f"{count(len(files), 'file')} changed, +{added:,} -{removed:,}", "dim")
