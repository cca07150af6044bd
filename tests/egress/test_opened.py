"""Tunnels that are opened for a secret, with real programs in a real sandbox."""

import hashlib
import socket
from base64 import b64encode
from select import select
from socketserver import StreamRequestHandler

import pytest
from cryptography import x509

from dshd.egress.settings import CA_FILE
from dshd.llm.scripted import Reply
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.net import NetConnect, SecretSent
from tests.support import trees
from tests.support.harness import bash
from tests.support.private_host import TOKEN, OwnCa, PrivateHost, tarball, token_in
from tests.support.servers import Site, serving

CURL = 'curl -sS -H "Authorization: Bearer $OWN"'
HIDDEN = f"<Bearer {'*' * len(TOKEN)}>\n"


@pytest.fixture
def ca(harness, tmp_path):
    ca = OwnCa(tmp_path / "ca.pem")
    harness.env |= {"SSL_CERT_FILE": ca.file, "OWN": TOKEN}
    return ca


@pytest.fixture
def private(ca):
    with ca.serving(PrivateHost, "site.test") as server:
        server.url = f"https://{server.host}"
        yield server


def configure(harness, *hosts, more=""):
    config = f"spare_sandboxes = 0\n[secrets.OWN]\nhosts = {list(hosts)}\n{more}"
    harness.sessions.services.home.config_file.write_text(config)


async def outputs(harness, commands, **options):
    """The result of each command, by its name."""
    calls = [bash(each) if isinstance(each, str) else each for each in commands.values()]
    harness.model.script = [*[Reply()] * len(harness.model.bodies), Reply(calls=calls)]
    await harness.run(**{"trust": True, "allow_net": ["site.test", "other.test"]} | options)
    assert b"Zq81" not in b"".join(harness.model.bodies)
    results = harness.logged(ToolResult)[-len(calls) :]
    return {name: result.content for name, result in zip(commands, results, strict=True)}


async def test_no_kind_of_echo_gets_through_and_other_responses_are_whole(harness, private, caplog):
    configure(harness, private.host)
    echo, url = f"{CURL} {private.url}/echo", private.url
    said = await outputs(
        harness,
        {
            "head": f"{echo}?head -i",
            "split": f"{echo}?split -i",
            "gzip": f"{echo}?gzip --compressed",
            "unasked gzip": f"{echo}?gzip",
            "range": f"{echo}?range -r 0-19",
            "brotli": f"{echo}?brotli",
            "broken": f"{echo}?broken",
            "trace": f"{echo} -X TRACE",
            "archive": f"{CURL} {url}/source?application/x-tar | sha256sum",
            "stored": f"{CURL} {url}/source?binary/octet-stream | sha256sum",
            "upload": f"head -c 3000000 /dev/zero | {CURL} -T - -X POST {url}/api",
            "kept": f"{CURL} -w '%{{num_connects}} ' {url}/api {url}/last {url}/api {url}/api",
            "posts": f"{CURL} -w '%{{num_connects}} ' -d x {url}/api {url}/api",
            "no body": f"{CURL} -I -o /dev/null -w '%{{http_code}} ' {url}/simple",
            "old": f"{CURL} --http1.0 {url}/api",
        },
    )

    for kind in ("head", "split", "gzip", "unasked gzip", "range"):
        assert HIDDEN in said[kind]
        assert "sent back the secret OWN" in said[kind]
    assert "an encoding that was not asked for" in said["brotli"]
    assert "gave no answer in HTTP" in said["broken"]
    assert "does not pass on TRACE" in said["trace"]
    assert said["archive"] == said["stored"] == f"{hashlib.sha256(tarball()).hexdigest()}  -\n"
    assert said["upload"] == "welcome 3000000\n"
    assert said["kept"] == "welcome 0\n1 last\n0 welcome 0\n1 welcome 0\n0 "
    assert said["posts"] == "welcome 1\n1 welcome 1\n1 "
    assert (said["no body"], said["old"]) == ("200 ", "welcome 0\n")
    assert not caplog.records


async def test_only_the_named_requests_to_the_real_host_carry_it(harness, ca, private, tmp_path):
    with (
        ca.serving(Site, "other.test") as other,
        ca.serving(PrivateHost, "other.test") as misnamed,
        OwnCa(tmp_path / "unknown.pem").serving(PrivateHost, "site.test") as unknown,
        serving(Site) as plain,
    ):
        impostors = [f"site.test:{each.port}" for each in (misnamed, unknown, plain)]
        configure(harness, private.host, *impostors, more='methods = ["get"]\npaths = ["/api/*"]')
        url, issuer = private.url, "-v 2>&1 | grep issuer:"
        said = await outputs(
            harness,
            {
                "host header": f"{CURL} -H 'Host: other.test' {url}/api/a",
                "second request": f"{CURL} {url}/api/b {url}/admin",
                "climbing": f"{CURL} --path-as-is {url}/api/../admin",
                "method": f"{CURL} -X DELETE {url}/api/c",
                "whole url": f"{CURL} --request-target https://other.test/api {url}",
                "elsewhere": f'curl -s -A "$OWN" -d "$OWN" -o /dev/null "{url}/api/$OWN?$OWN"',
                "misnamed": f"{CURL} https://{impostors[0]}/api",
                "unknown": f"{CURL} https://{impostors[1]}/api",
                "no tls": f"{CURL} http://{impostors[2]}/api",
                "own cas": f"{CURL} --cacert /etc/ssl/certs/ca-certificates.crt {url}/api",
                "opened": f"curl {url} {issuer}",
                "not opened": f"{CURL} https://{other.host}/api {issuer}",
            },
        )

    carried = [(line, head["host"]) for line, head in private.seen if TOKEN in f"{line}{head}"]
    assert carried == [(f"GET /api/{name} HTTP/1.1", private.host) for name in "ab"]
    assert [each.path for each in harness.logged(SecretSent)] == ["/api/a", "/api/b"]
    assert f"`GET /admin` went to {private.host} without OWN: its `paths`" in said["second request"]
    assert "its `methods`" in said["method"]
    assert "must name a path" in said["whole url"]
    assert misnamed.seen == unknown.seen == []
    assert "Hostname mismatch" in said["misnamed"]
    assert "SSL_CERT_FILE" in said["unknown"]
    assert [token_in(each.seen[0][1]) for each in (plain, other)] == ["dshd-OWN-placeholder"] * 2
    assert CA_FILE in said["own cas"]
    real = x509.load_pem_x509_certificate(ca.authority.certificate).subject.rfc4514_string()
    assert real in said["not opened"]
    assert "dshd CA" in said["opened"]
    assert real not in said["opened"]


async def test_it_needs_trust_and_a_rule_and_a_job_keeps_it_from_turn_to_turn(harness, private):
    configure(harness, private.host)
    use = {"use": f"echo [$OWN]; {CURL} {private.url}/api"}
    job = f"""cp {CA_FILE} /tmp/ca; until [ -e /tmp/go ]; do sleep 0.02; done
        {CURL} --cacert /tmp/ca {private.url}/api >/tmp/half 2>&1; mv /tmp/half /tmp/done"""
    wait = "touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.02; done; cat /tmp/done"

    untrusted = await outputs(harness, use, trust=False)
    closed = await outputs(harness, use | {"job": bash(job, background=True)}, allow_net=[])
    later = await outputs(harness, {"job": wait})
    harness.env = harness.env | {"OWN": "an-expired-one"}
    expired = await outputs(harness, use)

    assert untrusted["use"].startswith("[]\nwho?\n")
    assert "OWN is not in use: the project is not trusted" in untrusted["use"]
    assert "--allow-net" in closed["use"]
    assert later["job"] == "welcome 0\n"
    assert "did not accept the secret OWN" in expired["use"]


class Tunnelling(StreamRequestHandler):
    """An upstream proxy that takes every name for loopback, and keeps all that it carries."""

    rbufsize = 0

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.seen.append(head)
        port = int(head.split()[1].rpartition(b":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (source := select(list(other), [], [])[0][0]).recv(1 << 16):
                self.server.seen.append(data)
                other[source].sendall(data)


async def test_an_upstream_proxy_sees_only_tls_and_setup_env_yields(harness, private):
    harness.sessions.services.home.config_file.write_text(
        f'setup_env = ["OWN"]\nspare_sandboxes = 0\n[secrets.OWN]\nhosts = ["{private.host}"]'
    )
    trees.write(harness.project, {".dshd/config.toml": 'setup = "echo $OWN >~/got"'})
    with serving(Tunnelling) as proxy:
        await outputs(harness, {"image": "true"})
        harness.env = harness.env | {"https_proxy": f"http://me:pass@127.0.0.1:{proxy.port}"}
        said = await outputs(harness, {"use": f"cat ~/got; {CURL} {private.url}/api"})

    assert said["use"] == "dshd-OWN-placeholder\nwelcome 0\n"
    assert harness.logged(NetConnect)[0].proxy == f"127.0.0.1:{proxy.port}"
    assert b64encode(b"me:pass") in proxy.seen[0]
    assert TOKEN.encode() not in b"".join(proxy.seen)
    assert "proxy-authorization" not in private.seen[0][1]


@pytest.mark.large
async def test_other_tls_libraries_accept_the_constrained_ca(harness, private, monkeypatch):
    monkeypatch.setattr("dshd.testing.harness._PATIENCE_SECONDS", 600)
    configure(harness, private.host)
    index = f"https://me:$OWN@{private.host}/simple"
    config = f'tools = {{ java = "21", uv = "latest" }}\nenv = {{ UV_DEFAULT_INDEX = "{index}" }}'
    fetch = """class Fetch { public static void main(String[] args) throws Exception {
        var connection = new java.net.URI(args[0]).toURL().openConnection();
        connection.setRequestProperty("Authorization", "Bearer " + System.getenv("OWN"));
        connection.getInputStream().transferTo(System.out);
    } }"""
    trees.write(harness.project, {".dshd/config.toml": config, "Fetch.java": fetch})
    said = await outputs(
        harness,
        {
            "uv": "uv pip install -q --target /tmp/lib own-lib && python /tmp/lib/own_lib.py",
            "java": f"java Fetch.java {private.url}/api",
            "wget": f"wget -qO- --user me --password $OWN {private.url}/api",
        },
    )

    assert said["uv"] == "private wheel\n"
    assert said["java"].endswith("welcome 0\n")
    assert said["wget"] == "welcome 0\n"
