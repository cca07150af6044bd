"""The cluster of scripts/dev-cluster, for `large` tests. Its last user stops it."""

import fcntl
import json
import os
import secrets
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.engine import backend_for

SCRIPT = Path(__file__).parents[2] / "scripts/dev-cluster"
MANIFEST = Path(__file__).parents[2] / "dshd/sandbox/kubernetes/namespace.yaml"
STATE = Path("/var/lib/dshd-dev-cluster")
REGISTRY = "localhost:15000"
ON_CLUSTER = pytest.mark.large


class Cluster:
    def __init__(self, env):
        self.env = env

    def kubectl(self, *arguments, **more):
        done = subprocess.run(
            ["kubectl", *arguments], env=self.env, capture_output=True, text=True, **more
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def namespace(self, *, enforcing=False, profile=None, policies=False):
        """A new one. With `enforcing`, its sandboxes are cut off as if policies counted."""
        name = f"{'enforcing' if enforcing else 'test'}-{secrets.token_hex(4)}"
        self.kubectl("create", "namespace", name)
        if profile:
            self.kubectl(
                "label", "namespace", name, f"pod-security.kubernetes.io/enforce={profile}"
            )
        namespace = Namespace(self, name)
        if policies:
            namespace.kubectl("apply", "-f", MANIFEST)
        namespace.kubectl("wait", "--for=create", "serviceaccount/default")
        return namespace


class Namespace:
    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name

    def kubectl(self, *arguments, **more):
        return self.cluster.kubectl("-n", self.name, *arguments, **more)

    def apply(self, text):
        self.kubectl("apply", "-f", "-", input=text)

    def pods(self):
        found = json.loads(self.kubectl("get", "pods", "-o", "json"))["items"]
        return {pod["metadata"]["name"]: pod for pod in found}

    def config(self, **more):
        table = {"backend": "kubernetes", "namespace": self.name, "registry": REGISTRY} | more
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in table.items() if value)
        return f"[sandbox]\n{''.join(lines)}"

    def backend(self, folder, env=None, **config):
        (folder / "config.toml").write_text(self.config(**config))
        return backend_for(folder, self.cluster.env | (env or {}))


@contextmanager
def lock(name, kind):
    with open(Path(tempfile.gettempdir(), f"dshd-dev-cluster-{name}.lock"), "w") as file:
        fcntl.flock(file, kind)
        yield


@contextmanager
def running_cluster():
    """Several test processes may share it."""
    try:
        with lock("use", fcntl.LOCK_SH):
            with lock("start", fcntl.LOCK_EX):
                show = 'exports=$("$0" up) && eval "$exports" && echo "$KUBECONFIG" && echo "$PATH"'
                lines = subprocess.check_output(["bash", "-c", show, SCRIPT], text=True)
            yield Cluster(
                os.environ | dict(zip(("KUBECONFIG", "PATH"), lines.splitlines(), strict=True))
            )
    finally:
        with suppress(BlockingIOError), lock("use", fcntl.LOCK_EX | fcntl.LOCK_NB):
            subprocess.run([SCRIPT, "down"], check=True)


@pytest.fixture(scope="session")
def cluster():
    with running_cluster() as cluster:
        yield cluster
