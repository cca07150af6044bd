"""The commands that the chat and editors both offer. The session's events tell what they did."""

import re

from click import IntRange, Option

from dshd.client import Client
from dshd.client.threads import in_thread
from dshd.presentation.events import empty_diff_lines, unwritten_remarks
from dshd.presentation.files import conflict_in, stat_lines
from dshd.presentation.sessions import RESOLVE
from dshd.presentation.text import patch_lines
from dshd.slash.menu import parsed, words_of
from dshd.slash.models import ready_models
from dshd.slash.seat import Seat
from dshd.wire.api import Applied
from dshd.wire.errors import UsageError
from dshd.wire.limits import MOST_ATTEMPTS

_MODELS_NAMED = 8
FLAGS = {  # as the commands of `dshd` have them
    "diff": (
        Option(["--stat"], is_flag=True),
        Option(["--turn"], type=IntRange(min=1)),
        Option(["--held"], is_flag=True),
    ),
    "apply": (
        Option(["-p", "--patch"], is_flag=True),
        Option(["--branch"]),
        Option(["-m", "--message"]),
    ),
}


async def diff(seat: Seat, argument: str) -> None:
    """[held|TURN] [--stat]: Show what the session changed."""
    flags = parsed(argument, *FLAGS["diff"])
    given = [*flags["words"], "held" if flags["held"] else "", str(flags["turn"] or "")]
    if not re.fullmatch(r"|held|[1-9][0-9]{0,8}", which := " ".join(filter(None, given))):
        raise UsageError(f"/diff cannot show {which!r}.", "Give either `held` or a turn's number.")
    turn, held = int(which) if which.isdigit() else None, which == "held"
    if flags["stat"]:
        files = await in_thread(seat.client.changes, seat.started, turn, held=held)
        lines = stat_lines([file.model_dump() for file in files]) if files else []
    else:
        lines = patch_lines(await in_thread(seat.client.patch, seat.started, turn, held=held))
    empty = empty_diff_lines(seat.state.left_behind.values(), seat.started)
    seat.tell(lines or empty, exactly=bool(lines))


async def apply(seat: Seat, argument: str) -> None:
    """[-p] [--branch NAME] [-m TEXT] [PATH...]: Land held work, or commit it to a branch."""
    flags = parsed(argument, *FLAGS["apply"])
    if flags["patch"]:
        await seat.in_terminal("apply", words_of(argument))
        return
    paths, branch, message = flags["words"], flags["branch"], flags["message"]
    applied = await in_thread(seat.client.apply, seat.started, paths, branch, message=message)
    if not (applied.changes or applied.conflicts or applied.kept or applied.commit):
        seat.note(f"There is nothing new for {branch}." if branch else "Nothing is held.")
    _tell_obstacles(seat, applied, "/resolve hands them to the model, or use /apply --branch NAME.")


async def undo(seat: Seat, paths: str) -> None:
    """[PATH...]: Take back the latest landing, or these files of it."""
    undone = await in_thread(seat.client.undo, seat.started, parsed(paths)["words"])
    _tell_obstacles(seat, undone, "Revert your edits there, or name the other files: /undo PATH…")


async def discard(seat: Seat, paths: str) -> None:
    """[PATH...]: Drop held work."""
    dropped = await in_thread(seat.client.discard, seat.started, parsed(paths)["words"])
    if not (dropped.changes or dropped.notes):
        seat.note("Nothing is held.")


async def resolve(seat: Seat, how: str) -> None:
    """[HOW]: Have the model merge held work with the changes that it conflicts with."""
    if await in_thread(seat.client.changes, seat.started, held=True):
        await seat.send(f"{RESOLVE}: {how}" if how else RESOLVE, "followup")
    else:
        seat.note("Nothing is held, so nothing conflicts.")


async def plan(seat: Seat, task: str) -> None:
    """[TASK]: Have the model only look, until you approve its plan."""
    seat.planning = bool(task) or not seat.planning
    if task:
        await seat.send(task, "followup")
    elif seat.planning:
        seat.note("The next turn begins with a plan for you to approve. /plan again turns it off.")
    else:
        seat.note("The next turn needs no plan.")


async def attempts(seat: Seat, argument: str) -> None:
    """N TASK: Try the task N times side by side, and land only the best."""
    found = re.fullmatch(r"(?s)([0-9]{1,3})\s+(.+)", argument)
    if not (found and 1 <= int(found[1]) <= MOST_ATTEMPTS):
        raise UsageError(
            f"/attempts needs a number up to {MOST_ATTEMPTS}, and then the task.",
            "For example: /attempts 3 fix the race in the uploader",
        )
    seat.choose(attempts=int(found[1]))
    try:
        await seat.send(found[2], "followup")
    finally:
        seat.choose(attempts=1)


async def test(seat: Seat, command: str) -> None:
    """[COMMAND]: Run the tests on your working tree, in a fresh sandbox."""
    options = seat.take_options().continuing(seat.state.options)
    await seat.test(options.model_copy(update={"test": command or options.test}))


async def compact(seat: Seat, _: str) -> None:
    """: Replace the conversation so far with a summary."""
    if seat.state.route:
        await seat.run_turn(Client.compact)
    else:
        seat.note("There is no conversation to summarise yet.")


async def model(seat: Seat, choice: str) -> None:
    """[NAME]: Show the model, or choose one for the next turn."""
    if choice:
        seat.choose_model(choice)
        seat.note(f"The model is {seat.model().route.name} from the next turn on.")
        return
    name = seat.model().route.name
    others = [other for other in await in_thread(ready_models, seat) if other != name]
    more = ", and more in `dshd models`" if others[_MODELS_NAMED:] else ""
    also = f" Also ready: {', '.join(others[:_MODELS_NAMED])}{more}." if others else ""
    seat.note(f"The model is {name}.{also}")


def _tell_obstacles(seat: Seat, applied: Applied, cure: str) -> None:
    for lines in unwritten_remarks(applied):
        seat.tell(lines)
    if applied.conflict:
        raise conflict_in(applied.conflict, cure)


SHARED = diff, apply, undo, discard, resolve, plan, attempts, test, compact, model
