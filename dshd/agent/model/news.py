"""What a turn tells the model of the user's own work, which it would spend steps to find out."""

import re

from dshd.agent.context import TurnContext
from dshd.agent.model.instructions import ToldNotes
from dshd.wire.events import Event, Payload
from dshd.wire.events.workspace import BroughtIn
from dshd.workspace.errors import in_thread
from dshd.workspace.state import State

_MOST_BASES = 4
_MOST_FILES = 20  # more is a checkout or a pull, and the list of names says enough
_MOST_CHARACTERS = 8000
_DIFF = (
    *("-c", "core.bigFileThreshold=1m", "-c", "core.quotePath=false", "diff-tree", "-r", "--patch"),
    "--diff-filter=M",  # a file that is gone may have been taken away because it holds a secret
)


class Arrival:
    """How many files the user had changed when the latest turn began."""

    def __init__(self) -> None:
        self.changed_count = 0

    def apply(self, event: Event[Payload]) -> None:
        if isinstance(event.data, BroughtIn):
            self.changed_count = event.data.changed_count


def users_branch(turn: TurnContext) -> list[str]:
    """A note with the names of the user's branch and its bases, unless the model has it."""
    if (refs := turn.session_sandbox.view.refs) is None:
        return []
    bases = [
        name.split("/", 2)[2]
        for name, _, commit in refs.commits
        if name.startswith(("refs/heads/", "refs/remotes/")) and commit in refs.tips[1:]
    ]
    branch = refs.branch.removeprefix("refs/heads/")
    note = f"The user is on {branch}. Its likely bases are: {', '.join(bases[:_MOST_BASES])}."
    return [note] if bases and note not in turn.log.view(ToldNotes).seqs else []


async def users_edits(turn: TurnContext) -> list[str]:
    """A note with the diff of each file that the user edited, as far as there is room."""
    edits = turn.log.view(State).host_edits
    if not (edits and 0 < turn.log.view(Arrival).changed_count <= _MOST_FILES):
        return []
    patch = await in_thread(turn.changes.project.store.git.run, *_DIFF, *edits[-1])
    text = patch.decode(errors="replace").replace("\r\n", "\n")
    diffs = re.findall(r"^--- .*\n\+\+\+ .*\n(?:[-+ @\\].*\n)+", text, re.MULTILINE)
    shown, room = [], _MOST_CHARACTERS
    for diff in diffs:
        if len(diff) <= room:
            shown.append(diff)
            room -= len(diff)
    if not shown:
        return []
    which = "The user's edits" if shown == diffs else "Some of the user's edits"
    return [f"{which} since your last turn, which your copy has too:\n{''.join(shown)}"]
