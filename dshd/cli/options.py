"""Flags and arguments that several commands share."""

import json
import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.shell_completion import CompletionItem

from dshd.cli.terminal import at_terminal
from dshd.client.connection import NEW, Connection, session_path
from dshd.config.paths import Home
from dshd.presentation.text import one_line, visible
from dshd.wire.errors import NotFound
from dshd.wire.limits import MOST_ATTEMPTS

NEEDS_QUOTES = "The text must be one argument: put it in quotes."

_OFFERED = 30

if TYPE_CHECKING:
    from dshd.wire.options import Options

F = TypeVar("F", bound=Callable[..., Any])


def complete_session(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    """This project's newest sessions, or any that begin with what was typed."""
    import sqlite3

    here = Path(os.getcwd())
    query = "SELECT json FROM sessions WHERE parent IS NULL AND instr(id, ?) = 1 ORDER BY rowid"
    try:
        # The daemon may not be running, so its index is read in place.
        with closing(
            sqlite3.connect(f"{Home.find().database.as_uri()}?mode=ro", uri=True)
        ) as index:
            found = (json.loads(row) for (row,) in index.execute(f"{query} DESC", (typed,)))
            near = (info for info in found if typed or here.is_relative_to(info["project"]))
            titles = {
                info["id"]: " ".join(info["title"].split()) for info in islice(near, _OFFERED)
            }
    except sqlite3.Error:
        return []
    return [CompletionItem(name, help=visible(one_line(text, 60))) for name, text in titles.items()]


def policy_choice(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    """The daemon runs elsewhere, so a file's path is made absolute. A bare word is a preset."""
    if value == "":  # such as a variable that is not set, which must not mean the default
        raise click.BadParameter("It is empty. Name a preset or a file.")
    is_file = value and ("." in value or os.sep in value)
    return os.path.abspath(value) if value and is_file else value


def in_quotes(context: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> Any:
    """Text takes every word that is left, so that forgotten quotes can be named as the cause."""
    if len(words) > 1:
        raise click.UsageError(NEEDS_QUOTES)
    return words[0] if words else None


def not_blank(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    """Refuse an empty value, since a variable that is not set must not mean the default."""
    if value is not None and not value.strip():
        raise click.BadParameter("It is empty. Give a value, or leave the option out.")
    return value


class NumberRange(click.FloatRange):
    """A range of floats that refuses `nan`, which click finds neither too small nor too large."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


def _stack(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_session_flag = partial(
    click.option,
    "-s",
    "--session",
    "flagged",
    metavar="SESSION",
    shell_complete=complete_session,
    help="The same as SESSION.",
)
session_flag = _session_flag()


def session_argument(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A command's `session`: its SESSION, or `-s SESSION` as `run` takes it, or else `default`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("session", required=False, shell_complete=complete_session)
        @session_flag
        @wraps(command)
        def with_session(session: str | None, flagged: str | None, **rest: Any) -> None:
            command(session=one_session(session, flagged, default), **rest)

        return with_session

    return decorate


def session_then(last: str) -> Callable[[F], F]:
    """Gives a command its `words`, an optional SESSION and then `last`, and `-s` as `flagged`."""
    words = partial(click.argument, "words", nargs=-1, shell_complete=complete_session)
    return _stack(words(required=True, metavar=f"[SESSION] {last}"), session_flag)


def sessions_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command its `sessions`: any number of SESSION and `-s SESSION`."""

    @click.argument("sessions", nargs=-1, metavar="[SESSION]...", shell_complete=complete_session)
    @_session_flag(multiple=True)
    @wraps(command)
    def with_sessions(sessions: tuple[str, ...], flagged: tuple[str, ...], **rest: Any) -> None:
        command(sessions=flagged + sessions, **rest)

    return with_sessions


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
policy_option = click.option(
    "--policy",
    metavar="NAME|FILE",
    callback=policy_choice,
    help="sandboxed (the default), guarded, read-only, ci, or a file.",
)
branch_option = click.option(
    "--branch",
    metavar="NAME",
    callback=not_blank,
    help="Commit the work to this new branch, and leave your files alone.",
)

session_options = _stack(
    click.option(
        "-s",
        "--session",
        metavar="SESSION",
        shell_complete=complete_session,
        help="Go on with this session.",
    ),
    click.option(
        "-c", "--continue", "continued", is_flag=True, help="Go on with the latest one here."
    ),
)


testing_options = _stack(
    click.option(
        "--test",
        metavar="CMD",
        callback=not_blank,
        help="The test command, in place of `test` in .dshd/config.toml.",
    ),
    policy_option,
    click.option("--image", callback=not_blank, help="Make the sandbox from this Docker image."),
    click.option(
        "--ask",
        type=click.Choice(["wait", "deny"]),
        help="When approval is needed. Default: wait on a terminal or with --detach, else deny.",
    ),
    click.option("--allow-net", multiple=True, metavar="HOST[:PORT]", help="Allow this host."),
    click.option("--trust", is_flag=True, help="Accept the project's .dshd/ files as they are."),
)

sandbox_options = _stack(
    click.option(
        "--apply",
        type=click.Choice(["auto", "verified", "never"]),
        help="What lands by itself: a completed turn whose tests do not fail (auto, the default), "
        "only a verified one, or nothing.",
    ),
    testing_options,
)

_COUNT = click.IntRange(min=1)
_AMOUNT = NumberRange(min=0, max=1e9, min_open=True)

_MODEL = "A profile, a model's name, or PROFILE:MODEL."
_AGENT = "claude, codex, opencode or one from your config, in place of dshd's own loop."

_loop_options = _stack(
    click.option(
        "--repair",
        type=click.IntRange(min=0),
        metavar="N",
        help="How often failing tests are handed back to the model [2].",
    ),
    click.option("--loop", help="default, or plan: explore, have a plan approved, then act."),
    click.option("--max-steps", type=_COUNT, metavar="N", help="Model replies a turn [200]."),
    click.option("--max-tokens", type=_COUNT, metavar="N", help="Tokens a turn, in and out."),
    click.option("--max-cost", type=_AMOUNT, metavar="DOLLARS", help="Cost a turn."),
    click.option("--max-seconds", type=_AMOUNT, metavar="N", help="Time a turn."),
)

model_options = _stack(
    click.option("--model", callback=not_blank, help=_MODEL),
    click.option("--agent", metavar="NAME", callback=not_blank, help=_AGENT),
    _loop_options,
)


def _none_blank(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Any:
    return tuple(not_blank(context, parameter, value) for value in values)


_spread = partial(click.option, multiple=True, callback=_none_blank)

several_model_options = _stack(
    _spread("--model", "models", help=f"{_MODEL} Repeat it to have each try."),
    _spread("--agent", "agents", metavar="NAME", help=f"{_AGENT} Repeatable too."),
    _loop_options,
)

attempt_options = _stack(
    several_model_options,
    click.option(
        "--attempts",
        type=click.IntRange(1, MOST_ATTEMPTS),
        metavar="N",
        help="Try the task N times side by side, and land only the best.",
    ),
    click.option(
        "--first-verified", is_flag=True, help="Cancel the other attempts once one is verified."
    ),
)


def spread_attempts(
    models: Sequence[str], agents: Sequence[str], attempts: int | None, first_verified: bool
) -> dict[str, Any]:
    """What the flags of `attempt_options` mean, as fields of `Options`."""
    needed = max(len(models), len(agents), 1)
    if needed > MOST_ATTEMPTS:
        raise click.UsageError(f"Give at most {MOST_ATTEMPTS} models or agents.")
    if attempts and attempts < needed:
        raise click.UsageError(f"{needed} models or agents need --attempts {needed} or more.")
    fields: dict[str, Any] = {"model": next(iter(models), None), "agent": next(iter(agents), None)}
    if (attempts := attempts or needed) > 1:
        several = {"models": models, "agents": agents, "first_verified": first_verified}
        return fields | several | {"attempts": attempts}
    if first_verified:
        raise click.UsageError("--first-verified needs several attempts. Add --attempts N.")
    return fields


def chosen_session(session: str | None, continued: bool, latest: str) -> str:
    """The session that -s or -c chose, or else a new one. `latest` is what -c means."""
    if session is not None and continued:
        raise click.UsageError("Give -s or -c, not both.")
    return latest if continued else NEW if session is None else session


def one_session(named: str | None, flagged: str | None, default: str) -> str:
    """SESSION, -s or else `default`. An empty text, as from an unset variable, is no default."""
    if named is not None and flagged is not None:
        raise click.UsageError("Give SESSION or -s, not both.")
    return next(session for session in (named, flagged, default) if session is not None)


def names_a_session(connection: Connection, word: str) -> bool:
    """Whether a word is a session, where the command line also allows other text."""
    if not re.fullmatch("(?i)[0-9a-f]{4,}|latest(-[a-z]+)?", word):
        return False
    try:
        connection.call("GET", session_path(word))
    except NotFound:
        return False
    return True


def turn_options(flags: dict[str, Any], *, detached: bool = False) -> dict[str, Any]:
    """The flags that were given, as the fields of `Options`."""
    ask = "wait" if detached or at_terminal() else "deny"
    return {"ask": ask} | {name: value for name, value in flags.items() if value is not None}


def parsed_options(flags: dict[str, Any], *, detached: bool = False) -> "Options":
    """The flags that were given as `Options`, for commands that load the typed client anyway."""
    from dshd.wire.options import Options

    return Options.model_validate(turn_options(flags, detached=detached))
