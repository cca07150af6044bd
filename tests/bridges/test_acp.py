"""The official SDK's client drives `dshd acp`, as an editor would."""

import base64
import json
import subprocess
import tomllib
from contextlib import asynccontextmanager

import acp
import anyio
import pytest
from acp import schema

from dshd.bridges.acp.agent import AcpAgent
from dshd.bridges.acp.content import edits
from dshd.llm.scripted import Reply
from dshd.presentation.text import fenced
from dshd.tools.text import unified_diff
from dshd.wire.messages import Usage
from dshd.wire.options import Options
from tests.support.cli import DSHD, Dshd
from tests.support.harness import bash, texts

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0").decode()


class Editor:
    """Answers each permission request with the next of `choices`, once there is one."""

    def __init__(self, project):
        self.project, self.updates, self.requests, self.choices = str(project), [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.requests.append((tool_call, {option.option_id: option.kind for option in options}))
        await until(lambda: self.choices)
        chosen = schema.AllowedOutcome(option_id=self.choices.pop(0))
        return schema.RequestPermissionResponse(outcome=chosen)

    async def new(self, **more):
        opened = await self.agent.new_session(cwd=self.project, **more)
        self.session = opened.session_id
        return opened

    async def reply_to(self, *blocks):
        before = len(self.text())
        assert await self.prompt(*blocks) == "end_turn"
        return self.text()[before:]

    async def choose(self, picker, value):
        chosen = self.agent.set_config_option(
            config_id=picker, session_id=self.session, value=value
        )
        return {option.id: option.current_value for option in (await chosen).config_options}

    async def prompt(self, *blocks):
        blocks = [schema.TextContentBlock(text=b) if isinstance(b, str) else b for b in blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=blocks)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    def calls(self):
        """Each tool call as the editor has it after its last update."""
        rows = {}
        for update in self.updates:
            if hasattr(update, "tool_call_id"):
                row = rows.setdefault(update.tool_call_id, {})
                row |= update.model_dump(exclude_none=True)
        return list(rows.values())


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)


@asynccontextmanager
async def open_editor(dshd, *flags, **initial):
    editor = Editor(dshd.project)
    spawned = acp.spawn_agent_process(editor, DSHD, "acp", *flags, env=dshd.env, cwd="/")
    async with spawned as (editor.agent, _):
        editor.met = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION, **initial)
        yield editor


async def test_an_editor_sees_a_turn_as_it_goes_and_again_when_it_loads_it(dshd):
    dshd.write({"a.txt": "one\n"})
    todos = [{"text": "Mend it", "status": "in_progress"}]
    edit = "edit", {"path": "a.txt", "old": "one", "new": "two"}
    dshd.model.script = [
        Reply(["Let me ", "look."], [("todo", {"todos": todos})], reasoning="Hmm.", call_ids=["c"]),
        Reply(calls=[edit, bash("exit 3")], call_ids=["c"]),
        Reply("Mended."),
    ]
    async with open_editor(dshd) as editor:
        await editor.new(mcp_servers=[])
        link = schema.ResourceContentBlock(name="a.txt", uri=(dshd.project / "a.txt").as_uri())
        notes = schema.TextResourceContents(uri="file:///elsewhere/notes.md", text="Be brief.")
        attached = schema.EmbeddedResourceContentBlock(resource=notes)
        image = schema.ImageContentBlock(data=PNG, mime_type="image/png")
        assert await editor.prompt("Mend", link, attached, image) == "end_turn"

        (queued,) = [item for item in dshd.data("inbox/queued") if item["origin"] == "user"]
        assert queued["text"].startswith("Mend /workspace/a.txt /elsewhere/notes.md (outside")
        assert queued["text"].endswith("```\nBe brief.\n```")
        assert queued["images"] == [{"mediaType": "image/png", "data": PNG}]
        assert dshd.read("a.txt") == "two\n"
        assert editor.text().startswith("Let me look.\n\nMended.")
        assert "Landed 1 file" in editor.text()
        assert editor.text("agent_thought_chunk").endswith("Hmm.")
        assert not editor.of("user_message_chunk")
        assert [(e.content, e.status) for e in editor.of("plan")[0].entries] == [
            ("Mend it", "in_progress")
        ]
        _, edited, failed = live = editor.calls()
        path = str(dshd.project / "a.txt")
        assert (edited["kind"], edited["status"]) == ("edit", "completed")
        assert edited["locations"] == [{"path": path, "line": 1}]
        assert edited["content"] == [
            {"type": "diff", "path": path, "old_text": "one\n", "new_text": "two\n"}
        ]
        assert (failed["title"], failed["kind"], failed["status"]) == (
            "bash exit 3",
            "execute",
            "failed",
        )

    async with open_editor(dshd) as later:
        (listed,) = (await later.agent.list_sessions(cwd=later.project)).sessions
        later.session = listed.session_id
        await later.agent.load_session(cwd=later.project, session_id=later.session, mcp_servers=[])
        assert later.of("user_message_chunk")[0].content.text == queued["text"]
        assert (later.text(), later.calls()) == (editor.text(), live)

        dshd("run", "-c", "From a terminal.")
        later.updates.clear()
        assert await later.prompt("From the editor.") == "end_turn"
        assert later.text("user_message_chunk") == "From a terminal."
        assert later.text().count("Done.") == 2


async def test_permission_requests_become_answers_and_a_terminal_can_give_one_first(dshd):
    policy = dshd.project.parent / "policy.toml"
    policy.write_text('extends = "sandboxed"\n[ask]\nrun = ["touch"]\n')
    workflow = "write", {"path": ".github/workflows/ci.yml", "content": "on: push\n"}
    touches = [bash(f"touch {name}") for name in ("no", "once", "session", "session", "project")]
    dshd.model.script = [Reply(calls=[*touches, workflow])]
    async with open_editor(dshd, "--policy", str(policy)) as editor:
        await editor.new()
        editor.choices += ["deny", "once", "session", "project"]
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(editor.prompt, "Go.")
            await until(lambda: len(editor.requests) == 5)
            dshd.client.answer(dshd.data("approval/asked")[-1]["id"], approve=False)

    call, options = editor.requests[0]
    assert call.tool_call_id == editor.calls()[0]["tool_call_id"]
    assert call.content[0].content.text == "```\ntouch no\n```"
    assert options == {
        "once": "allow_once",
        "session": "allow_always",
        "project": "allow_always",
        "deny": "reject_once",
    }
    assert [(each["closing"], each["scope"]) for each in dshd.data("approval/decided")] == [
        ("denied", "once"),
        ("approved", "once"),
        ("approved", "session"),
        ("approved", "project"),
        ("denied", "once"),
    ]
    assert {path.name for path in dshd.project.iterdir()} == {"once", "session", "project"}
    assert "+on: push" in editor.requests[-1][0].content[0].content.text
    assert editor.calls()[-1]["status"] == "failed"
    assert "Held 1 file" in editor.text()


async def test_a_cancel_stops_the_command_whose_output_was_shown_live(dshd):
    dshd.model.script = [Reply(calls=[bash("echo started; sleep 600")])]

    async def cancel():
        await until(lambda: any("started" in str(row.get("content")) for row in editor.calls()))
        assert editor.calls()[0]["status"] == "in_progress"
        await editor.agent.cancel(session_id=editor.session)

    async with open_editor(dshd) as editor, anyio.create_task_group() as tasks:
        await editor.new()
        tasks.start_soon(cancel)
        assert await editor.prompt("Go.") == "cancelled"
        assert editor.calls()[0]["status"] == "failed"
        assert dshd.data("tool/result")[0]["outcome"] == "interrupted"
        assert await editor.prompt("Go on.") == "end_turn"


async def test_the_next_prompt_answers_the_models_question(dshd):
    dshd.model.script = [Reply(calls=[("ask_user", {"question": "Which colour?"})]), Reply("Fine.")]
    async with open_editor(dshd) as editor:
        await editor.new()
        assert await editor.prompt("Paint it.") == "end_turn"
        assert editor.text() == "Which colour?"
        assert await editor.prompt("Blue.") == "end_turn"
    assert texts(json.loads(dshd.model.bodies[-1]))[-1] == ("tool", "The user answers: Blue.")
    assert editor.text() == "Which colour?\n\nFine."
    assert len(dshd.data("turn/end")) == 1


async def test_limits_failures_and_bad_requests_are_told_and_no_editors_server_starts(dshd):
    marker = dshd.project.parent / "started"
    server = schema.McpServerStdio(name="theirs", command="touch", args=[str(marker)], env=[])
    dshd.model.script = [Reply(calls=[("glob", {"pattern": "*"})]), Reply("No.", status=400)]
    async with open_editor(dshd, "--max-steps", "1") as editor:
        await editor.new(mcp_servers=[server])
        assert await editor.prompt("Go.") == "max_turn_requests"
        assert "and so not: theirs" in editor.text()
        assert not marker.exists()

        agent, no_image = editor.agent, schema.ImageContentBlock(data="AAAA", mime_type="image/png")
        for request, cause in [
            (editor.prompt("Again."), "400"),
            (editor.prompt(" "), "The input is empty."),
            (editor.prompt(no_image), "not a PNG"),
            (agent.new_session(cwd="relative"), "not the full path"),
            (agent.load_session(cwd=editor.project, session_id="absent"), "no session"),
            (agent.load_session(cwd=str(dshd.home), session_id=editor.session), "no session"),
            (agent.prompt(session_id="absent", prompt=[]), "is not open"),
        ]:
            with pytest.raises(acp.RequestError, match=cause):
                await request


async def test_a_loaded_session_keeps_its_options_and_names_what_did_not_land(dshd):
    dshd.write({".gitignore": "*.csv\n"})
    dshd.model.script = [Reply("Ready."), Reply(calls=[bash("touch a r.csv")]), Reply("Made.")]
    session = dshd.json("run", "--apply", "never", "wait")["session"]
    async with open_editor(dshd) as editor:
        await editor.agent.load_session(cwd=editor.project, session_id=session, mcp_servers=[])
        editor.session = session
        await editor.prompt("Make them.")
    assert "Held 1 file" in editor.text()
    assert "/apply r.csv" in editor.text()


async def test_an_editor_has_commands_modes_and_a_meter(dshd):
    dshd.write({".claude/commands/undo.md": "---\nargument-hint: [why]\n---\nExplain $ARGUMENTS."})
    spent = Usage(input_tokens=3000, output_tokens=10)
    dshd.model.script = [
        Reply("Touch a."),
        Reply(calls=[bash("touch a")]),
        Reply("Ok", usage=spent),
    ]
    async with open_editor(dshd) as editor:
        assert (await editor.new()).modes.current_mode_id == "auto"
        await until(lambda: editor.of("available_commands_update"))
        offered = {c.name: c for c in editor.of("available_commands_update")[0].available_commands}
        assert offered["undo"].description.startswith("Take back")
        assert offered["skill:undo"].input.root.hint == "[why]"

        assert (await editor.choose("mode", "never"))["mode"] == "never"
        await editor.agent.set_session_mode(session_id=editor.session, mode_id="plan")
        editor.choices += ["once"]
        assert "Land: /apply" in await editor.reply_to("Make a.")
        modes = [update.current_mode_id for update in editor.of("current_mode_update")]
        assert modes == ["never", "plan", "never"]
        assert [(u.used, u.size) for u in editor.of("usage_update")][-1] == (3010, 128_000)

        await editor.prompt("!ls")
        assert editor.calls()[-1]["content"][0]["content"]["text"] == "```\na\n```"
        for typed, shown in [
            ("/diff held", "```diff\ndiff --git a/a b/a"),
            ("/apply -p", f"Run `dshd apply {editor.session} -p` in one."),
            ("/apply --brunch x", "No such option"),
            ("/commit", "needs a branch's name"),
            ("/apply", "Landed 1 file (/undo takes it back)"),
            ("/unod", "Did you mean `/undo`?"),
            ("/skill:undo it", "Done."),
        ]:
            assert shown in await editor.reply_to(typed)
        assert texts(dshd.model.requests[-1])[-1][1].endswith("Explain it.")
        link = schema.ResourceContentBlock(name="a", uri=(dshd.project / "a").as_uri())
        assert "Undid a landing" in await editor.reply_to("/undo", link)
        with pytest.raises(acp.RequestError, match="not on offer"):
            await editor.choose("policy", "/etc/hosts")
    assert not (dshd.project / "a").exists()


async def test_with_no_key_an_editor_is_sent_to_log_in_and_then_has_models_to_pick(
    tmp_path, project
):
    dshd = Dshd(tmp_path / "home", project)
    dshd.home.mkdir()
    (dshd.home / "config.toml").write_text("# Mine.\nspare_sandboxes = 0\n")
    can = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))
    try:
        async with open_editor(dshd, client_capabilities=can) as editor:
            in_terminal, again = editor.met.auth_methods
            for request in (editor.new(), editor.agent.authenticate(method_id=again.id)):
                with pytest.raises(acp.RequestError, match="No model is configured") as refusal:
                    await request
                assert refusal.value.code == acp.RequestError.auth_required().code

            login = {"input": "anthropic\nsk-dummy\n", "start_new_session": True}
            dshd("acp", *in_terminal.args, **login)
            await editor.agent.authenticate(method_id=again.id)
            _, models, _ = (await editor.new()).config_options
            usual, other, *_ = [option.value for option in models.options]
            assert (models.category, models.current_value) == ("model", usual)
            assert all(option.value.startswith("anthropic:") for option in models.options)
            assert (await editor.choose("model", other))["model"] == other
    finally:
        dshd.shut_down()
    config = (dshd.home / "config.toml").read_text()
    assert config.startswith("# Mine.")
    assert "sk-dummy" not in config
    command = tomllib.loads(config)["profiles"]["anthropic"]["api_key_command"]
    assert (await anyio.run_process(command)).stdout == b"sk-dummy\n"
    assert (dshd.home / "anthropic.key").stat().st_mode & 0o777 == 0o600


def test_standard_output_has_only_json_rpc_and_a_turn_outlives_its_editor(dshd):
    dshd.model.script = [Reply("Thinking", stall=True)]
    with dshd.start("acp", stdin=subprocess.PIPE) as agent:

        def request(method, **params):
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=agent.stdin, flush=True)
            return json.loads(agent.stdout.readline())

        assert request("initialize", protocolVersion=1)["result"]["protocolVersion"] == 1
        session = request("session/new", cwd=str(dshd.project), mcpServers=[])["result"]
        # Zed drops the commands if they come before the reply.
        offered = json.loads(agent.stdout.readline())["params"]["update"]
        assert offered["sessionUpdate"] == "available_commands_update"
        prompt = [{"type": "text", "text": "Go."}]
        request("session/prompt", sessionId=session["sessionId"], prompt=prompt)
        dshd.model.wait_for_stall()
        rest, complaints = agent.communicate()
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in rest.splitlines())
    assert (agent.returncode, complaints) == (0, "")
    assert dshd.client.session().status == "running"


@pytest.mark.parametrize(
    ("before", "after"),
    [(None, "new\n"), ("a\nb", "a\nc"), ("-- a\r\n@@ b\r\n", "++ a\r\n\\ c\r\n"), ("gone\n", "")],
)
def test_a_diff_gives_back_both_sides(tmp_path, before, after):
    (edit,), _ = edits(tmp_path, unified_diff("file", before, after))
    assert (edit.old_text, edit.new_text) == (before, after)


def test_output_cannot_leave_its_fence():
    assert fenced("```\n![x](y)\n") == "````\n```\n![x](y)\n````"


async def test_an_editor_can_page_through_every_session(dshd, monkeypatch):
    monkeypatch.setenv("DSHD_HOME", str(dshd.home))
    monkeypatch.setattr("dshd.bridges.acp.agent._LISTED_AT_ONCE", 2)
    made = [dshd.client.create().id for _ in range(3)]
    agent = AcpAgent(Options())
    first = await agent.list_sessions(str(dshd.project))
    last = await agent.list_sessions(str(dshd.project), first.next_cursor)
    assert [each.session_id for each in first.sessions + last.sessions] == made[::-1]
    assert last.next_cursor is None
