import os
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import anyio
import certifi
import pytest
from anyio.streams.tls import TLSListener
from docker.context import ContextAPI

from dshd.config.paths import Home
from dshd.sandbox import (
    ContainerGone,
    Engine,
    EngineError,
    Limits,
    Sandbox,
    SandboxLost,
    calls,
    inventory,
)
from tests.support.engine import bash, sandboxes, sleepers


async def is_running(engine, container_id):
    return (await engine.call(lambda api: api.inspect_container(container_id)))["State"]["Running"]


async def test_a_closed_sandbox_restarts_with_its_files_and_limits(engine, start_sandbox):
    first = await start_sandbox(processes=99)
    await bash(first, "echo kept >file; sleep 900 &")
    await first.close()
    assert not first.alive
    assert not await is_running(engine, first.id)
    async with anyio.create_task_group() as tasks:
        second = await Sandbox.restart(engine, tasks, first.id)
        assert await second.read_file("/workspace/file") == b"kept\n"
        assert await sleepers(second) == []
        assert second.limits == first.limits
        await second.remove()
        with pytest.raises(ContainerGone):
            await Sandbox.restart(engine, tasks, first.id)


async def test_a_killed_container_fails_every_call(engine, start_sandbox):
    sandbox = await start_sandbox()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(engine.call, lambda api: api.kill(sandbox.id))
        with pytest.raises(SandboxLost, match="container stopped"):
            await sandbox.communicate(["sleep", "900"], bytes(5 << 20), stop=anyio.Event())
    assert not sandbox.alive
    with pytest.raises(SandboxLost):
        await sandbox.read_file("/etc/passwd")


async def test_a_frozen_worker_is_given_up_and_its_container_stopped(
    engine, start_sandbox, monkeypatch
):
    sandbox = await start_sandbox()
    await engine.call(lambda api: api.kill(sandbox.id, "SIGSTOP"))
    monkeypatch.setattr(calls, "PATIENCE", 0)
    with pytest.raises(SandboxLost, match="stopped answering"):
        await bash(sandbox, "sleep 900", timeout=0.1)
    await sandbox.close()
    assert not await is_running(engine, sandbox.id)


OWNER = """
import anyio, os, pathlib, sys
from dshd.config.paths import Home
from dshd.sandbox import *
async def main():
    engine = Engine(os.environ, Home(*[pathlib.Path(sys.argv[2])] * 2))
    async with anyio.create_task_group() as tasks:
        sandbox = await Sandbox.create(engine, tasks, sys.argv[1], Limits())
        await sandbox.start_job(["sleep", "900"])
        print(sandbox.id, flush=True)
anyio.run(main)
"""


async def test_a_container_stops_when_its_owner_is_killed(engine, base_image, tmp_path):
    argv = [sys.executable, "-c", OWNER, base_image, str(tmp_path)]
    async with await anyio.open_process(argv) as owner:
        container_id = (await owner.stdout.receive()).decode().strip()
        owner.kill()
    try:
        await engine.call(lambda api: api.wait(container_id, timeout=60))
        assert not await is_running(engine, container_id)
    finally:
        await engine.remove(container_id)


async def test_a_cancelled_start_leaves_no_container(base_image, tmp_path):
    engine = Engine(os.environ, Home(tmp_path, tmp_path))
    async with anyio.create_task_group() as tasks:
        for delay in (0.01, 0.1):
            with anyio.move_on_after(delay):
                await (await Sandbox.create(engine, tasks, base_image, Limits())).remove()
    mine = {"label": f"dshd.home={tmp_path}"}
    assert await engine.call(lambda api: api.containers(all=True, filters=mine)) == []


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"DOCKER_HOST": "unix://{}/none"}, "No Docker engine answers at unix:.*start Docker"),
        ({"DOCKER_HOST": "nonsense://"}, "No Docker engine answers"),
        ({"DOCKER_CONTEXT": "no-such-context"}, "context does not exist"),
    ],
)
async def test_a_missing_engine_is_explained(env, message, tmp_path):
    engine = Engine({k: v.format(tmp_path) for k, v in env.items()}, Home(tmp_path, tmp_path))
    with pytest.raises(EngineError, match=message):
        await engine.call(lambda api: api.ping())


@asynccontextmanager
async def relay_to_engine(tls):
    address = os.environ.get("DOCKER_HOST") or ContextAPI.get_current_context().Host

    async def copy(source, target, scope):
        with suppress(anyio.BrokenResourceError, OSError):
            async for data in source:
                await target.send(data)
        scope.cancel()

    async def serve(client):
        async with (
            client,
            await anyio.connect_unix(address.partition("://")[2]) as upstream,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(copy, client, upstream, tasks.cancel_scope)
            tasks.start_soon(copy, upstream, client, tasks.cancel_scope)

    async with (
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
        anyio.create_task_group() as tasks,
    ):
        server = TLSListener(listener, tls, standard_compatible=False) if tls else listener
        tasks.start_soon(server.serve, serve)
        yield f"tcp://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()


def certify(folder):
    """One self-signed certificate, for both ends."""
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
        " -addext subjectAltName=IP:127.0.0.1 && cp cert.pem ca.pem",
        shell=True,
        cwd=folder,
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context


@pytest.mark.parametrize("secure", [False, True], ids=["tcp", "tls"])
async def test_a_remote_engine_works_unchanged(base_image, tmp_path, secure, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())  # which knows no engine
    env = {"DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": str(tmp_path)} if secure else {}
    data = os.urandom(5_000_000)
    async with relay_to_engine(certify(tmp_path) if secure else None) as address:
        engine = Engine(env | {"DOCKER_HOST": address}, Home(tmp_path, tmp_path))
        async with sandboxes(engine, base_image) as start:
            assert (await (await start()).communicate(["cat"], data)).stdout == data
        engine.close()


async def test_a_home_at_the_same_path_on_another_machine_owns_nothing_here(
    engine, start_sandbox, monkeypatch
):
    sandbox = await start_sandbox()
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(nodename="elsewhere"))
    stranger = Engine(os.environ, Home(Path(engine.home), Path(engine.home)))
    assert sandbox.id in [found.id for found in await inventory.containers(engine)]
    assert await inventory.containers(stranger) == []
