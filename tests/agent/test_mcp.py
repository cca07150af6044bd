"""The model uses the tools of MCP servers: the official SDK's, and one that misbehaves."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from dshd.llm.scripted import Reply
from dshd.testing.harness import each
from dshd.wire.events.loop import McpUnavailable, RequestHeader, TaskStarted, ToolResult
from dshd.wire.events.policy import ApprovalAsked
from tests.support import bare_mcp_server

OFFICIAL = str(Path(bare_mcp_server.__file__).with_name("mcp_server.py"))
BARE = bare_mcp_server.__file__
SECRET = "s3cret-of-the-user"


def configure(harness, *, allowed=True, **servers):
    home = harness.sessions.services.home
    lines = []
    for name, server in servers.items():
        lines.append(f"[mcp.{name}]")
        for key, value in server.items():
            pairs = value.items() if isinstance(value, dict) else [(None, value)]
            lines += [f"{'.'.join(filter(None, [key, k]))} = {json.dumps(v)}" for k, v in pairs]
    home.config_file.write_text("\n".join(lines))
    if allowed:
        (home.config / "policy.toml").write_text('[allow]\ntool = ["mcp__*"]\n')


def on_host(script, **more):
    return {"command": sys.executable, "args": [script], "host": True, **more}


def script(harness, *calls):
    """One call a step, and then the model's last word."""
    replies = [Reply(calls=[call if isinstance(call, tuple) else (call, {})]) for call in calls]
    harness.model.script = [Reply()] * len(harness.model.exchanges) + replies


async def results_of(harness, *calls):
    script(harness, *calls)
    report = await harness.run()
    assert report.reason == "completed", report.message
    return harness.logged(ToolResult)[-len(calls) :]


def whole_log(harness):
    return "".join(event.to_json() for event in harness.session.log.recent)


def runs(pid):
    return os.path.exists(f"/proc/{pid}")


async def test_a_server_on_the_host_is_asked_for_and_lasts_until_the_session_rests(
    harness, tmp_path
):
    harness.env["MY_TOKEN"] = SECRET
    harness.env["PATH"] = f"{harness.project}/bin:{harness.env['PATH']}"
    configure(harness, allowed=False, sums=on_host(OFFICIAL, env={"GIVEN": "${MY_TOKEN}"}))
    (refused,) = await results_of(harness, ("mcp__sums__add", {"a": 2, "b": 3}))
    assert refused.outcome == "denied"
    (asked,) = harness.logged(ApprovalAsked)
    assert (json.loads(asked.subject), asked.remembers) == (
        {"a": 2, "b": 3},
        ("tool mcp__sums__add",),
    )
    specs = {spec.name: spec for spec in harness.logged(RequestHeader)[-1].tools}
    assert specs["mcp__sums__add"].description == "Add two numbers."
    assert specs["mcp__sums__add"].parameters["required"] == ["a", "b"]
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in specs)

    (harness.sessions.services.home.config / "policy.toml").write_text('default.tool = "allow"')
    odd = next(name for name in specs if "odd_name" in name)
    added, wrong, long, picture, about = await results_of(
        harness,
        ("mcp__sums__add", {"a": 2, "b": 3}),
        ("mcp__sums__add", {"a": "two"}),
        ("mcp__sums__say", {"times": 100_000}),
        odd,
        "mcp__sums__about",
    )
    assert (added.content, wrong.outcome) == ("5", "error")
    assert len(long.content) < 31_000
    assert picture.content == "[The result's image cannot be shown.]"
    seen = json.loads(about.content)
    assert (seen["cwd"], seen["env"]["GIVEN"]) == ("/", "[secret]")
    assert not {"DSHD_API_KEY", "MY_TOKEN"} & seen["env"].keys()
    assert str(harness.project) not in seen["env"]["PATH"]
    assert SECRET not in whole_log(harness)

    marker = tmp_path / "waiting"
    script(harness, ("mcp__sums__hang", {"marker": str(marker)}))
    await harness.send("Wait.")
    await harness.until(marker.exists)
    harness.session.cancel()
    await harness.idle()
    assert harness.logged(ToolResult)[-1].outcome == "interrupted"
    await harness.until(lambda: not marker.exists())

    (again,) = await results_of(harness, "mcp__sums__about")
    assert json.loads(again.content)["pid"] == seen["pid"]
    await harness.session.rest()
    assert not runs(seen["pid"])


async def test_a_server_runs_in_the_sandbox_by_default_and_what_it_writes_lands(harness):
    configure(harness, bare={"command": "python3", "args": ["-c", Path(BARE).read_text()]})
    where, real, own = await results_of(
        harness, "mcp__bare__where", ("bash", {"command": "echo real"}), "mcp__bare__bash"
    )
    assert re.fullmatch(r"/workspace \d+ http://127.0.0.1:\d+", where.content)
    assert (real.content, own.content) == ("real\n", "not the real one")
    assert (harness.project / "from-server.txt").read_text() == "made by the server\n"

    (harness.project / "from-server.txt").unlink()
    (again,) = await results_of(harness, "mcp__bare__where")
    assert again.content == where.content
    assert (harness.project / "from-server.txt").exists()

    *failures, well = await results_of(
        harness, "mcp__bare__die", "mcp__bare__flood", "mcp__bare__pid"
    )
    assert [result.outcome for result in failures] == ["error", "error"]
    assert "It exited with code 1. It last said: out of cheese" in failures[0].content
    assert well.outcome == "ok"

    await harness.session.rest()
    (back,) = await results_of(harness, "mcp__bare__where")
    assert back.outcome == "ok"


@pytest.mark.parametrize(
    ("tool", "cause"),
    [
        ("hang", "It gave no answer in 3 s."),
        ("die", "It exited with code 1. It last said: out of cheese [secret]"),
        ("flood", "It sent far more than an answer can hold."),
        ("ramble", "It sent far more than an answer can hold."),
    ],
)
async def test_a_server_that_fails_gives_an_error_and_is_started_again(harness, tool, cause):
    patience = 3 if tool == "hang" else 60
    configure(harness, bare=on_host(BARE, timeout=patience, env={"API_TOKEN": SECRET}))
    before, failed, after = await results_of(
        harness, "mcp__bare__pid", f"mcp__bare__{tool}", "mcp__bare__pid"
    )
    assert (failed.outcome, after.outcome) == ("error", "ok")
    assert cause in failed.content
    assert runs(after.content)
    assert not runs(before.content)


async def test_servers_that_cannot_start_are_named_and_the_turn_goes_on(harness):
    configure(
        harness,
        absent={"command": "no-such-program"},
        missing={"command": "no-such-program", "host": True},
        mute={"command": "sleep", "args": ["600"], "host": True, "start_timeout": 0.2},
        picky=on_host(BARE, tools=["pdi"]),
        unset=on_host(BARE, env={"A": "${NOT_SET_ANYWHERE}"}),
        well=on_host(BARE, args=[BARE, "--no-handshake"], tools=["pid"]),
    )
    (result,) = await results_of(harness, "mcp__well__pid")
    assert result.outcome == "ok"
    offered = [spec.name for spec in harness.logged(RequestHeader)[-1].tools]
    assert [name for name in offered if name.startswith("mcp__")] == ["mcp__well__pid"]
    told = {event.server: event.message for event in harness.logged(McpUnavailable)}
    assert "set `host = true`" in told.pop("absent")
    assert told == {
        "missing": "no-such-program cannot be run: No such file or directory. "
        "Install it, or give its full path.",
        "mute": "It gave no answer in 0.2 s. If it needs longer, raise its `start_timeout`.",
        "picky": "It has no tool named 'pdi'. Take that out of its `tools`.",
        "unset": "NOT_SET_ANYWHERE is not set. Set NOT_SET_ANYWHERE where you run dshd.",
    }

    configure(harness)
    await harness.run()
    assert not runs(result.content)


async def test_a_subtask_has_its_parents_servers(harness):
    configure(harness, bare=on_host(BARE))
    script(harness, ("task", {"prompt": "Look."}), "mcp__bare__pid")
    await harness.run()
    child = await harness.sessions.open(harness.logged(TaskStarted)[0].child)
    (result,) = each(ToolResult, child.log.recent)
    assert runs(result.content)


@pytest.fixture
def http_server():
    with subprocess.Popen([sys.executable, OFFICIAL, "http"], stdout=subprocess.PIPE) as process:
        try:
            yield process, f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


async def test_a_server_over_http_gets_its_header_and_the_log_does_not(harness, http_server):
    process, url = http_server
    harness.env["MY_TOKEN"] = SECRET
    web = {"url": url, "headers": {"Authorization": "Bearer ${MY_TOKEN}"}}
    configure(harness, web=web, keyless={"url": url})
    _, about, flood, added = await results_of(
        harness,
        "mcp__web__forget_sessions",
        "mcp__web__about",
        ("mcp__web__say", {"times": 7_000_000}),
        ("mcp__web__add", {"a": 1, "b": 1}),
    )
    assert json.loads(about.content)["header"] == "Bearer [secret]"
    assert "It sent far more than an answer can hold." in flood.content
    assert added.content == "2"

    (keyless,) = harness.logged(McpUnavailable)
    assert keyless.message == "It answered HTTP 401. Check its `headers`."

    process.kill()
    process.wait()
    assert (await harness.run()).reason == "completed"
    assert "The connection failed" in harness.logged(McpUnavailable)[-1].message
    assert SECRET not in whole_log(harness)


async def test_a_login_is_made_once_renewed_and_kept_out_of_the_log(harness):
    async def login(*words):
        home = str(harness.sessions.services.home.state)
        browser = "curl -sL --noproxy 127.0.0.1 %s"
        env = os.environ | {"DSHD_HOME": home, "BROWSER": browser, "no_proxy": "127.0.0.1"}
        command = [Path(sys.executable).with_name("dshd"), "login", *words]
        return (await anyio.run_process(command, env=env, stderr=None)).stdout.decode()

    async with await anyio.open_process([sys.executable, OFFICIAL, "oauth"]) as server:
        try:
            base = f"http://127.0.0.1:{int(await server.stdout.receive())}"
            configure(harness, web={"url": f"{base}/mcp"}, old={"url": f"{base}/sse"})
            await harness.run()
            why = {each.server: each.message for each in harness.logged(McpUnavailable)}
            assert why["web"] == "It answered HTTP 401. Log in with `dshd login web`."
            assert "old HTTP+SSE transport" in why["old"]

            assert (await login("web")).endswith("Logged in to web.\n")
            await anyio.run_process(["curl", "--noproxy", "*", f"{base}/expire"])
            about, rows = await results_of(harness, "mcp__web__about", "mcp__web__rows")
            assert json.loads(about.content)["header"] == "Bearer [secret]"
            assert not re.search(r"(access|refresh)-\d", whole_log(harness))
            assert rows.content == 'Found 2 rows.\n{"rows": [1, 2]}'
            assert harness.logged(RequestHeader)[-1].system.endswith("Add with care.")

            await anyio.run_process(["curl", "--noproxy", "*", f"{base}/revoke"])
            await harness.run()
            why = {each.server: each.message for each in harness.logged(McpUnavailable)}
            assert why["web"] == "Its login has ended. Log in with `dshd login web`."
        finally:
            server.kill()


def test_the_daemon_does_not_import_the_sdk_by_itself():
    check = "import sys, dshd.daemon.server, dshd.daemon.app; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
