"""Real clients use a secret through the real daemon, and it goes nowhere else."""

import subprocess
from base64 import b64encode

import pytest

from dshd.llm.scripted import Reply
from tests.support.cli import docker, wait_for
from tests.support.harness import bash
from tests.support.private_host import TOKEN, OwnCa, PrivateHost, token_in
from tests.support.servers import Site

CANARIES = [b"Zq81", b64encode(f"me:{TOKEN}".encode())]
SEARCH = "env; cat /proc/[0-9]*/environ; tar c /dev/shm /tmp /home /workspace 2>/dev/null"


@pytest.fixture
def hosts(own_dshd, tmp_path):
    """The host that the secret is for, and another that is allowed."""
    ca = OwnCa(tmp_path / "ca.pem")
    with ca.serving(PrivateHost, "localhost") as private, ca.serving(Site, "localhost") as other:
        private.repositories = tmp_path
        config = f'spare_sandboxes = 1\n[secrets.OWN_TOKEN]\nhosts = ["{private.host}"]\n'
        (own_dshd.home / "config.toml").write_text(config)
        policy = f'[allow]\nnet = ["{private.host}", "{other.host}"]\n'
        own_dshd.write({".dshd/policy.toml": policy})
        own_dshd.env |= {"OWN_TOKEN": f"{TOKEN}\r\n", "SSL_CERT_FILE": ca.file}
        yield private, other


def assert_went_nowhere(dshd, other):
    """Searches the sandbox, what images add to their base, all of dshd's files, and the model."""
    places = {"model": b"".join(dshd.model.bodies), "log": repr(dshd.log()).encode()}
    places["other host"] = repr([(line, dict(head)) for line, head in other.seen]).encode()
    mine = ("--filter", f"label=dshd.home={dshd.home}")
    images = docker("images", "-q", *mine).split()

    def search(*argv):
        found = subprocess.run(["docker", *argv, "sh", "-c", SEARCH], capture_output=True).stdout
        details = subprocess.run(["docker", "inspect", argv[-1]], capture_output=True).stdout
        places[str(argv)] = found + details
        return b"workspace/.git" in found

    # A test run's container may be on its way out, and a spare on its way in.
    wait_for(lambda: all(search("exec", each) for each in docker("ps", "-q", *mine).split()))
    assert all(search("run", "--rm", "--network=none", "--entrypoint=", each) for each in images)
    files = [path for folder in (dshd.home, dshd.project) for path in folder.rglob("*")]
    places |= {str(path): path.read_bytes() for path in files if path.is_file()}
    assert images
    assert b"dshd-OWN_TOKEN-placeholder" in places["model"]
    assert not [name for name, data in places.items() if any(each in data for each in CANARIES)]


@pytest.mark.slow
def test_pip_git_and_curl_in_setup_the_session_and_test_runs(own_dshd, model, hosts, tmp_path):
    dshd, (private, other) = own_dshd, hosts
    url, repository = f"https://{private.host}", tmp_path / "app.git"
    subprocess.run(["git", "init", "-q", "--bare", repository], check=True)
    pip = "pip install -q --disable-pip-version-check own-lib"
    dshd.env["PIP_INDEX_URL"] = f"{url}/simple"
    dshd.write(
        {
            ".dshd/config.toml": f'setup = "{pip}; echo $OWN_TOKEN >~/.kept"\n'
            'test = "python -m own_lib && curl -f $API"\n'
            f'env = {{ API = "https://me:$OWN_TOKEN@{private.host}/api" }}'
        }
    )
    commands = [
        f"{pip} --target /tmp/lib && python /tmp/lib/own_lib.py",
        f"git clone -q {url}/git/app.git /tmp/app 2>/dev/null; cd /tmp/app; "
        "head -c 2000000 /dev/urandom >big; git add big; git commit -qm pushed; "
        "git push -q origin HEAD:main && git clone -qb main $(git remote get-url origin) again "
        "&& cmp big again/big && echo same",
        f'curl -sS -H "Authorization: Bearer $(cat ~/.kept)" {url}/api',
        f"curl -sSi -u me:$OWN_TOKEN {url}/echo?head | tee echoed.txt",
        f"curl -sS --location-trusted -u me:$OWN_TOKEN {url}/echo?https://{other.host}/",
        "echo $OWN_TOKEN",
    ]
    model.script = [Reply(calls=[bash(command) for command in commands])]
    dshd("trust")

    report = dshd.json("run", "Use them.")

    with_pip, with_git, with_curl, echoed, redirected, _ = (
        result["content"] for result in dshd.data("tool/result")
    )
    assert (with_pip, with_git, with_curl) == ("private wheel\n", "same\n", "welcome 0\n")
    assert "X-Got: Basic bWU6****" in echoed
    assert redirected.startswith("hello\n")
    assert token_in(other.seen[0][1]) == "dshd-OWN_TOKEN-placeholder"
    assert report["verdict"] == "exit-ok"
    assert f"$OWN_TOKEN for {private.host}" in model.requests[0]["messages"][0]["content"]
    logged = [f"{each['method']} {each['path']}" for each in dshd.data("net/secret")]
    assert len(logged) == sum(token_in(head) == TOKEN for _, head in private.seen)
    assert "POST /git/app.git/git-receive-pack" in logged
    assert_went_nowhere(dshd, other)

    # The image and the container outlive the daemon, and hold nothing that dies with it.
    dshd("daemon", "stop")
    assert dshd("exec", "-c", "--", commands[2]).stdout == "welcome 0\n"
    unset = dshd("exec", "-c", "--", commands[2], env={"OWN_TOKEN": None})
    assert "who?" in unset.stdout
    assert "OWN_TOKEN is not in use: its variable is not set" in unset.stdout + unset.stderr


@pytest.mark.large
def test_npm_needs_only_the_scope_that_the_user_has_set(own_dshd, model, hosts, tmp_path):
    dshd, (private, other) = own_dshd, hosts
    dshd.write({".dshd/config.toml": 'tools = { node = "24" }\nsetup = "true"'})
    dshd.write({"package.json": "{}", ".gitignore": "node_modules"})
    dshd("exec", "--trust", "--", "true")  # builds the image, with the machine's own settings
    registry = f"//{private.host}/npm/"
    (tmp_path / ".npmrc").write_text(
        f"@own:registry=https:{registry}\n{registry}:_authToken={TOKEN}"
    )
    install = "npm install --no-audit --no-update-notifier --silent"
    use = "node -r @own/lib -e 0"
    dshd.write(
        {".dshd/config.toml": f'tools = {{ node = "24" }}\nsetup = "{install}"\ntest = "{use}"'}
    )
    model.script = [Reply(calls=[bash(f"{install} @own/lib && {use}"), bash("echo $OWN_TOKEN")])]

    report = dshd.json("run", "--trust", "Add it.", env={"HOME": str(tmp_path)})

    assert dshd.data("tool/result")[0]["content"] == "private tarball\n"
    assert report["verdict"] == "exit-ok"  # so `setup` fetched the new dependency for the test run
    assert_went_nowhere(dshd, other)
