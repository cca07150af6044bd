"""Which of the agent's changes may land, and which of those need a second look."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from itertools import dropwhile

from dshd.workspace.exposure import exposing
from dshd.workspace.host import Host
from dshd.workspace.omissions import SET_ASIDE, looks_secret, summarise
from dshd.workspace.portable.listing import is_litter
from dshd.workspace.trees import SYMLINK, Deltas, Trees, parents
from dshd.workspace.values import Change, Pending, Scope

_REPOSITORY_PARTS = {"head", "config", "objects", "refs", "commondir", "hooks"}


def landable(host: Host, scope: Scope, deltas: Deltas) -> tuple[Deltas, dict[str, str]]:
    """The changes that may land, and why each of the others may not."""
    barred = {path: "denied" for path in deltas if scope.hidden(path)}
    added = [path for path, delta in deltas.items() if delta.old is None and path not in barred]
    barred |= {path: "set-aside" for path in added if path.startswith(f"{SET_ASIDE}/")}
    if scope.include:
        from pathspec import GitIgnoreSpec  # slow to import

        included = set(GitIgnoreSpec.from_lines(scope.include).match_files(added))
        added = [path for path in added if path not in included]
    reasons = dict.fromkeys(host.ignored(added), "ignored")
    reasons |= {path: why for path in added if (why := _left_out(host, scope, path))}
    barred = reasons | barred
    return {path: delta for path, delta in deltas.items() if path not in barred}, barred


def review(trees: Trees, host: Host, scope: Scope, deltas: Deltas) -> Pending:
    deltas, barred = landable(host, scope, deltas)
    escaping = set(_escaping_links(trees, host, deltas))
    bare = set(_in_bare_repositories(host, deltas))
    exposes = exposing(trees, host, deltas)
    changes = (
        Change(path, delta.status, path in escaping, path in bare, path in exposes)
        for path, delta in deltas.items()
    )
    return Pending(tuple(changes), summarise(barred))


def _left_out(host: Host, scope: Scope, path: str) -> str | None:
    """Why a path that is new to the sandbox is not the agent's to make."""
    if is_litter(path):
        return "litter"
    if not (status := host.disk.status(path)) or stat.S_ISDIR(status.st_mode):
        return None
    if looks_secret(path):
        return "secret"
    return "too-large" if status.st_size > scope.limits.max_file_size else None


def _escaping_links(trees: Trees, host: Host, deltas: Deltas) -> Iterator[str]:
    links = {path: new.blob for path, (_, new) in deltas.items() if new and new.mode == SYMLINK}
    if links:
        with trees.reader() as read:
            targets = {path: os.fsdecode(read(blob)) for path, blob in links.items()}
        yield from (path for path, target in targets.items() if _escapes(host, path, target))


def _escapes(host: Host, path: str, target: str) -> bool:
    steps = [step for step in target.split("/") if step not in ("", ".")]
    down = list(dropwhile(lambda step: step == "..", steps))
    if target.startswith("/") or "\0" in target or len(steps) - len(down) > path.count("/"):
        return True
    if ".." in down:  # where that leads depends on other links, which may change later
        return True
    # It may also lead through a link that the host has already.
    reached = os.path.realpath(host.root / os.path.normpath(f"{path}/../{target}"))
    inside = os.path.relpath(reached, host.root).casefold().split("/")
    return inside[0] == ".." or ".git" in inside


def _in_bare_repositories(host: Host, deltas: Deltas) -> Iterator[str]:
    """Git takes its config, which can name programs, from any folder with a repository's parts."""
    written = [path for path, delta in deltas.items() if delta.new]
    arriving: defaultdict[str, set[str]] = defaultdict(set)
    for path in written:
        for part in (path, *parents(path)):
            folder, _, name = part.casefold().rpartition("/")
            arriving[folder].add(name)

    def has(folder: str, name: str) -> bool:
        coming = name.casefold() in arriving[folder.casefold()]
        return coming or os.path.lexists(host.root / folder / name)

    shaped = {
        folder
        for folder in {"", *(above for path in written for above in parents(path))}
        if has(folder, "HEAD")
        and (has(folder, "commondir") or (has(folder, "objects") and has(folder, "refs")))
    }
    for path in written:
        at_root = "" in shaped and path.casefold().partition("/")[0] in _REPOSITORY_PARTS
        if at_root or not shaped.isdisjoint(parents(path)):
            yield path
