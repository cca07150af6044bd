"""Event streams over the real server: resuming, reading from the end, and bad listeners."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import anyio
import httpx
import pytest
import uvicorn

from dshd.config.socket import socket_path
from dshd.daemon.app import create_app
from dshd.llm.scripted import Reply
from dshd.wire.events import Event
from tests.support.cli import wait_for
from tests.support.harness import bash


def seqs(items):
    return [item.seq for item in items if isinstance(item, Event)]


def look_around(steps):
    return [Reply(["a", "b"], [("glob", {"pattern": f"{n}*"})]) for n in range(steps)]


def test_a_stream_broken_again_and_again_during_a_turn_has_no_gap_or_repeat(dshd, model):
    model.script = look_around(20)
    client = dshd.client
    session = client.send("go").session
    seen = []
    while some := list(islice(client.events(session, len(seen), "idle"), 7)):
        seen += seqs(some)
    assert seen == seqs(client.events(session)) == list(range(len(seen)))
    assert client.report(session).steps == 21


def test_run_on_a_busy_session_reports_on_its_own_turn(dshd, model):
    model.script = [Reply("First.", stall=True), Reply("Second.")]
    session = dshd.client.send("first").session
    model.wait_for_stall()
    with ThreadPoolExecutor() as pool:
        second = pool.submit(dshd.client.run, "second", session)
        wait_for(lambda: "second" in [item["text"] for item in dshd.data("inbox/queued")])
        model.release()
        assert (second.result().turn, second.result().text) == (2, "Second.")


def test_last_event_id_resumes_after_that_event_whatever_start_says(dshd):
    session = dshd.client.run("go").session
    length = len(dshd.log(session))
    transport = httpx.HTTPTransport(uds=str(socket_path(dshd.client.home)))
    with httpx.Client(transport=transport, base_url="http://dshd") as http:
        for until in ("now", "idle"):
            for last in range(length + 1):
                path = f"/sessions/{session}/events?start=2&until={until}"
                lines = http.get(path, headers={"last-event-id": str(last)}).text.splitlines()
                ids = [int(line[4:]) for line in lines if line.startswith("id: ")]
                assert ids == list(range(last + 1, length))
                assert "event: end" in lines


def test_tails_join_up_to_the_whole_log_and_keep_only_the_chunks_still_arriving(dshd, model):
    model.script = [*look_around(7), Reply("Half a rep", stall=True)]
    client = dshd.client
    session = client.send("go").session
    next(
        item
        for item in client.events(session, until="idle")
        if isinstance(item, Event) and "Half a rep" in item.to_json()
    )
    parts = [client.tail(session, 3)]
    while before := parts[0][0].seq:
        parts.insert(0, client.tail(session, 3, before))
    assert [sum(event.type == "step/start" for event in part) for part in parts] == [2, 3, 3]
    assert all(a[-1].type == "step/end" and a[-1].seq + 1 == b[0].seq for a, b in pairwise(parts))
    whole = [e for e in client.events(session) if e.type != "assistant/chunk" or e.data.step == 8]
    assert [event for part in parts for event in part] == whole


@pytest.fixture
async def served(harness, tmp_path):
    """The harness's sessions behind the real server, where their tasks can be counted."""
    app = create_app(harness.sessions, anyio.Event())
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            await harness.until(lambda: server.started)
            yield listener.getsockname(), server.server_state
            server.should_exit = True


async def test_listeners_that_never_read_hold_up_no_turn_and_leave_nothing_behind(harness, served):
    address, server = served
    harness.model.script = [Reply(calls=[bash("true")])]
    await harness.run()  # so that the sandbox's own tasks and files are in the first count

    def in_use():
        return len(asyncio.all_tasks()), len(os.listdir("/dev/fd"))

    before = in_use()
    request = f"GET /sessions/{harness.session.log.id}/events?until=never HTTP/1.1"
    listeners = [socket.socket() for _ in range(8)]
    for listener in listeners:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        listener.connect(address)
        listener.sendall(f"{request}\r\nhost: dshd\r\n\r\n".encode())
    await harness.until(lambda: len(server.tasks) == 8)

    flood = [Reply(calls=[bash(f"echo {n}")], reasoning="x" * 400_000) for n in range(10)]
    harness.model.script = [*harness.model.script, Reply("Done."), *flood]
    harness.env["DSHD_CONTEXT_WINDOW"] = "10000000"
    assert (await harness.run()).reason == "completed"
    assert all(each.flow.write_paused for each in server.connections)
    assert all(each.transport.get_write_buffer_size() < 3 << 20 for each in server.connections)

    for listener in listeners:
        listener.close()
    await harness.until(lambda: not server.tasks and not server.connections)
    await harness.until(
        lambda: all(now <= then for now, then in zip(in_use(), before, strict=True))
    )
