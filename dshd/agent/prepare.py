"""A turn's way in: the policy, the sandbox's files, and what the model is told of its situation."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import anyio

from dshd.agent.context.prompt import brief
from dshd.agent.turn import Turn
from dshd.environment import Environment, Plan
from dshd.log.session import SessionLog
from dshd.log.summary import Summary
from dshd.log.transcript import Transcript
from dshd.policy import Policy
from dshd.sandbox import ensure_image
from dshd.wire.errors import DshdError
from dshd.wire.events.policy import PolicyError, PolicyLoaded
from dshd.wire.events.session import InboxQueued
from dshd.wire.notices import Notice
from dshd.workspace import describe_arrival


def tell_model(log: SessionLog, text: str) -> None:
    """Queue a notice for the next step, in whichever turn that is."""
    log.append(InboxQueued(lane="inject", text=text, origin="dshd"))


async def prepare(turn: Turn, *, for_model: bool) -> None:
    turn.environment = await _environment(turn)
    turn.workspace.scope = turn.terms.scope
    if news := describe_arrival(await turn.workspace.bring_in(turn.number, turn.environment)):
        tell_model(turn.log, news)
    await turn.environment.prepare()
    if not turn.log.view(Summary).start.tests_only:
        await turn.workspace.warm_up()
    if for_model:
        await brief(turn)
        last_told = turn.log.view(Transcript).last_told
        if last_told is None or date.fromtimestamp(last_told / 1000) != date.today():
            turn.notes.append(f"Today's date is {date.today()}.")


async def _environment(turn: Turn) -> Environment:
    terms, services = turn.terms, turn.services

    def progress(line: str) -> None:
        turn.feed.publish(Notice(kind="progress", text=line))

    engine = services.engine(terms.env)
    plan = Plan(
        config=terms.project,
        base=await ensure_image(engine, terms.image, terms.env, progress, terms.project.packages),
        limits=terms.config.sandbox,
        hiding=terms.rules.policy.hiding_key,
        setup_env={name: terms.env[name] for name in terms.config.setup_env if name in terms.env},
        engine=engine,
        project=services.projects[turn.root],
        workspace=turn.workspace,
        log=turn.log,
        logs=services.store,
        tasks=services.tasks,
        connect=turn.door.connect,
        progress=progress,
    )
    return Environment(plan, services.spares, terms.config.spare_sandboxes)


@contextmanager
def following_policy(turn: Turn) -> Iterator[None]:
    """Log the policy in force, and each edit to it while the turn runs."""
    rules = turn.terms.rules
    watching = anyio.CancelScope()

    def record(change: Policy | DshdError) -> None:
        if isinstance(change, DshdError):
            turn.log.append(PolicyError(message=str(change)))
        else:
            turn.log.append(PolicyLoaded(policy=change.hash, warnings=change.warnings))
            turn.workspace.scope = turn.terms.scope
            turn.door.follow_policy()

    async def watch() -> None:
        with watching:
            await rules.watch()

    record(rules.policy)
    rules.on_change = record
    turn.services.tasks.start_soon(watch)
    try:
        yield
    finally:
        watching.cancel()
