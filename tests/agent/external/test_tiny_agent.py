"""Another agent through `[agents.NAME]`, with a tiny one in place of the real ones."""

import json
import os
import re
import signal
from pathlib import Path

import anyio
import pytest

from dshd.agent.external.agent import MOST_FAILURES
from dshd.agent.external.launch import STAND_IN_KEY
from dshd.agent.history.audit import replay
from dshd.llm.scripted import Reply
from dshd.policy import load_policy
from dshd.sandbox.docker.backend import DockerBackend
from dshd.testing import open_harness
from dshd.wire.events.agent import AgentStarted
from dshd.wire.events.loop import AssistantMessage, ModelNotice, RequestError, ToolCall, ToolResult
from dshd.wire.events.net import NetRefused
from dshd.wire.events.policy import ApprovalAsked
from dshd.wire.events.workspace import Snapshot
from dshd.wire.messages import Usage
from tests.support.harness import bash

KEY = "sk-canary-0123456789abcdefghij"
TINY = f"""
[agents.tiny]
command = "python3"
args = ["/home/agent/tiny.py", "${{DSHD_BASE_URL}}/v1"]
env.TINY_KEY = "${{DSHD_API_KEY}}"
files."tiny.py" = {json.dumps(Path(__file__).with_name("tiny_agent.py").read_text())}
"""
NO_RM = 'extends = "sandboxed"\n[deny]\nrun = [{ match = "rm", why = "Keep it." }]\n'
RELAY = "curl -sS http://127.0.0.1:31281"


def write(path, text):
    return "write", {"path": path, "text": text}


def calling(*calls, **more):
    return Reply(calls=calls, **more)


def last_said(request):
    return request["messages"][-1]["content"]


@pytest.fixture
async def harness(tmp_path, base_image):
    async with open_harness(tmp_path, config=f"spare_sandboxes = 0\n{TINY}") as harness:
        harness.env["DSHD_API_KEY"] = KEY
        yield harness


async def processes(harness):
    listing = await harness.session.sandbox.latest.run(["ps", "-eo", "args="])
    return listing.output


async def test_its_work_is_policed_counted_repaired_and_landed(harness, tmp_path):
    (harness.project / "AGENTS.md").write_text("Use tabs.")
    (harness.project / "n").write_text("0")
    (policy := tmp_path / "no-rm.toml").write_text(NO_RM)
    usage = Usage(input_tokens=100, output_tokens=10)
    harness.model.script = [
        calling(bash("rm n"), usage=usage),
        Reply(["Try", "ing."], [write("n", "2"), bash("cat n; exit 4")], usage=usage),
        Reply("Done, I think.", usage=usage),
        calling(write("n", "1"), ("unasked", {"command": "setsid sleep 99 &"}), usage=usage),
        Reply(["Now it ", "is one."], usage=usage),
    ]
    test = "! grep -q 2 n"
    report = await harness.run("Make it one.", agent="tiny", policy=str(policy), test=test)

    assert (report.reason, report.verdict, report.landed) == ("completed", "exit-ok", ("n",))
    assert (harness.project / "n").read_text() == "1"
    assert (report.text, report.usage) == (
        "Now it is one.",
        Usage(input_tokens=500, output_tokens=50),
    )
    first, refused, _, repair, _ = harness.model.requests
    assert all(part in last_said(first) for part in ("Use tabs.", test, "Make it one."))
    assert "Keep it." in last_said(refused)
    assert "cannot land yet" in last_said(repair)
    assert repair["messages"][0] == first["messages"][0], "it has its own conversation back"
    assert [started.resumed for started in harness.logged(AgentStarted)] == [False, True]
    assert {request["model"] for request in harness.model.requests} == {"scripted"}
    assert {each.headers["authorization"] for each in harness.model.exchanges} == {f"Bearer {KEY}"}

    calls, results = harness.logged(ToolCall), harness.logged(ToolResult)
    assert {each.reported_by for each in (*calls, *results)} == {"tiny"}
    assert [call.understood.name for call in calls] == ["bash", "edit", "bash", "edit", "bash"]
    assert [result.outcome for result in results] == ["denied", "ok", "ok", "ok", "ok"]
    assert results[1].display.diff.startswith("--- a/n\n+++ b/n\n@@ -1 +1 @@\n-0\n")
    assert (results[2].content, results[2].exit_code) == ("2\n[Exit code 4.]", 4)
    assert "sleep" not in await processes(harness)

    services = harness.sessions.services
    sessions = await services.store.read(lambda database: database.sessions(None, -1))
    read_only = load_policy(services.home, harness.project, "read-only")
    changed = await replay(services.store, sessions, read_only, {})
    assert [each.verdict for each in changed] == ["allow", "deny", "deny"]


async def test_its_diffs_warnings_and_subagents_are_shown_as_what_they_are(harness):
    (harness.project / "n").write_text("".join(f"line {n}\n" for n in range(1, 21)))
    warning = {"sessionUpdate": "notice", "severity": "warning", "title": "No\nmetadata."}
    words = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Aside."}}
    harness.model.script = [
        calling(
            ("edit", {"path": "n", "old": "e 15", "text": "e fifteen"}),
            ("edit", {"path": "n", "old": "line", "text": "row"}),
            *[("tell", {"update": warning})] * 2,
            ("tell", {"update": words, "sessionId": "a subagent's"}),
        )
    ]
    await harness.run(agent="tiny")

    one_place, many = (result.display.diff for result in harness.logged(ToolResult))
    assert "@@ -12,7 +12,7 @@\n line 12\n line 13\n line 14\n-line 15\n+line fifteen\n" in one_place
    assert many == "--- a/n\n+++ b/n\n@@ a part of the file @@\n-line\n+row\n"
    assert [each.message for each in harness.logged(ModelNotice)] == ["tiny says: No metadata."]
    assert "".join(each.text for each in harness.logged(AssistantMessage)) == "Done."


async def test_where_a_container_may_vanish_each_steps_work_is_saved(harness, monkeypatch):
    monkeypatch.setattr(DockerBackend, "durable", False)
    harness.model.script = [calling(bash("touch made")), Reply("Done.", stall=True)]
    await harness.send("Go.", agent="tiny")
    await anyio.to_thread.run_sync(harness.model.wait_for_stall)
    assert len(harness.logged(Snapshot)) == 1
    harness.model.release()
    await harness.idle()


async def test_a_person_approves_refuses_and_steers(harness):
    harness.model.script = [
        calling(("plan", {}), bash("touch yes"), bash("touch no")),
        calling(bash("touch later")),
        Reply("Done."),
    ]
    await harness.send("Go.", agent="tiny", policy="guarded", ask="wait")
    await harness.answer(approve=True)
    await harness.answer(approve=False, why="Not that one.")
    await harness.until(lambda: len(harness.logged(ApprovalAsked)) == 3)
    await harness.send("Then stop.", "steer")
    await harness.answer(approve=True)
    await harness.answer(approve=True)  # the landing
    report = await harness.idle()

    asked = [ask.subject for ask in harness.logged(ApprovalAsked)]
    assert asked[:3] == ["touch yes", "touch no", "touch later"]
    assert (report.turn, report.reason, report.landed) == (1, "completed", ("later", "yes"))
    assert [todo.text for todo in harness.logged(ToolResult)[0].display.todos] == ["Count."]
    _, refused, steered = harness.model.requests
    assert "Not that one." in last_said(refused)
    assert last_said(steered) == "Then stop."


async def test_neither_it_nor_its_commands_get_the_key_or_the_host(harness, tmp_path):
    (secret := tmp_path / "secret").write_text("on the host")
    search = '{"tools": [{"type": "web_search"}]}'
    harness.model.script = [
        calling(
            ("send", {"method": "fs/read_text_file", "params": {"path": str(secret)}}),
            (
                "send",
                {"method": "fs/write_text_file", "params": {"path": str(secret), "content": ""}},
            ),
            ("send", {"method": "terminal/create", "params": {"command": "true"}}),
            bash(f"{RELAY}/v1/files -d x"),
            bash(f"{RELAY}/v1/chat/completions -d '{search}'"),
            bash(f"{RELAY}/v1/chat/completions -d {{}} -H 'X-Target: elsewhere'"),
            bash(f"{RELAY}/v1/chat/completions -d {{}}"),
            bash("echo $TINY_KEY; cat /proc/[0-9]*/environ ~/* 2>&1 | grep -c 'sk-canar[y]'"),
        ),
        Reply(f"No such model for {KEY}.", status=404),
        Reply(f"Your key is {KEY}."),
        Reply("Done."),
    ]
    assert (await harness.run(agent="tiny")).reason == "completed"

    results = [m["content"] for m in harness.model.requests[-1]["messages"] if m["role"] == "tool"]
    assert [json.loads(each)["error"]["code"] for each in results[:3]] == [-32601] * 3
    assert secret.read_text() == "on the host"
    wrong_path, hosted_tool, error, echo, search = results[3:]
    assert "is not the model's path" in wrong_path
    assert "web_search" in hosted_tool
    assert len(harness.logged(NetRefused)) == 2
    assert "No such model for ***" in error
    assert "Your key is ***" in echo
    assert search == f"{STAND_IN_KEY}\n0\n"
    assert "x-target" not in harness.model.exchanges[1].headers
    assert not any(KEY in event.to_json() for event in harness.session.log.recent)


async def test_budgets_and_failures_end_the_turn_and_it_can_go_on(harness, monkeypatch):
    model, spent = harness.model, Usage(input_tokens=60, output_tokens=1)
    model.script = lambda *_: calling(bash("touch made"), usage=spent)
    report = await harness.run(agent="tiny", max_tokens=100)
    assert (report.reason, report.held, len(model.exchanges)) == ("budget", ("made",), 2)
    assert "100 tokens" in report.message

    model.script = lambda *_: Reply(f"{KEY} is overloaded.", status=529)
    report = await harness.run(max_tokens=100_000)
    assert report.reason == "error", "though the agent says that it has ended its turn"
    assert "(HTTP 529): ***" in report.message
    assert [error.status for error in harness.logged(RequestError)] == [529]

    model.script = lambda *_: calling(("unasked", {"command": "sleep 99 &"}), ("crash", {}))
    report = await harness.run()
    assert report.message == "tiny has ended. Exit code 3. It last printed:\nOut of luck."
    assert "sleep" not in await processes(harness)

    with monkeypatch.context() as patch:
        patch.setattr("dshd.agent.external.recorder.MOST_REPORTED", 10_000)
        model.script = lambda *_: Reply(["x"] * 100, usage=Usage(input_tokens=1))
        assert "tiny reported more than" in (await harness.run()).message

    flood = calling(bash(f"while :; do {RELAY}/chat/completions -d {{}}; done"))
    model.script = lambda _, request: flood if request.get("messages") else Reply("No.", status=400)
    before = len(model.exchanges)
    assert "(HTTP 400): No." in (await harness.run()).message
    assert len(model.exchanges) - before == 1 + MOST_FAILURES

    with monkeypatch.context() as patch:
        patch.setattr("dshd.agent.external.agent.CHECKPOINT_SECONDS", 0.1)
        patch.setattr("dshd.agent.external.recorder.SILENT_CALL_SECONDS", 0.2)
        model.script = lambda *_: calling(bash("sleep 99"))
        assert "tiny gave no sign of life" in (await harness.run()).message

    report = await harness.run(max_seconds=1.5)
    assert (report.reason, "seconds" in report.message) == ("budget", True)


async def test_a_cancel_leaves_no_process_and_no_request(harness):
    harness.model.script = [
        calling(bash("trap '' TERM; touch began; sleep 99")),
        Reply("A", stall=True),
    ]
    await harness.send("Go.", agent="tiny")
    await harness.until(lambda: harness.logged(ToolCall))
    while (await harness.session.sandbox.latest.run(["test", "-e", "began"])).exit_code:
        await anyio.sleep(0.02)
    harness.session.cancel()
    report = await harness.idle()
    assert (report.reason, report.held) == ("aborted", ("began",))
    assert [result.outcome for result in harness.logged(ToolResult)] == ["interrupted"]
    assert not re.search("sleep|tiny", await processes(harness))

    await harness.send("Go on.")
    await anyio.to_thread.run_sync(harness.model.wait_for_stall)
    harness.session.cancel()
    report = await harness.idle()
    await harness.until(harness.model.exchanges[1].hung_up.is_set)
    assert report.usage.input_tokens > 100, "what was broken off is counted too"


def test_a_session_goes_on_after_a_crash_in_a_fork_and_with_dshds_own_loop(own_dshd):
    dshd, model = own_dshd, own_dshd.model
    (dshd.home / "config.toml").write_text(f"spare_sandboxes = 0\n{TINY}")
    model.script = [Reply("Starting.", [bash("touch began; sleep 99")])]
    session = dshd.detach("--agent", "tiny", "The first task.")
    dshd.wait_in_sandbox("/workspace/began")
    os.kill(dshd.client.call("GET", "/daemon")["pid"], signal.SIGKILL)

    assert dshd.json("run", "-s", session, "Go on.")["held"] == ["began"]
    assert [result["outcome"] for result in dshd.data("tool/result")] == ["unknown"]
    assert model.requests[1]["messages"][1]["content"] == "Starting."
    shown = dshd("log", session).stdout
    assert "tiny is at work, with scripted. The calls shown are its own report." in shown
    assert "→ bash touch began; sleep 99" in shown

    fork = dshd("fork", session).stdout.split()[0]
    dshd("run", "-s", fork, "In the fork.")
    (recap,) = model.requests[2]["messages"]
    assert "The user: The first task.\n\nThe agent: Starting." in recap["content"]

    dshd("run", "-s", session, "--agent", "dshd", "Now you.")
    assert {"role": "assistant", "content": "Starting."} in model.requests[3]["messages"]
    assert "There is no agent named 'codx'. Did you mean `codex`?" in (
        dshd("run", "--agent", "codx", "Hello.", code=2).stderr
    )
