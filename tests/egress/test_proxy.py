"""Real programs in a real sandbox, and servers on the host's loopback."""

import hashlib
import shlex
import socket
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest

from dshd.egress.settings import PROXY_PORT
from dshd.egress.upstream import Outbound
from dshd.llm.scripted import Reply
from dshd.sandbox.connection import MOST_CONNECTIONS
from dshd.wire.events.loop import ToolCall, ToolResult
from dshd.wire.events.net import NetClosed, NetConnect, NetRefused
from dshd.wire.events.policy import ApprovalAsked, ApprovalDecided
from tests.support.harness import bash
from tests.support.servers import Site, serving

WAIT_FOR_GO = "until [ -e /tmp/go ]; do sleep 0.02; done"


def python(code):
    prelude = (
        "from socket import *\ndef dial(port): return create_connection(('127.0.0.1', port))\n"
    )
    return f"python -c {shlex.quote(prelude + code)}"


def script(harness, *commands):
    calls = [bash(command) if isinstance(command, str) else command for command in commands]
    used = [Reply()] * len(harness.model.bodies)
    harness.model.script = [*used, *(Reply(calls=[call]) for call in calls)]


def results(harness):
    return [result.content for result in harness.logged(ToolResult)]


async def outputs(harness, *commands, **options):
    script(harness, *commands)
    await harness.run(**options)
    return results(harness)[-len(commands) :]


async def inside(harness, command):
    sandbox = harness.session.sandbox.running
    return (await sandbox.run(["bash", "-c", command], timeout=60)).output


async def test_requests_and_tunnels_carry_bodies_whole_both_ways(harness, site):
    url = f"http://site.test:{site.port}"
    big = 5_000_000
    digest = hashlib.sha256(b"x" * big).hexdigest()
    found = await outputs(
        harness,
        f"curl -sS {url}/bytes/{big} | tee /tmp/big | sha256sum",
        f"curl -sS --proxytunnel --limit-rate 20M {url}/bytes/{big} | sha256sum",
        f"curl -sS --data-binary @/tmp/big {url}",
        f"curl -sS -X POST -T - {url} < /tmp/big",
        f"curl -sS --proxytunnel --data-binary @/tmp/big {url}",
        allow_net=["site.test"],
    )
    assert [output.split()[0] for output in found] == [digest] * 5
    connect, *_ = connects = harness.logged(NetConnect)
    assert (connect.addresses, connect.ruling.file) == (("127.0.0.1",), "--allow-net")
    assert len(connects) == 5
    assert all(big < each.sent + each.received < big * 1.01 for each in harness.logged(NetClosed))


async def test_a_program_that_reads_only_after_its_upload_hears_why_it_was_refused(harness):
    upload = "from urllib.request import urlopen\nurlopen('http://site.test', bytes(30_000_000))"
    (refused,) = await outputs(harness, python(upload))
    assert "HTTP Error 403: Forbidden (dshd)" in refused


async def test_a_connection_is_on_disk_before_it_is_made(harness, site, monkeypatch):
    connect, stored = Outbound.connect, []

    async def look_then_connect(*arguments):
        with closing(sqlite3.connect(harness.sessions.services.home.database)) as database:
            stored.append(any("net/connect" in line for line in database.iterdump()))
        await connect(*arguments)

    monkeypatch.setattr(Outbound, "connect", look_then_connect)
    await outputs(harness, f"curl -s http://site.test:{site.port}", allow_net=["site.test"])
    assert stored == [True]


async def test_no_program_reaches_what_is_not_listed(harness, site, echo, resolver):
    first, second = (
        f"GET http://{host}:{site.port}/{host} HTTP/1.1\r\nHost: other.test\r\n\r\n"
        for host in ("site.test", "other.test")
    )
    pipelined = f"s = dial({PROXY_PORT}); s.sendall({(first + second).encode()})\n"
    script(
        harness,
        python(f"dial({echo.port})"),
        f"curl -sp http://site.test:{echo.port}; curl -s --noproxy '' http://localhost:{echo.port}",
        python(pipelined + "print(s.makefile().read().count('hello'))"),
        f"for i in 1 2 3; do curl -so /dev/null http://other.test:{site.port}; done",
        f"curl -s --noproxy '*' http://localhost:{PROXY_PORT}/",
    )
    report = await harness.run(allow_net=[f"site.test:{site.port}"])
    direct, unlisted, kept_alive, retried, malformed = results(harness)
    assert "ConnectionRefusedError" in direct
    assert f"`--allow-net site.test:{echo.port}`" in unlisted
    assert f"`--allow-net localhost:{echo.port}`" in unlisted
    assert kept_alive == "1\n"
    assert retried.count("[Network: The connection to other.test") == 1
    assert "no valid target" in malformed
    assert echo.seen == []
    assert [(line, headers["host"]) for line, headers in site.seen] == [
        ("GET /site.test HTTP/1.1", f"site.test:{site.port}")
    ]
    assert resolver.asked == ["site.test"]
    repeats = [each.repeat for each in harness.logged(NetRefused) if each.host == "other.test"]
    assert repeats == [None, True, True]
    assert (len(harness.logged(ApprovalAsked)), report.exit_code) == (3, 4)


async def test_many_held_connections_make_one_prompt_for_the_turn(harness, site):
    fetch = f"curl -sS --noproxy '' http://127.0.0.1:{site.port}"
    script(harness, f"for i in $(seq 8); do {fetch} & done; wait", fetch)
    await harness.send("Go.", ask="wait")
    await harness.until(lambda: harness.logged(ApprovalAsked))
    assert await inside(harness, "echo other calls go on") == "other calls go on\n"
    assert site.seen == []
    await harness.answer(approve=True)
    assert (await harness.idle()).exit_code == 0
    assert results(harness) == ["hello\n" * 8, "hello\n"]
    assert len(harness.logged(ApprovalAsked)) == 1


async def test_a_command_that_gives_up_waits_for_the_answer_and_sends_nothing(harness, site):
    post = f"curl -s --noproxy '' -d x http://127.0.0.1:{site.port}"
    script(harness, f"{post} & {WAIT_FOR_GO}; kill $!; wait; touch /tmp/left; false")
    await harness.send("Go.", ask="wait")
    await harness.until(lambda: harness.logged(ApprovalAsked))
    await inside(harness, "touch /tmp/go; until [ -e /tmp/left ]; do sleep 0.02; done; sleep 0.3")
    assert results(harness) == []
    await harness.answer(approve=True)
    await harness.idle()
    assert "only now. Run the command again." in results(harness)[0]
    assert site.seen == []


@pytest.mark.parametrize("whole_turn", [True, False])
async def test_cancel_closes_the_ask(harness, site, whole_turn):
    script(harness, f"curl http://site.test:{site.port}")
    await harness.send("Go.", ask="wait")
    await harness.until(lambda: harness.logged(ApprovalAsked))
    if whole_turn:
        harness.session.cancel(wait=True)
    else:
        harness.session.cancel_call(harness.logged(ToolCall)[0].call_id)
    assert (await harness.idle()).reason == ("aborted" if whole_turn else "completed")
    assert [decided.closing for decided in harness.logged(ApprovalDecided)] == ["cancelled"]
    assert "cancelled before anybody answered" in results(harness)[0]
    assert site.seen == []


async def test_local_ports_follow_the_policy_and_close_with_the_turn(harness, echo):
    policy = harness.sessions.services.home.policy_file
    talk = python(
        f"s = dial({echo.port}); s.sendall(b'hi\\n'); s.shutdown(SHUT_WR)\n"
        "print(s.makefile().read(), end='')"
    )
    hold = python(f"print(dial({echo.port}).makefile().read(), end='')")
    script(harness, f"until {talk} 2>/dev/null; do sleep 0.05; done", hold, talk)
    await harness.send("Go.")
    await harness.until(lambda: len(harness.model.bodies) == 1 and harness.session.sandbox.running)
    policy.write_text(f'allow.net = ["localhost:{echo.port}"]')
    await harness.until(lambda: len(echo.seen) == 2)
    policy.write_text("")
    await harness.idle()
    allowed, held, revoked = results(harness)
    assert allowed == "ready\nhi\nbye\n"
    assert "was cut: the user changed the policy" in held
    assert "ConnectionRefusedError" in revoked

    job = bash(f"{hold}; touch /tmp/cut", background=True)
    connected = f"until grep -qi ':{echo.port:04x} 01' /proc/net/tcp*; do sleep 0.02; done"
    await outputs(harness, job, connected, allow_net=[f"127.0.0.1:{echo.port}"])
    between_turns = f"until [ -e /tmp/cut ]; do sleep 0.02; done; {talk}; curl -sS http://site.test"
    said = await inside(harness, between_turns)
    assert "ConnectionRefusedError" in said
    assert f"Failed to connect to 127.0.0.1 port {PROXY_PORT}" in said
    assert len(harness.logged(NetConnect)) == len(harness.logged(NetClosed))


async def test_a_server_started_inside_is_reached_inside(harness, site):
    (harness.project / "page").write_text("from inside\n")
    url = f"localhost:{site.port}/page"
    _, found = await outputs(
        harness,
        bash(f"python -m http.server {site.port}", background=True),
        f"until curl -s {url}; do sleep 0.05; done; curl --noproxy '' -s {url}; "
        f"curl --noproxy '' -sp {url}",
    )
    assert found == "from inside\n" * 3
    assert site.seen == harness.logged(ApprovalAsked) == harness.logged(NetConnect) == []


async def test_connections_past_the_cap_are_refused_and_room_comes_back(harness, echo, site):
    flood = python(
        f"held = [dial({echo.port}) for _ in range({MOST_CONNECTIONS + 3})]\n"
        "print(sum(s.recv(6) == b'ready\\n' for s in held))"
    )
    fetch = f"until curl -sf http://localhost:{site.port}; do sleep 0.05; done"
    ports = [f"localhost:{echo.port}", f"localhost:{site.port}"]
    flooded, later = await outputs(harness, flood, fetch, allow_net=ports)
    assert flooded.startswith(f"{MOST_CONNECTIONS}\n[Network: A connection was refused, as")
    assert later.startswith("hello\n")


async def test_a_host_that_is_down_is_named_in_the_result(harness, echo):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down, not_http, unknown = await outputs(
            harness,
            f"curl -sp http://site.test:{unused.getsockname()[1]}",
            f"curl -so /dev/null http://site.test:{echo.port}",
            "curl -so /dev/null http://nowhere.test",
            allow_net=["site.test", "nowhere.test"],
        )
    assert "is allowed, but cannot be reached (Connection refused)" in down
    assert "gave no answer in HTTP" in not_http
    assert "its name cannot be looked up" in unknown


class Upstream(Site):
    """A proxy that answers every request itself, and whose error page quotes the request."""

    def do_CONNECT(self):  # noqa: N802
        if self.path.startswith("locked"):
            return self.answer(str(self.headers).encode(), 407)
        self.server.seen.append((self.requestline, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False
        return None

    def do_DELETE(self):  # noqa: N802
        self.answer(str(self.headers).encode(), 503)


async def test_the_hosts_proxy_is_used_and_its_login_stays_on_the_host(harness, site):
    login = b64encode(b"me:hunter@2").decode()
    with serving(Upstream) as proxy:
        url = f"http://me:hunter%402@127.0.0.1:{proxy.port}"
        harness.env |= {"HTTP_PROXY": url, "https_proxy": url, "NO_PROXY": "site.test"}
        plain, tunnel, direct, locked, failed, _ = await outputs(
            harness,
            "curl -s http://far.test/a",
            "curl -sp http://far.test/b",
            f"curl -s http://site.test:{site.port}/c",
            "curl -v https://locked.test",
            "curl -i -X DELETE http://far.test/d",
            "env",
            allow_net=["far.test", "locked.test", "site.test"],
        )
    assert plain == tunnel == direct == "hello\n"
    assert "refused locked.test:443 with status 407" in locked
    assert "HTTP/1.1 503" in failed
    assert [(line, headers["proxy-authorization"]) for line, headers in proxy.seen[:3]] == [
        ("GET http://far.test/a HTTP/1.1", f"Basic {login}"),
        ("CONNECT far.test:80 HTTP/1.1", f"Basic {login}"),
        ("GET /b HTTP/1.1", None),
    ]
    assert site.seen[0][1]["proxy-authorization"] is None
    logged = "".join(event.to_json() for event in harness.session.log.recent)
    assert login not in logged
    assert "hunter" not in logged


async def test_the_hosts_own_ca_is_trusted_inside_and_its_key_stays_out(harness, secured):
    with serving(Site, secured) as server, serving(Upstream, secured) as proxy:
        url = f"https://site.test:{server.port}"
        harness.env |= {"http_proxy": f"https://127.0.0.1:{proxy.port}"}
        found = await outputs(
            harness,
            f"curl -sS {url}",
            f"wget -qO- {url}",
            python(
                f"import urllib.request as r; print(r.urlopen('{url}').read().decode(), end='')"
            ),
            "curl -sS http://far.test",
            'grep -c PRIVATE "$SSL_CERT_FILE" || true',
            allow_net=["site.test", "far.test"],
        )
    assert found == ["hello\n"] * 4 + ["0\n"]


async def test_the_hosts_mirrors_are_used_once_allowed_and_without_their_login(harness, site):
    mirror = f"http://me:hunter2@site.test:{site.port}"
    harness.env |= {"PIP_INDEX_URL": f"{mirror}/simple?key=hunter2", "npm_config_registry": mirror}
    harness.env |= {"PIP_TRUSTED_HOST": "site.test"}
    shown = "env; cat ${npm_config_globalconfig:-/dev/null}"
    fetch = "pip download --disable-pip-version-check --retries 0 some-package"
    allowed, _ = await outputs(harness, shown, fetch, allow_net=["site.test"])
    assert site.seen[0][0] == "GET /simple/some-package/ HTTP/1.1"
    assert f"registry=http://site.test:{site.port}\n" in allowed
    assert "hunter2" not in allowed
    (unlisted,) = await outputs(harness, shown, allow_net=[])
    assert f"site.test:{site.port}" not in unlisted
