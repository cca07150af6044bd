"""What the model is told about its files."""

from collections.abc import Sequence

from dshd.wire.events.workspace import BroughtIn, Changed, Clash, LeftOut, Lost

_NAMED = 20
_NOT_COPIED = {
    "ignored": "ignored by git",
    "litter": "caches and installed packages",
    "secret": "possible secrets",
    "too-large": "too large",
    "unreadable": "unreadable",
}


def describe_arrival(arrival: BroughtIn) -> str:
    """Host edits, clashes and what was left out. Empty if there is nothing to say."""
    parts = []
    if arrival.changed:
        names = _changes(arrival.changed, arrival.changed_count)
        parts.append(f"These files changed on the user's machine, and now in your copy: {names}.")
    parts += map(_clash, arrival.clashes)
    if groups := [_left_out(group) for group in arrival.left_out if group.why in _NOT_COPIED]:
        parts.append(f"The user has these, but they are not in your copy: {'; '.join(groups)}.")
    return "\n".join(parts)


def describe_loss(lost: Lost) -> str:
    unsaved = " Your latest changes may be missing, so check them." if lost.unsaved else ""
    return (
        f"The sandbox was replaced, because {lost.why}. The project's files are as last saved."
        f"{unsaved} Background jobs, installed packages, ignored files, your git commits and all "
        "outside the project are gone."
    )


def describe_undo(changes: Sequence[Changed]) -> str:
    return (
        "The user undid changes of yours that had landed. Do not make them again unless asked. "
        f"The undo did this: {_changes(changes, len(changes))}."
    )


def _clash(clash: Clash) -> str:
    if clash.marked:
        return (
            f"You and the user both changed {clash.path!r}. It now has both versions, between "
            "conflict markers. Merge them: nothing lands while the markers are there."
        )
    yours = f"yours is at {clash.set_aside!r}" if clash.set_aside else "you had deleted it"
    return (
        f"You and the user both changed {clash.path!r}, in ways that cannot be merged. The user's "
        f"change stands, and {yours}. Make your change again if it is still needed."
    )


def _left_out(group: LeftOut) -> str:
    return f"{_some([repr(path) for path in group.paths], group.count)} ({_NOT_COPIED[group.why]})"


def _changes(changes: Sequence[Changed], count: int) -> str:
    return _some([f"{change.path!r} ({change.status})" for change in changes[:_NAMED]], count)


def _some(names: Sequence[str], count: int) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {count - _NAMED:,} more" if count > _NAMED else "")
