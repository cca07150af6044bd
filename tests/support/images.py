"""Images such as users bring, made from the base since tests reach no registry."""

import secrets
import subprocess

import pytest

from tests.support.cli import docker


@pytest.fixture
def own_image(base_image):
    """Gives a function that runs a script as root and commits it with Dockerfile lines."""
    name, made = f"dshd-test-own:{secrets.token_hex(4)}", []

    def make(script, *changes):
        flags = ("--network=none", "--user=0", "--workdir=/")
        container = docker("create", *flags, base_image, "sh", "-ec", script).strip()
        try:
            docker("start", "-a", container)
            lines = [word for line in ("USER root", *changes) for word in ("-c", line)]
            made.append(docker("commit", *lines, container, name).strip())
        finally:
            docker("rm", "-v", container)
        return name

    yield make
    derived = docker("images", "-q", "--filter", f"label=dshd.source={name}").split()
    for _ in range(2):  # children first, which may be of the same second as their parents
        subprocess.run(["docker", "rmi", "-f", *derived, *made], capture_output=True)
