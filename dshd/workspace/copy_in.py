"""Bringing the host's files in at the start of a turn."""

import json
from collections.abc import Collection
from itertools import islice
from weakref import WeakKeyDictionary

from dshd.wire.errors import Conflict
from dshd.wire.events.workspace import LISTED, BroughtIn, Clash
from dshd.workspace.history import History
from dshd.workspace.host import Meanwhile, Scan
from dshd.workspace.landing import listed
from dshd.workspace.merge import Collision, merge_trees
from dshd.workspace.omissions import SET_ASIDE, summarise
from dshd.workspace.portable.git import write_whole
from dshd.workspace.projects import Project
from dshd.workspace.repository import Repository
from dshd.workspace.state import State
from dshd.workspace.trees import FILE, Deltas, Entry, Trees
from dshd.workspace.values import Scope, Tip

_KEPT_OUT = (
    b"The user now keeps this file out of the sandbox, so your change to it cannot land. Tell them "
    b"so, and that the diff of the turn that made the change still has it.\n"
)
# The secret files that each session has named. After a restart they are named once more.
_named_secrets: WeakKeyDictionary[State, set[str]] = WeakKeyDictionary()


def arrive(
    project: Project, scope: Scope, state: State, turn: int, tip: Tip | None, meanwhile: Meanwhile
) -> BroughtIn:
    """Snapshot the user's files, or those of a `tip`, and merge them with the held work."""
    store, host = project.store, project.host
    if tip:
        scan = Scan(_files_at(project, scope, tip, state.base), {}, {}, set())
    else:
        scan = host.scan(scope, state.base if state.started else None, meanwhile)
    secrets = {path for path, why in scan.omitted.items() if why == "secret"}
    notable = scan.notable | (secrets - _named_secrets.get(state, set()))
    _named_secrets[state] = set() if state.forked else secrets
    if not state.started:
        return BroughtIn(
            turn=turn, base=scan.tree, work=scan.tree, left_out=summarise(scan.omitted)
        )
    gone = [path for path, delta in store.compare(state.base, scan.tree).items() if not delta.new]
    private = _from_user(store, state, host.withheld(scope, [*gone, *scan.kept]))
    if state.forked:  # its first turn has the files as they were
        base, work = (_without(store, scope, private, tree) for tree in (state.base, state.work))
        return BroughtIn(turn=turn, base=base, work=work)
    base = store.edit(scan.tree, dict.fromkeys(private & scan.kept.keys()))
    dropped_out = private if tip else set(filter(host.disk.entry, {*gone, *private}))
    work, collisions = merge_trees(store, state.base, base, state.work)
    for path in collisions:
        if scope.hidden(path) or path in private:  # the agent's version has the user's content
            collisions[path] = Collision(Entry(FILE, store.write(_KEPT_OUT)))
    work, clashes = _show_collisions(store, work, collisions, turn)
    deltas = store.compare(state.base, base)
    omitted = scan.omitted | {path: why for path, why in scan.kept.items() if path in private}
    changed = {path: delta for path, delta in deltas.items() if path not in dropped_out}
    return BroughtIn(
        turn=turn,
        base=base,
        work=work,
        changed=listed(dict(islice(changed.items(), LISTED))),
        changed_count=len(changed),
        clashes=clashes,
        left_out=summarise(omitted if dropped_out else {p: omitted[p] for p in notable}),
    )


def newly_hidden(
    project: Project, scope: Scope, state: State, arrival: BroughtIn, history: History, session: str
) -> bool:
    """Whether the session's sandbox was given some version of a path that is now withheld.

    Call it at every arrival: it keeps a note of the paths, since files and commits move on.
    """
    store = project.store
    notes = store.folder / "given" / f"{session}.json"
    try:
        given, known = map(set, json.loads(notes.read_bytes()) if state.started else ((), ()))
    except (FileNotFoundError, ValueError):
        given, known = history.paths, set()
    deltas: Deltas = {}
    if state.started:
        given |= {path for path, d in store.compare(state.origin, arrival.base).items() if d.old}
        deltas = store.compare(state.base, arrival.base)
    withheld = set(project.host.withheld(scope, given | history.paths))
    withheld |= {version.path for version in history.versions_of(withheld)}
    paths = given | history.paths | {path for path, delta in deltas.items() if delta.new}
    notes.parent.mkdir(exist_ok=True)
    write_whole(str(notes), json.dumps([list(paths), list(withheld)]))
    return bool((withheld & given) - known) or any(map(scope.hidden, deltas))


def _files_at(project: Project, scope: Scope, tip: Tip, like: str) -> str:
    with Repository.open(project, trial=True) as repository:
        if not (tree := repository.resolve(f"{tip.commit}^{{tree}}")):
            raise Conflict(
                f"The commit {tip.commit:.12}, which had this session's work, is gone.",
                "Start a new session. `dshd diff` still shows what this one did.",
            )
        return repository.snapshot(tree, like, scope)


def _from_user(store: Trees, state: State, paths: Collection[str]) -> set[str]:
    """The paths to which the user has given content. The agent made the others."""
    if not paths:
        return set()
    pairs = [(state.base, state.origin), *state.host_edits]
    since, *edits = (store.compare(*pair) for pair in pairs)
    made = {path for path, delta in since.items() if not delta.new}
    return {path for path in paths if path not in made or any(path in each for each in edits)}


def _show_collisions(
    store: Trees, work: str, collisions: dict[str, Collision], turn: int
) -> tuple[str, tuple[Clash, ...]]:
    """Put both sides of each collision where the agent can see them."""
    edits: dict[str, Entry] = {}
    clashes = []
    for path, (theirs, marked) in collisions.items():
        aside = None
        if marked:
            edits[path] = marked
        elif theirs:
            aside = f"{SET_ASIDE}/{turn}/{path}"
            edits[aside] = theirs
        clashes.append(Clash(path=path, marked=marked is not None, set_aside=aside))
    return store.edit(work, edits), tuple(clashes)


def _without(store: Trees, scope: Scope, private: set[str], tree: str) -> str:
    return store.edit(tree, dict.fromkeys({*private, *filter(scope.hidden, store.entries(tree))}))
