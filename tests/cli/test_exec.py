import hashlib
import signal

from dshd.llm.scripted import Reply
from tests.support.cli import docker, wait_for
from tests.support.harness import bash
from tests.support.trees import repository


def test_output_and_exit_code_are_passed_on_and_changes_land(dshd):
    done = dshd("exec", "--", "sh", "-c", "echo out; echo err >&2; touch 'a b'; exit 7", code=7)
    assert done.stdout == "out\n"
    assert done.stderr.startswith("err\n")
    assert (dshd.project / "a b").exists()
    assert dshd.data("request/start") == []
    assert dshd.data("policy/decision")[0]["verdict"] == "allow"


def test_a_pipe_gets_every_byte(dshd):
    done = dshd("exec", "head -c 5000000 /dev/urandom | tee /tmp/x; md5sum </tmp/x >&2", text=False)
    assert done.stderr.split()[0].decode() == hashlib.md5(done.stdout).hexdigest()
    assert len(done.stdout) == 5_000_000


def test_it_needs_no_model_and_arguments_stay_text(dshd):
    done = dshd("exec", "--", "echo", "$(id); *", env={"DSHD_BASE_URL": None, "DSHD_MODEL": None})
    assert done.stdout == "$(id); *\n"


def test_a_denied_command_does_not_run(dshd):
    dshd.write({".dshd/policy.toml": '[deny]\nrun = [{ match = "touch", why = "Hands off." }]'})
    assert "Hands off." in dshd("exec", "--", "touch", "x", code=4).stderr
    assert not (dshd.project / "x").exists()


def test_ctrl_c_stops_the_command(dshd):
    with dshd.start("exec", "echo up; sleep 603") as running:
        assert running.stdout.readline() == "up\n"
        running.send_signal(signal.SIGINT)
        running.communicate()
    assert running.returncode == 130
    assert "sleep" not in docker("top", dshd.container())


def test_a_reader_that_goes_away_stops_the_command(dshd):
    with dshd.start("exec", "yes") as running:
        running.stdout.readline()
        running.stdout.close()
        assert running.stderr.read() == ""
    assert wait_for(lambda: dshd.data("turn/end"))[0]["reason"]["kind"] == "aborted"


def test_looking_at_held_work_neither_lands_it_nor_changes_the_sessions_flags(dshd, model):
    model.script = [Reply(calls=[bash("echo draft > held")])]
    session = dshd.json("run", "--apply", "never", "go")["session"]
    dshd.client.create()  # as an editor does for a new thread: it is not the latest
    assert dshd("exec", "-c", "cat held").stdout == "draft\n"
    assert dshd.client.session().id == session
    dshd("followup", "more")
    assert dshd.json("attach")["held"] == ["held"]
    assert dshd.json("run", "-c", "--apply", "verified", "more", code=4)["verdict"] == "untested"
    assert list(dshd.project.iterdir()) == []


def test_a_command_hides_neither_the_conversation_nor_the_landing_before_it(dshd, model):
    model.script = [Reply(calls=[bash("touch by-model")]), Reply("Done."), Reply(stall=True)]
    session = dshd.json("run", "go")["session"]
    dshd("exec", "touch by-hand")
    dshd("exec", "ls")
    assert "bash ls" in dshd("log").stdout
    assert "by-hand" in dshd("undo").stdout

    assert dshd.detach("-c", "more") == session
    model.wait_for_stall()
    dshd("exec", "ls")
    assert session in dshd("inject", "a note").stdout
    assert dshd("cancel").stdout == f"Cancelled session {session}.\n"
    dshd("exec", "ls")
    assert "by-model" in dshd("undo").stdout


def test_a_new_file_that_only_the_host_ignores_is_named_once(dshd):
    repository(dshd.project, {"a": "a"})
    dshd.write({".git/info/exclude": "*.private\n"})
    first, second = dshd("exec", "touch x.private"), dshd("exec", "-c", "touch b")
    assert "ignored by git: x.private" in first.stderr
    assert "x.private" not in second.stderr
    assert not (dshd.project / "x.private").exists()
