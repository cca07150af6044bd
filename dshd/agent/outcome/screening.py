"""Sorts a session's changes by what the write rules say of them, whatever program made them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dshd.config.paths import Home
from dshd.policy import Decision, Grant, Policy
from dshd.wire.events.policy import Ruling
from dshd.workspace import Change

_ESCAPES = "A symlink leaves the project"
_EXPOSES = "Files that you ignore would come into the sandbox"


@dataclass
class Screened:
    """Each change's path is in exactly one place. The dictionaries' keys are the reasons."""

    allowed: list[str] = field(default_factory=list)
    to_ask: dict[str, dict[str, Decision]] = field(default_factory=lambda: defaultdict(dict))
    denied: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    only_by_name: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def screen(
    changes: Iterable[Change], policy: Policy, grants: Sequence[Grant], root: Path, home: Home
) -> Screened:
    controls = _inside(root, (*policy.files, *home))
    screened = Screened()
    for change in changes:
        path = change.path
        decision = policy.decide_landing(path, grants)
        if decision.verdict == "deny":
            screened.denied[_reason(decision)].append(path)
        elif change.bare_repository:
            screened.only_by_name["Git would take their folder for a repository"].append(path)
        elif any(_overlap(_folded(path), control) for control in controls):
            screened.only_by_name["They would change dshd's own rules"].append(path)
        elif change.escapes or change.exposes:
            why = _ESCAPES if change.escapes else _EXPOSES
            ruling = Ruling(kind="write", target=path, verdict="ask", why=why)
            screened.to_ask[why][path] = Decision("ask", (ruling,))
        elif decision.verdict == "ask":
            screened.to_ask[_reason(decision)][path] = decision
        else:
            screened.allowed.append(path)
    return screened


def _reason(decision: Decision) -> str:
    ruling = decision.rulings[0]
    source = f"The rule `{ruling.rule}`" if ruling.rule else "The default for writes"
    why = f" ({ruling.why.rstrip('.')})" if ruling.why else ""
    return f"{source} says {ruling.verdict}{why}"


def _inside(root: Path, paths: Iterable[Path]) -> set[str]:
    """Those of `paths` that lie in the project, by their own name or through a link."""
    names = {name for path in paths for name in (path, path.resolve())}
    return {_folded(str(name.relative_to(root))) for name in names if name.is_relative_to(root)}


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold() + "/"


def _overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
