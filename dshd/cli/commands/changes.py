"""Commands that show a session's changes, land them, take them back and drop them."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial, wraps
from typing import Any

import click

from dshd.cli import options
from dshd.cli.terminal import complain, say, say_lines
from dshd.client.connection import LATEST_CHANGES, Connection, session_path
from dshd.presentation.files import DONE, applied_lines, conflict_in, stat_lines
from dshd.presentation.sessions import RESOLVE
from dshd.presentation.text import one_line, patch_lines
from dshd.wire.errors import Conflict, NotFound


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
        files = Connection().call("GET", session_path(session, "/changes"), query=query)
        say_lines(stat_lines(files))
        return
    patch = Connection().fetch("GET", session_path(session, "/patch"), query=query)
    if sys.stdout.isatty():
        say_lines(patch_lines(patch))
    else:
        click.echo(patch, nl=False)


def _session_and_paths(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command its `connection`, the id of its `session`, and its `paths`."""

    @click.argument("paths", nargs=-1, metavar="[SESSION] [PATHS]...")
    @options.session_flag
    @wraps(command)
    def with_session(paths: tuple[str, ...], flagged: str | None, **rest: Any) -> None:
        connection, named = Connection(), None
        if flagged is None and paths and options.names_a_session(connection, paths[0]):
            named, paths = paths[0], paths[1:]
        session = options.one_session(named, flagged, LATEST_CHANGES)
        command(connection, connection.call("GET", session_path(session))["id"], paths, **rest)

    return with_session


_message = partial(click.option, "-m", "--message", metavar="TEXT", callback=options.not_blank)


@click.command()
@click.option("-p", "--patch", "by_hunk", is_flag=True, help="Choose hunk by hunk.")
@click.option(
    "--branch",
    metavar="NAME",
    callback=options.not_blank,
    help="Commit the session's work, landed or held, to a branch. Your files stay as they are.",
)
@_message(help="That commit's message. Default: the model's.")
@_session_and_paths
def apply(
    connection: Connection,
    session: str,
    paths: tuple[str, ...],
    by_hunk: bool,
    branch: str | None,
    message: str | None,
) -> None:
    """Land a session's held work, or only PATHS of it.

    A change that needs approval lands only if you name it, or a folder that holds it. So does an
    ignored file that the agent made. With nothing held, this restores what was last undone.

    \b
    Examples:
      dshd apply
      dshd apply -p
      dshd apply 3f2a .github/workflows/ci.yml
      dshd apply --branch fix-shipping -m "Ship free from 50 on"
    """
    body = {"paths": paths, "branch": branch, "message": message, "settings": connection.settings()}
    if by_hunk:
        from dshd.cli.picking import pick_held

        with _naming_another(connection, session, lambda info: info["held"], "holds work"):
            root, (taken, dropped) = pick_held(session, paths)
        connection = Connection(cwd=root)
        body |= asdict(taken) | {"discard": asdict(dropped) if dropped else None}
        if not taken:
            say("Nothing was taken.")
            if dropped:
                path = session_path(session, "/discard")
                _finish(connection.call("POST", path, asdict(dropped)), "discard")
            return
    applied = connection.call("POST", session_path(session, "/apply"), body)
    if not any(applied[part] for part in ("changes", "conflicts", "kept", "commit")):
        if branch:
            cure = f"`dshd diff --stat {session}` lists its changes."
            raise Conflict(f"Session {session} has nothing new for the branch {branch}.", cure)
        say(_nothing_held(session))
    other = "another branch" if applied["branch"] else "--branch"
    cure = f'Hand them back with `dshd run -s {session} "{RESOLVE}"`, or use {other}.'
    _finish(applied, "apply", cure)


@click.command()
@_message(help="The message. Default: the model's, which a terminal shows for editing.")
@click.option("--whole", is_flag=True, help="Also take your own edits to the session's files.")
@click.option("-n", "--no-verify", is_flag=True, help="Skip the hooks that git's flag skips.")
@click.option("--trust", is_flag=True, help="Run hooks even if a session has changed them.")
@_session_and_paths
def commit(
    connection: Connection,
    session: str,
    paths: tuple[str, ...],
    message: str | None,
    whole: bool,
    no_verify: bool,
    trust: bool,
) -> None:
    """Commit what a session landed, and none of your other edits.

    It is your own `git commit`, with your identity, signing and hooks. What you have staged stays
    staged.

    \b
    Examples:
      dshd commit
      dshd commit 3f2a -m "Ship free from 50 on"
      dshd commit docs/
    """
    from dshd.cli.committing import commit_landed

    def has_landed(info: dict[str, Any]) -> bool:
        return bool(info["state"] == "landed")

    with _naming_another(connection, session, has_landed, "has landed work"):
        commit_landed(
            connection, session, paths, message, trust=trust, verify=not no_verify, whole=whole
        )


@click.command()
@_session_and_paths
def undo(connection: Connection, session: str, paths: tuple[str, ...]) -> None:
    """Take back a session's latest landing, or only PATHS of it.

    Your own edits are kept. `dshd apply` restores what was undone.

    \b
    Examples:
      dshd undo
      dshd undo 3f2a src/fees.py
    """
    typed = click.get_current_context().params
    is_alone = typed["flagged"] is None and len(typed["paths"]) == len(paths) == 1
    if is_alone and _is_short_id(connection, session, paths[0]):
        session, paths = connection.call("GET", session_path(paths[0]))["id"], ()
    applied = connection.call("POST", session_path(session, "/undo"), {"paths": paths})
    cure = (
        f"Revert your edits to those lines, or name the other files: `dshd undo {session} PATH…`."
    )
    _finish(applied, "undo", cure)


@click.command()
@_session_and_paths
def discard(connection: Connection, session: str, paths: tuple[str, ...]) -> None:
    """Drop a session's held work, or only PATHS of it. Your files stay as they are.

    What was undone is forgotten too. `dshd diff --turn N` still shows what each turn did.

    \b
    Examples:
      dshd discard
      dshd discard 3f2a notes/
    """
    applied = connection.call("POST", session_path(session, "/discard"), {"paths": paths})
    if not (applied["changes"] or applied["notes"]):
        say(_nothing_held(session))
    _finish(applied, "discard")


def _is_short_id(connection: Connection, session: str, word: str) -> bool:
    """A lone word such as `3f` or `db` is an id, unless `session` changed a file so named."""
    if not re.fullmatch("(?i)[0-9a-f]{1,3}", word):
        return False
    files = connection.call("GET", session_path(session, "/changes"))
    return not any(word in file["path"].split("/") for file in files)


@contextmanager
def _naming_another(
    connection: Connection, session: str, fits: Callable[[dict[str, Any]], object], what: str
) -> Iterator[None]:
    """When a session has nothing to act on, the user may have meant another."""
    try:
        yield
    except NotFound as error:
        others = (info for info in connection.call("GET", "/sessions") if info["id"] != session)
        if other := next(filter(fits, others), None):
            hint = f'Session {other["id"]} ("{one_line(other["title"], 40)}") {what}.'
            raise NotFound(error.cause, f"{error.cure} {hint}") from None
        raise


def _nothing_held(session: str) -> str:
    return f"Nothing is held in session {session}. `dshd ls` lists the others."


def _finish(applied: dict[str, Any], action: str, cure: str = "") -> None:
    """Print what an apply, undo or discard did, and exit with its code."""
    say_lines(applied_lines(applied, DONE[action]))
    if applied["tests"]:
        from dshd.presentation.verdicts import verdict_lines
        from dshd.wire.events.verify import Judged

        say_lines(verdict_lines(Judged.model_validate(applied["tests"])))
    if applied["conflict"]:
        complain(str(conflict_in(applied["conflict"], cure)))
    sys.exit(4 if applied["conflicts"] or applied["kept"] else 0)
