"""What a person does with a session's work: see it, and between turns land, drop or commit it."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dshd.agent.outcome.land import VerdictState, land, mark_committed, mark_stale_unless, met_in
from dshd.agent.outcome.write_rules import Objection, pass_write_rules
from dshd.agent.session import Session
from dshd.agent.tested_lines import with_tested_lines
from dshd.log.progress import Progress
from dshd.log.session import SessionLog
from dshd.policy import Decision
from dshd.wire.api import (
    Applied,
    Apply,
    CommitMade,
    CommitPlan,
    CommitRefused,
    Kept,
    PlanCommit,
    Review,
)
from dshd.wire.errors import UsageError
from dshd.wire.events.verify import Judged
from dshd.wire.events.workspace import Changed, Committed, Held, listing, whose
from dshd.wire.options import Settings
from dshd.workspace import Changes, Diff, Landing, Pending, destination
from dshd.workspace.commit import Committer
from dshd.workspace.errors import in_thread
from dshd.workspace.hunks import path_of

_LEFT_OUT = "You have files there that were left out of the copy, and nothing lands over those."


async def diff(session: Session, turn: int | None, *, held: bool) -> Diff:
    await session.sandbox.glance()
    changes = session.changes(await session.scope())
    if turn is not None:
        return await changes.diff_turn(turn)
    return await (changes.diff(await changes.pending()) if held else changes.diff_session())


async def review(session: Session, path: str | None) -> Review:
    await session.sandbox.glance()
    changes = session.changes(await session.scope())
    files = await changes.review(path)
    paths = [file.path for file in files if file.state != "undone"]
    found = Review(
        files=files,
        running=session.busy,
        branch=_chosen_branch(session) or changes.state.branch,
        message=await changes.message(paths) if paths and not session.busy else "",
        follows_branch=changes.state.follows_branch,
    )
    judged = session.log.view(VerdictState).tested
    return await in_thread(with_tested_lines, found, judged, session.project.store)


async def apply(session: Session, request: Apply, cwd: Path) -> Applied:
    named = _in_project(session.root, cwd, request.paths)
    places = {*named.values(), *map(path_of, request.hunks)}

    async def approve(
        objection: Objection, _: Pending, decisions: Mapping[str, Decision]
    ) -> Collection[str]:
        """Naming a path, or a hunk of it, is a person's approval of it."""
        by_name = decisions.keys() & places
        return by_name if objection.cure == "naming" or not places else decisions

    async with session.at_rest():
        config, log = await session.read_config(request.settings), session.log
        to_files = session.changes(config.scope)
        changes = await destination(to_files, _chosen_branch(session), request.branch)
        if request.message is not None and not (changes.branch and request.message.strip()):
            cause = "The message is empty." if changes.branch else "A message is only for a branch."
            raise UsageError(cause, "Leave it out, or give both --branch NAME and -m TEXT.")
        pending = await changes.requested(named, request.hunks)
        dropped: tuple[Changed, ...] = ()
        if (drop := request.discard) and (drop.paths or drop.hunks):
            if pending.work != changes.state.work or not places:
                raise UsageError("This could land what it discards.", "Name held changes to take.")
            dropped = await changes.discard(
                _in_project(session.root, cwd, drop.paths).values(), drop.hunks
            )
            pending = replace(pending, work=changes.state.work)
        grants = session.services.approvals.grants.in_force(str(session.root), log.id)
        landable, holds = await pass_write_rules(
            changes, pending, config.rules.policy, grants, session.services.home, approve
        )
        kept = tuple(Kept(paths=hold.paths, why=hold.why) for hold in holds)
        if named and pending.barred:
            kept += (Kept(paths=tuple(pending.barred), why=_LEFT_OUT),)
        if not changes.has_news(landable):
            return Applied(kept=kept, branch=changes.branch, discarded=dropped)
        landing = await land(changes, replace(landable, message=request.message))
        # A conflict on a branch that only gets a copy is no obstacle to the work itself.
        if request.branch in (None, _chosen_branch(session)) and pending.work == changes.state.work:
            _log_conflict(log, landing, landable)
        tests = None if landing.conflicts else log.view(VerdictState).latest
        applied = _applied(replace(landing, branch=changes.branch), kept, tests)
        return applied.model_copy(update={"discarded": dropped})


async def undo(
    session: Session, paths: Sequence[str], cwd: Path, hunks: Sequence[str] = ()
) -> Applied:
    places = _in_project(session.root, cwd, paths).values()
    async with session.at_rest():
        changes = session.changes(await session.scope())
        if changes.state.follows_branch:
            changes = await destination(changes, _chosen_branch(session))
        landing, tests = await changes.undo(places, hunks), None
        # What stays has not been tested by itself.
        if landing.changes and (places or hunks) and await changes.has_any():
            mark_stale_unless(changes, None)
            tests = session.log.view(VerdictState).latest
        return _applied(landing, (), tests)


async def discard(
    session: Session, paths: Sequence[str], cwd: Path, hunks: Sequence[str] = ()
) -> Applied:
    places = _in_project(session.root, cwd, paths).values()
    async with session.at_rest():
        changes = session.changes(await session.scope())
        undone = _undone_paths(changes)
        dropped, tests = await changes.discard(places, hunks), None
        forgotten = sorted(undone - _undone_paths(changes))
        if (places or hunks) and (tested := session.log.view(VerdictState).tested):
            judged = await in_thread(session.project.store.compare, tested.baseline, tested.tree)
            if any(change.path in judged for change in dropped) and await changes.has_any():
                mark_stale_unless(changes, None, "The session's files")
                tests = session.log.view(VerdictState).latest
        note = f"Forgot the undone changes, which can no longer be restored: {listing(forgotten)}."
        return Applied(changes=dropped, tests=tests, notes=(note,) if forgotten else ())


def _undone_paths(changes: Changes) -> Counter[str]:
    return Counter(path for undo in changes.state.undos for path in undo.paths)


async def plan_commit(session: Session, request: PlanCommit, cwd: Path) -> CommitPlan:
    places = _in_project(session.root, cwd, request.paths).values()
    async with session.at_rest():
        return await (await _committer(session)).plan(places, whole=request.whole)


async def follow_refusal(session: Session, refused: CommitRefused) -> list[Changed]:
    async with session.at_rest():
        return list(await (await _committer(session)).follow_refusal(refused.snapshot))


async def follow_commit(session: Session, made: CommitMade) -> Committed:
    """This must not wait for a turn that has begun meanwhile, since the user's index is behind."""
    changes = session.changes(await session.scope())
    committer = Committer(changes)
    committed = await committer.follow(made.parent, made.commit)
    if (tested := session.log.view(VerdictState).tested) and not session.busy:
        files = await committer.files_of(made.commit, tested.tree)
        others = await committer.left_uncommitted(files, tested.baseline, tested.tree)
        if session.log.view(VerdictState).tested is tested:  # or a turn has begun
            mark_committed(changes, files, others)
    await session.log.sync()
    return committed


async def check_branch(session: Session, settings: Settings | None) -> None:
    """Refuse input now, if its turn could not deliver to its branch."""
    if chosen := session.options_for(settings).branch:
        await destination(session.changes(await session.scope()), chosen)


async def _committer(session: Session) -> Committer:
    return Committer(session.changes(await session.scope()))


def _chosen_branch(session: Session) -> str | None:
    return session.log.view(Progress).options.branch


def _log_conflict(log: SessionLog, landing: Landing, held: Pending) -> None:
    if paths := tuple(path for path in landing.conflicts if path in held.deltas):
        met = met_in(landing.conflicts, landing.met)
        log.append(Held(paths=paths, cause="conflict", why="Applying met a conflict.", met=met))


def _applied(landing: Landing, kept: tuple[Kept, ...], tests: Judged | None) -> Applied:
    met = met_in(landing.conflicts, landing.met)
    return Applied(
        changes=landing.changes,
        conflicts=landing.conflicts,
        met=met,
        conflict=whose(met) if met else None,
        kept=kept,
        absent=landing.absent,
        branch=landing.branch,
        commit=landing.commit,
        notes=landing.notes,
        tests=tests,
    )


def _in_project(root: Path, cwd: Path, words: Sequence[str]) -> dict[str, str]:
    """The path from the project's root that each word names. The root itself is ""."""
    start = cwd.resolve() if cwd.resolve().is_relative_to(root) else root
    places = {}
    for word in words:
        full = Path(os.path.normpath(start / word))
        if not word or not full.is_relative_to(root):  # an unset variable must not mean everything
            raise UsageError(f"{word!r} is not in {root}.", "Name paths in the session's project.")
        places[word] = "" if full == root else str(full.relative_to(root))
    return places
