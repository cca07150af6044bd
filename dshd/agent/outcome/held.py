"""What a person does with a session's work between turns: see it, land it, take it back."""

import os
from collections.abc import Sequence
from pathlib import Path

import anyio

from dshd.agent.outcome.screening import Screened, screen
from dshd.agent.outcome.standing import Standing, hold_to
from dshd.agent.session import Session
from dshd.agent.terms import Terms
from dshd.config.project import ProjectConfig
from dshd.log.summary import Summary
from dshd.wire.api import Applied, Apply, Kept
from dshd.wire.errors import DshdError, NotFound, UsageError
from dshd.wire.events.workspace import Changed
from dshd.wire.options import Settings
from dshd.workspace import Diff


async def diff(session: Session, turn: int | None, *, held: bool) -> Diff:
    workspace = session.workspace
    if turn is not None:
        return await workspace.diff_turn(turn)
    if held:
        return await workspace.diff((await workspace.pending()).paths)
    return await workspace.diff_session()


async def apply(session: Session, request: Apply, cwd: Path) -> Applied:
    named = [_in_project(session.root, cwd, path) for path in request.paths]
    async with session.at_rest():
        terms = await _terms(session, request.settings)
        workspace = session.workspace
        changes = (await workspace.pending(named)).changes
        if named and not changes:
            raise NotFound("No held change is under those paths.", "See `dshd diff --held --stat`.")
        grants = session.services.approvals.grants.in_force(str(session.root), session.log.id)
        screened = await anyio.to_thread.run_sync(
            screen, changes, terms.rules.policy, grants, session.root, session.services.home
        )
        paths, kept = _chosen(screened, named)
        if not paths:
            return Applied(kept=kept)
        if request.branch is not None:
            commit = await workspace.branch(request.branch, paths, session.log.view(Summary).title)
            committed = (Changed(path=c.path, status=c.status) for c in changes if c.path in paths)
            return Applied(changes=tuple(committed), kept=kept, commit=commit)
        landing = await workspace.apply(paths, tested=bool(session.log.view(Standing).tested))
        if landing.conflicts:
            return Applied(conflicts=landing.conflicts, kept=kept)
        why = "Your files now differ from those that were tested."
        judged = hold_to(session.log, session.log.view(Standing).landed, why)
        return Applied(changes=landing.changes, kept=kept, tests=judged)


async def undo(session: Session) -> Applied:
    async with session.at_rest():
        try:
            await _terms(session, None)
        except DshdError:  # an untrusted config may be the very thing to take back
            await _terms(session, None, ProjectConfig())
        landing = await session.workspace.undo()
        return Applied(changes=landing.changes, conflicts=landing.conflicts)


async def _terms(
    session: Session, settings: Settings | None, project: ProjectConfig | None = None
) -> Terms:
    options = session.options_for(settings)
    terms = await Terms.read(session.services.home, session.root, options, {}, project)
    session.workspace.scope = terms.scope
    return terms


def _chosen(screened: Screened, named: Sequence[str]) -> tuple[set[str], tuple[Kept, ...]]:
    """Naming a path is a person's approval of it. Nothing overrides a denial."""
    paths = set(screened.allowed)
    kept = [Kept(paths=tuple(denied), why=f"{why}.") for why, denied in screened.denied.items()]
    for why, decisions in screened.to_ask.items():
        if named:
            paths.update(decisions)
        else:
            kept.append(Kept(paths=tuple(decisions), why=f"{why}: name them to land them."))
    for why, guarded in screened.only_by_name.items():
        paths.update(set(guarded).intersection(named))
        if rest := tuple(path for path in guarded if path not in paths):
            kept.append(Kept(paths=rest, why=f"{why}: name each file to land it."))
    return paths, tuple(kept)


def _in_project(root: Path, cwd: Path, path: str) -> str:
    start = cwd.resolve() if cwd.resolve().is_relative_to(root) else root
    full = Path(os.path.normpath(start / path))
    if not full.is_relative_to(root):
        raise UsageError(f"{path} is outside {root}.", "Name paths in the session's project.")
    return "" if full == root else str(full.relative_to(root))
