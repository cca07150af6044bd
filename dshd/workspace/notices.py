"""What the model is told about its files."""

from collections.abc import Mapping, Sequence

from dshd.wire.events.workspace import BroughtIn, Changed, Clash, LeftOut, Lost

_NAMED = 20
_NOT_COPIED = {
    "ignored": "ignored by git",
    "litter": "caches and installed packages",
    "secret": "possible secrets",
    "too-large": "too large",
    "unreadable": "unreadable",
}
_NOT_LANDING = {
    "ignored": "ignored by git",
    "build-output": "build output, ignored by git",
    "secret": "the user has a secret file there",
    "too-large": "too large, or the user has a large file there",
    "denied": "denied by a read rule",
    "unmerged": "not checked out, and only the files in /workspace land",
}


def describe_arrival(arrival: BroughtIn) -> str:
    """Host edits, clashes and what was left out. Empty if there is nothing to say."""
    parts = []
    if arrival.changed:
        names = _changes(arrival.changed, arrival.changed_count)
        parts.append(f"These files changed on the user's machine, and now in your copy: {names}.")
    parts += map(_clash, arrival.clashes)
    return "\n".join(filter(None, [*parts, describe_not_copied(arrival.left_out)]))


def describe_not_copied(left_out: Sequence[LeftOut]) -> str:
    groups = [f"{_paths(g)} ({_NOT_COPIED[g.why]})" for g in left_out if g.why in _NOT_COPIED]
    named = "; ".join(groups)
    return f"The user has these, but they are not in your copy: {named}." if groups else ""


def describe_loss(lost: Lost) -> str:
    unsaved = " Your latest changes may be missing, so check them." if lost.unsaved else ""
    return (
        f"The sandbox was replaced, because {lost.why}. The project's files are as last saved."
        f"{unsaved} Background jobs, installed packages, ignored files, your git commits and all "
        "outside the project are gone."
    )


def describe_git_gaps(missing: Sequence[str], lacks_history: bool, operation: str | None) -> str:
    """Where the sandbox's git cannot answer as the user's does. Empty if nowhere."""
    parts = []
    if lacks_history:
        parts.append(
            "The user's git history could not be copied: it is too large, is a partial clone or "
            "uses SHA-256. Your repository has their files as one commit, so it cannot tell you "
            "what they have changed or staged."
        )
    if missing:
        names = _some([repr(name) for name in missing], len(missing))
        parts.append(f"Your repository lacks the user's {names}: too much history lies between.")
    if operation not in (None, "merge"):
        parts.append(
            f"The user is in the middle of a {operation}. You have their files and index, but only "
            "they can continue or abort it."
        )
    return " ".join(parts)


def describe_undo(changes: Sequence[Changed]) -> str:
    return (
        "The user undid changes of yours that had landed. Do not make them again unless asked. "
        f"The undo did this: {_changes(changes, len(changes))}."
    )


def describe_discard(changes: Sequence[Changed], partly: Sequence[str]) -> str:
    return (
        "The user discarded these changes of yours, which are gone from your copy. Do not make "
        f"them again unless asked: {_changes(changes, len(changes))}.{_only_some(partly)}"
    )


def describe_restore(changes: Sequence[Changed], partly: Sequence[str]) -> str:
    names = _changes(changes, len(changes))
    return f"The user applied these earlier changes of yours: {names}.{_only_some(partly)}"


def describe_twins(twins: Mapping[str, str]) -> str:
    pairs = _some([f"{path!r} from {other!r}" for path, other in twins.items()], len(twins))
    return f"Nothing can land: the project's disk ignores letter case, so it cannot tell {pairs}."


def describe_left_behind(groups: Sequence[LeftOut]) -> str:
    """What the agent has made that will not land. Empty if there is nothing to say."""
    named = [
        f"- {_paths(each)}: {_NOT_LANDING[each.why]}" for each in groups if each.why in _NOT_LANDING
    ]
    advice = (
        "If the task needs any of it, put that where it will land, or say so in your last message: "
        "the user can still ask for it by name."
    )
    return (
        "\n".join(["These will not land in the user's project:", *named, advice]) if named else ""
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


def _only_some(paths: Sequence[str]) -> str:
    names = _some([repr(path) for path in paths], len(paths))
    return f" In {names}, that was only some of the hunks." if paths else ""


def _paths(group: LeftOut) -> str:
    return _some([repr(path) for path in group.paths], group.count)


def _changes(changes: Sequence[Changed], count: int) -> str:
    return _some([f"{change.path!r} ({change.status})" for change in changes[:_NAMED]], count)


def _some(names: Sequence[str], count: int) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {count - _NAMED:,} more" if count > _NAMED else "")
