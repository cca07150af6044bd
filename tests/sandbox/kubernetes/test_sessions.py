"""dshd as people use it, with its sandboxes on the cluster."""

import random
import secrets
import shutil
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from dshd.llm.scripted import Reply
from tests.support.cli import wait_for
from tests.support.cluster import ON_CLUSTER, REGISTRY, STATE
from tests.support.harness import bash

pytestmark = ON_CLUSTER

TASK = Path(__file__).parents[3] / "examples/suite/slugify"
FIX = """sed -i 's/9]"/9]+"/; s/lower())$/lower()).strip("-")/' slugs.py"""
PROJECT = """
setup = '''
head -c {size} /dev/urandom >~/blob; ln ~/blob ~/twin; ln -s blob ~/link; rm ~/.gitconfig
mkdir ~/closed; touch ~/closed/file /tmp/made; chmod 555 ~/closed
'''
env = {{ WORD = "from the config" }}
test = "pytest"
"""
SET_UP = """
import os
from pathlib import Path
def test_set_up():
    home = Path.home()
    assert (home / "link").samefile(home / "twin") and not (home / ".gitconfig").exists()
    assert (home / "closed/file").exists() and Path("/tmp/made").exists()
    assert os.environ["WORD"] == "from the config"
"""


@pytest.fixture
def dshd(own_dshd, namespace):
    own_dshd.env["KUBECONFIG"] = namespace.cluster.env["KUBECONFIG"]
    (own_dshd.home / "config.toml").write_text(namespace.config())
    return own_dshd


def is_in_registry(image):
    name, tag = image.partition("@")[0].removeprefix(f"{REGISTRY}/").split(":")
    listed = httpx.get(f"http://{REGISTRY}/v2/{name}/tags/list", trust_env=False).json()
    return tag in (listed["tags"] or ())


@pytest.mark.parametrize("engine", [True, False])
def test_setup_runs_once_and_its_result_reaches_every_pod(dshd, namespace, model, engine):
    if not engine:
        dshd.env["DOCKER_HOST"] = f"unix://{dshd.home}/no-engine.sock"
    dshd.write({".dshd/config.toml": PROJECT.format(size="17M"), "test_it.py": SET_UP})
    model.script = [Reply(calls=[bash("pytest -q && echo new >note.txt")])]
    dshd("trust")
    report = dshd.json("run", "Do it.")
    assert (report["verdict"], dshd.read("note.txt")) == ("verified", "new\n")
    assert len(dshd.data("environment/setup")) == 1
    assert dshd.data("sandbox/unenforced") == []
    image = namespace.pods()[dshd.container()]["spec"]["containers"][0]["image"]
    assert ("dshd-project" in image) == engine
    assert bool(list(dshd.home.glob("pod-images/*.layer"))) != engine
    checks = {each["name"]: each for each in dshd.json("doctor")}
    assert [checks[name]["status"] for name in ("engine", "image", "limits")] == ["ok"] * 3
    assert ("are built on Docker" in checks["engine"]["found"]) == engine
    assert is_in_registry(image)
    dshd("gc", "--older-than", "0", "--force")
    assert (namespace.pods(), list(dshd.home.glob("pod-images/*"))) == ({}, [])
    assert is_in_registry(image) != engine  # the base image stays


def test_an_eviction_loses_no_work_that_the_model_was_told_of(dshd, namespace, model):
    def evict(session):
        namespace.kubectl("delete", "pod", dshd.container(session))

    model.script = [Reply(calls=[bash("echo 1 >saved"), bash("touch unsaved; sleep 900")])]
    session = dshd.detach("Do it.")
    wait_for(lambda: len(dshd.data("tool/call", session)) == 2)
    evict(session)
    wait_for(lambda: dshd.data("turn/end", session))
    results = dshd.data("tool/result", session)
    assert [each["outcome"] for each in results] == ["ok", "unknown"]
    assert "as they were before the call" in results[1]["content"]
    assert sorted(file.name for file in dshd.project.iterdir()) == ["saved"]

    dshd("exec", "-s", session, "true")
    assert namespace.pods()
    dshd("daemon", "stop")
    assert namespace.pods() == {}


@contextmanager
def deleting_pods(namespace):
    """Deletes every third pod or so, at some moment of its life. Gives the names of those."""
    deleted, done, chance = [], threading.Event(), random.Random(0)
    looks_left = defaultdict(lambda: chance.randrange(8) if chance.random() < 0.4 else -1)

    def delete():
        while not done.wait(1):
            for name in namespace.kubectl("get", "pods", "-o", "name").split():
                looks_left[name] -= 1
                if looks_left[name] == -1 and namespace.kubectl(
                    "delete", name, "--ignore-not-found"
                ):
                    deleted.append(name)

    thread = threading.Thread(target=delete)
    thread.start()
    try:
        yield deleted
    finally:
        done.set()
        thread.join()


def test_an_evaluation_outlasts_deleted_pods_and_leaves_nothing(dshd, namespace, model):
    marker = f"private-{secrets.token_hex(8)}"
    for number in range(8):
        task = shutil.copytree(TASK, dshd.project / f"suite/task-{number}")
        (task / "tree" / f"{marker}.txt").write_text(f"{marker} {number}")

    def agent(number, request):
        """Makes its one call until that has worked."""
        results = [each["content"] for each in request["messages"] if each["role"] == "tool"]
        if any(marker in result for result in results):
            return Reply("Done.")
        return Reply(calls=[bash(f"{FIX}; cat private-* | tee /dev/stderr")])

    model.script = agent
    with deleting_pods(namespace) as deleted:
        report = dshd.json("eval", "suite", "--jobs", "8", code=None)
    print(f"{len(deleted)} pods were deleted.")
    assert [
        (each["outcome"], each["why"]) for each in report["tasks"] if each["outcome"] != "pass"
    ] == []
    assert len(deleted) >= 3
    wait_for(lambda: not namespace.pods())
    logs = [file for file in (STATE / "log").rglob("*") if file.is_file()]
    assert any(namespace.name.encode() in file.read_bytes() for file in logs)
    assert [file for file in logs if marker.encode() in file.read_bytes()] == []
    wait_for(lambda: not any((STATE / "log/pods").glob(f"{namespace.name}_*/*/*.log")), 120)
