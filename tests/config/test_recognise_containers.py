"""Services from Compose and CI, and the settings of a dev container."""

import shlex

import pytest

from tests.support.drafts import drafted, noted

COMPOSE = """
services:
  web:
    build: .
    env_file: .env
    environment:
      - DATABASE_URL=postgres://shop:${PASSWORD}@db:5432/${NAME:-orders}
      - DB_PASSWORD=${PASSWORD}
      - DEBUG=1
  db:
    image: postgres:17-alpine
    ports: ["5433:5432"]
    environment: {POSTGRES_USER: shop, POSTGRES_DB: orders}
  cache: {image: redis, ports: ["127.0.0.1:6380:6379"]}
  legacy: {image: "mysql:8", environment: {MYSQL_DATABASE: old-shop}}
  search: {image: elasticsearch}
"""
DEVCONTAINER = """{
  // A comment, and a comma too many.
  "image": "example.test/team/python-dev:3",
  "initializeCommand": "touch on-the-host",
  "mounts": ["source=/on-the-host,target=/mnt"],
  "containerEnv": {"MODE": "$5", "TOKEN": "${localEnv:ON_THE_HOST}"},
  "remoteEnv": {"PATH": "${containerEnv:PATH}:${containerWorkspaceFolder}/bin"},
  "onCreateCommand": "sudo apt-get install on-the-host",
  "postCreateCommand": {"a": ["./generate", "a b"], "b": "ls ${localWorkspaceFolder}/host"},
}"""


def test_composes_servers_become_services_at_the_address_that_the_tests_use(tmp_path):
    files = {"test_a.py": "", "compose.yaml": COMPOSE, ".env": "PASSWORD=hunter22"}

    config = drafted(tmp_path, files)

    assert config.packages == ("postgresql", "redis-server", "mariadb-server")
    assert config.env == {"DATABASE_URL": "postgres://shop:password@localhost:5432/orders"}
    assert config.services["postgres"].ready.endswith("-p 5432")
    assert config.services["redis"].ready == "redis-cli -p 6380 ping"
    assert "not started in the sandbox: search." in noted(tmp_path, files)
    assert "env file" in noted(tmp_path, files)


def test_the_services_of_the_job_that_runs_the_tests_come_before_composes(tmp_path):
    job = "{services: {kv: {image: redis}}, env: {KV: 'redis://kv/1'}, steps: [{run: pytest}]}"
    files = {".github/workflows/a.yml": f"on: push\njobs: {{a: {job}}}", "compose.yml": COMPOSE}

    config = drafted(tmp_path, files | {"test_a.py": ""})

    assert (list(config.services), config.env) == (["redis"], {"KV": "redis://localhost/1"})


@pytest.mark.large
def test_the_services_start_with_their_users_and_databases(dshd):
    dshd.write({"compose.yaml": COMPOSE})
    dshd("init", "--no-indexes")
    queries = (
        "psql $DATABASE_URL -Atc 'select current_user' && redis-cli -p 6380 ping"
        " && mariadb -h 127.0.0.1 -u anyone -psecret old-shop -Ne 'select database()'"
    )

    assert dshd("exec", "--", "bash", "-c", queries).stdout.split() == ["shop", "PONG", "old-shop"]


def test_a_dev_container_gives_its_inside_and_nothing_of_the_host(tmp_path):
    files = {".devcontainer/devcontainer.json": DEVCONTAINER, "test_a.py": ""}

    config = drafted(tmp_path, files)

    assert config.image == "example.test/team/python-dev:3"
    assert "./generate 'a b'" in shlex.split(config.setup)
    assert config.env["MODE"] == "$$5"
    assert config.env["PATH"] == "$HOME/venv/bin:$PATH:/workspace/bin"
    assert "host" not in repr(config).lower()
    assert "TOKEN, onCreateCommand, postCreateCommand" in noted(tmp_path, files)


def test_a_stock_dev_container_gives_only_its_version(tmp_path):
    container = '{"image": "mcr.microsoft.com/devcontainers/python:1-3.13-bookworm"}'

    config = drafted(tmp_path, {".devcontainer.json": container, "test_a.py": ""})

    assert (config.image, config.tools) == (None, {"python": "3.13"})
