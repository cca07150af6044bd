"""A session in a list, from its JSON. It needs no wire types, so that `dshd ls` stays quick."""

import time
from collections import Counter
from collections.abc import Iterable

from dshd.presentation.text import Json, Line, count, local_time

RESOLVE = "resolve the conflicts"  # the follow-up that hands a conflict back to the model

_STATE_STYLES = {
    **dict.fromkeys(("conflict", "failed"), "red"),
    **dict.fromkeys(("waiting", "stopped", "held"), "yellow"),
    "running": "cyan",
    **dict.fromkeys(("landed", "committed"), "green"),
}
_VERDICT_COLOURS = {
    "verified": "green",
    "exit-ok": None,
    "untested": None,
    "failed": "red",
    "suspect": "red",
}
_REASONS = {
    "error": "ended in an error",
    "interrupted": "the daemon stopped",
    "blocked": "could not go on",
    "budget": "out of budget",
    "max-tokens": "reply too long",
}
_AGES = ((86_400, "d"), (3600, "h"), (60, "min"))


def state_label(info: Json) -> Line:
    """Every attempt holds its work, even the best, whose work its session has landed."""
    if info["attemptOf"] and info["status"] == "idle":
        return "finished" if info["state"] == "held" else info["state"], "dim"
    return info["state"], _STATE_STYLES.get(info["state"], "dim")


def file_label(state: str, branch: str | None) -> Line:
    """Where a file's changes are."""
    return (f"on {branch}", "green") if state == "branch" else (state, _STATE_STYLES.get(state))


def verdict_of(info: Json) -> str | None:
    """Work that conflicts cannot be tested, which goes without saying."""
    return None if (info["state"], info["verdict"]) == ("conflict", "untested") else info["verdict"]


def verdict_colour(verdict: str) -> str | None:
    return _VERDICT_COLOURS.get(verdict, "yellow")


def particulars(info: Json) -> list[str]:
    """What its state leaves unsaid: what it waits for, why it stopped, and where its work is."""
    said = []
    if pause := info["pause"]:
        said.append(pause_words(pause))
    elif info["met"]:
        said.append(f"with {' and '.join(dict.fromkeys(map(_whose, info['met'])))}")
    elif info["status"] in ("waiting", "queued"):
        said.append("for your answer" if info["status"] == "waiting" else "for a sandbox")
    elif info["state"] in ("failed", "stopped") and info["reason"] in _REASONS:
        said.append(_REASONS[info["reason"]])
    if info["held"] and not info["attemptOf"]:
        said.append(count(info["held"], "file") + ("" if info["state"] == "held" else " held"))
    if info["branch"]:
        said.append(f"{'on' if info['state'] == 'committed' else 'branch'} {info['branch']}")
    return said


def pause_words(pause: Json) -> str:
    cause = "usage limit" if pause["kind"] in ("rate-limit", "quota") else "provider is down"
    return f"{cause}, next try at {_clock(pause['until'])}"


def _whose(met: Json) -> str:
    return "your edits" if met["by"] == "edit" else f"{met['by']} {met['id']:.12}"


def next_step(info: Json) -> str:
    """The command with which to turn to a session that needs the user."""
    if info["state"] == "waiting":
        return "dshd approvals"
    if info["state"] == "conflict":
        return f'dshd run -s {info["id"]} "{RESOLVE}"'
    return f"dshd diff --held {info['id']}" if info["state"] == "held" else f"dshd log {info['id']}"


def title_of(info: Json) -> str:
    if info["attemptOf"]:
        return f"Attempt {info['attempt']}"
    task = " ".join(info["title"].split()) or "No task yet"
    return f"Attempt {info['attempt']}: {task}" if info["attempt"] else task


def price(cost: float | None) -> str:
    return "" if not cost else "<$0.01" if cost < 0.005 else f"${cost:,.2f}"


def age(milliseconds: int) -> str:
    seconds = time.time() - milliseconds / 1000
    ages = (f"{seconds // length:.0f} {unit} ago" for length, unit in _AGES if seconds >= length)
    return next(ages, "just now")


def project_names(projects: Iterable[str]) -> dict[str, str]:
    """For each path, the shortest end of it that no other has, such as `shop/app`."""
    endings = {
        path: ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]
        for path in projects
        if (parts := path.split("/"))
    }
    uses = Counter(ending for each in endings.values() for ending in each)
    return {path: next((e for e in each if uses[e] == 1), path) for path, each in endings.items()}


def _clock(milliseconds: int) -> str:
    """The time, and the date too unless it is today's."""
    return local_time(milliseconds).removeprefix(time.strftime("%Y-%m-%d "))
