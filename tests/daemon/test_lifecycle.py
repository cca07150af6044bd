import os
import signal
import stat

from dshd.llm.scripted import Reply
from tests.support.cli import Dshd, docker, wait_for
from tests.support.harness import bash


def test_ten_clients_starting_at_once_get_one_daemon(own_dshd):
    clients = [own_dshd.start("daemon", "start") for _ in range(10)]
    answers = {client.communicate() for client in clients}
    pid = own_dshd.json("daemon", "status")["pid"]
    assert answers == {(f"The daemon runs as process {pid}.\n", "")}


def test_only_its_owner_can_open_the_socket_and_a_stale_one_heals(own_dshd):
    own_dshd("daemon", "start")
    status = own_dshd.json("daemon", "status")
    assert stat.S_IMODE(os.stat(status["socket"]).st_mode) == 0o600
    assert stat.S_IMODE((own_dshd.home / "log.db").stat().st_mode) == 0o600
    os.kill(status["pid"], signal.SIGKILL)
    wait_for(lambda: own_dshd("daemon", "status", code=None).returncode == 1)
    assert os.path.exists(status["socket"])
    assert own_dshd.json("ls") == []
    assert own_dshd.json("daemon", "status")["pid"] != status["pid"]


def test_a_daemon_whose_socket_was_deleted_gives_way(own_dshd):
    own_dshd("daemon", "start")
    status = own_dshd.json("daemon", "status")
    os.unlink(status["socket"])
    assert own_dshd.json("ls") == []
    assert own_dshd.json("daemon", "status")["pid"] != status["pid"]


def test_a_long_home_path_works(tmp_path, project, base_image):
    dshd = Dshd(tmp_path / (" long name" * 20), project)
    try:
        assert dshd("exec", "echo hi").stdout == "hi\n"
    finally:
        dshd.shut_down()


def test_the_daemon_keeps_no_key_and_imports_nothing_from_the_project(own_dshd):
    own_dshd.write({"uvicorn.py": "raise SystemExit('imported from the project')"})
    own_dshd("daemon", "start", env={"PYTHONPATH": str(own_dshd.project)})
    pid = own_dshd.json("daemon", "status")["pid"]
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    with open(f"/proc/{pid}/environ", "rb") as environment:
        assert b"scripted-key" not in environment.read()


def test_stop_drains_and_keeps_the_work(own_dshd, model):
    model.script = [Reply(calls=[bash("echo partial | tee made; sleep 600"), bash("true")])]
    with own_dshd.start("run", "go") as running:
        wait_for(lambda: model.exchanges)
        container = own_dshd.container()
        own_dshd.wait_in_sandbox("/workspace/made")
        own_dshd("daemon", "stop")
        running.communicate()
    assert running.returncode == 130
    own_dshd("daemon", "status", code=1)
    assert docker("inspect", "-f", "{{.State.Running}}", container) == "false\n"
    outcomes = [result["outcome"] for result in own_dshd.data("tool/result")]
    assert outcomes == ["interrupted", "cancelled-before-dispatch"]
    own_dshd("apply")
    assert own_dshd.read("made") == "partial\n"


def test_serve_runs_in_the_foreground_until_it_is_signalled(own_dshd):
    with own_dshd.start("daemon", "serve") as serving:
        wait_for(own_dshd.client.daemon_runs)
        assert own_dshd.json("daemon", "status")["pid"] == serving.pid
        assert "already runs" in own_dshd("daemon", "serve", code=1).stderr
        serving.terminate()
        assert serving.communicate() == ("", "")
    assert serving.returncode == 0
