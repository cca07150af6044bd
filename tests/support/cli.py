"""The real `dshd` command and its real daemon, as a user runs them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dshd.client import Client
from dshd.llm.scripted import ScriptedModel

DSHD = str(Path(sys.executable).with_name("dshd"))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return found


def docker(*arguments):
    return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout


class Started(subprocess.Popen):
    def __exit__(self, failure, *details):
        if failure:
            self.kill()  # or a failed test would wait for it for ever
        super().__exit__(failure, *details)


class Dshd:
    def __init__(self, home, project=None, model=None):
        self.home, self.project, self.model = home, project or home.parent, model
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("DSHD_") and not name.endswith("_API_KEY")
        }
        self.env = inherited | (model.env if model else {}) | {"DSHD_HOME": str(home)}

    def __call__(self, *arguments, code=0, env=None, cwd=None, **more):
        """Run a command to its end, and check its exit code. A variable set to None is unset."""
        merged = {
            name: value for name, value in (self.env | (env or {})).items() if value is not None
        }
        more = {"text": True} | ({} if "input" in more else {"stdin": subprocess.DEVNULL}) | more
        done = subprocess.run(
            [DSHD, *arguments], cwd=cwd or self.project, env=merged, capture_output=True, **more
        )
        assert "Traceback" not in str(done.stderr), done.stderr
        assert code is None or done.returncode == code, f"{done.stdout}\n{done.stderr}"
        return done

    def start(self, *arguments, **more):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return Started(
            [DSHD, *arguments], cwd=self.project, env=self.env, text=True, **pipes | more
        )

    def json(self, *arguments, **more):
        return json.loads(self(*arguments, "--json", **more).stdout)

    def detach(self, *arguments):
        return self.json("run", "--detach", *arguments)["session"]

    @property
    def client(self):
        return Client(cwd=str(self.project), env=self.env)

    def log(self, session="latest", kind=None):
        events = [json.loads(event.to_json()) for event in self.client.events(session)]
        return [event for event in events if kind in (None, event["type"])]

    def data(self, kind, session="latest"):
        return [event["data"] for event in self.log(session, kind)]

    def container(self, session="latest"):
        return wait_for(lambda: self.data("workspace/loaded", session))[-1]["container"]

    def wait_in_sandbox(self, path, session="latest"):
        probe = ["docker", "exec", self.container(session), "test", "-e", path]
        wait_for(lambda: subprocess.run(probe, capture_output=True).returncode == 0)

    def write(self, files):
        for name, content in files.items():
            path = self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.project / name).read_text()

    def check_logs(self):
        for info in self.client.sessions():
            self.client.cancel(info.id)
            assert self.client.audit(info.id).violations == ()

    def shut_down(self):
        self("daemon", "stop")
        if found := docker("ps", "-aq", "--filter", f"label=dshd.home={self.home}").split():
            docker("rm", "-f", *found)
        if found := docker("images", "-q", "--filter", f"label=dshd.home={self.home}").split():
            docker("rmi", "-f", *found)


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory, base_image):
    home = tmp_path_factory.mktemp("shared")
    (home / "config.toml").write_text("spare_sandboxes = 0")  # few tests have a second session
    yield home
    Dshd(home).shut_down()


@pytest.fixture
def model():
    with ScriptedModel([]) as model:
        yield model


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def dshd(shared_home, project, model):
    """A new project on a daemon that other tests use too. Its logs are audited afterwards."""
    dshd = Dshd(shared_home, project, model)
    yield dshd
    dshd.check_logs()


@pytest.fixture
def own_dshd(tmp_path, project, model, base_image):
    """The same with a home of its own, for tests that change config or kill the daemon."""
    dshd = Dshd(tmp_path / "home", project, model)
    dshd.home.mkdir()
    try:
        yield dshd
        if dshd.home.joinpath("log.db").exists():
            dshd.check_logs()
    finally:
        dshd.shut_down()
