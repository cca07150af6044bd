from dataclasses import replace

import anyio

from dshd.agent.commands import apply
from dshd.llm.scripted import Reply
from dshd.maintenance import containers
from dshd.sandbox import Backends
from dshd.wire.api import Apply
from dshd.wire.events.workspace import Opened
from dshd.workspace.state import State
from tests.support.harness import bash


async def test_stopped_containers_go_unless_they_are_recent_or_have_unsaved_work(
    harness, monkeypatch
):
    sessions, made = harness.sessions, []
    backend = sessions.services.backends.named_by(harness.env)
    harness.model.script = [Reply(calls=[bash("echo x >>held")]), Reply("Done.")] * 4
    for number in range(3):
        harness.session = sessions.create(harness.session.start)
        await harness.run(apply="never")
        await harness.session.rest()
        if number == 0:
            harness.session.log.append(Opened())
        made.append((harness.session.log.id, harness.session.log.view(State).container.container))
    (_, unsaved), (old_session, _), (_, newest) = made
    sessions.alive.clear()

    async def left():
        await containers.sweep(sessions, backend)
        return {container.id for container in await backend.containers()}

    assert len(await left()) == 3
    monkeypatch.setattr(containers, "MOST_STOPPED", 1)
    assert await left() == {unsaved, newest}
    monkeypatch.setattr(containers, "STOPPED_DAYS", 0)
    assert await left() == {unsaved}

    harness.session = await sessions.open(old_session)
    await harness.run(apply="auto")
    assert (harness.project / "held").read_text() == "x\nx\n"


async def test_an_ignored_file_can_still_be_applied_after_the_sweep(harness, monkeypatch):
    sessions, project = harness.sessions, harness.project
    (project / ".gitignore").write_text("*.csv\n")
    harness.model.script = [Reply(calls=[bash("echo 42 >result.csv")]), Reply("Done.")]
    await harness.run()
    await harness.session.rest()
    backend = sessions.services.backends.named_by(harness.env)
    sessions.alive.clear()
    monkeypatch.setattr(containers, "STOPPED_DAYS", 0)

    await containers.sweep(sessions, backend)
    assert not await backend.containers()
    assert not (project / "result.csv").exists()

    harness.session = await sessions.open(harness.session.log.id)
    await apply(harness.session, Apply(paths=("result.csv",)), project)
    assert (project / "result.csv").read_text() == "42\n"


async def test_an_exit_takes_the_containers_that_would_not_last(harness, monkeypatch):
    sessions = harness.sessions
    harness.model.script = [Reply(calls=[bash("true")]), Reply("Done.")]
    await harness.run()
    await sessions.drain()
    made = [harness.session.log.view(State).container.container]
    backend = sessions.services.backends.named_by(harness.env)
    for durable in (True, False):
        monkeypatch.setattr(backend, "durable", durable)
        with anyio.move_on_after(0):
            await containers.keep_swept(sessions)
        assert bool(await backend.containers(made)) == durable


async def test_a_new_daemon_sweeps_the_engines_that_its_logs_name(harness, monkeypatch):
    sessions = harness.sessions
    harness.model.script = [Reply(calls=[bash("true")]), Reply("Done.")]
    await harness.run()
    await harness.session.rest()
    made = [harness.session.log.view(State).container.container]
    backend = sessions.services.backends.named_by(harness.env)
    sessions.alive.clear()
    # As after a restart, before any client has come.
    sessions.services = replace(sessions.services, backends=Backends(sessions.services.home))
    monkeypatch.setattr(containers, "STOPPED_DAYS", 0)
    monkeypatch.setattr(containers, "_FIRST_SWEEP_SECONDS", 0)

    assert await backend.containers(made)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(containers.keep_swept, sessions)
        while await backend.containers(made):
            await anyio.sleep(0.05)
        tasks.cancel_scope.cancel()
