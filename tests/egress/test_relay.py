"""The key relay and the model's server. A port of the host stands in for the sandbox's."""

import json
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace

import anyio
import httpx
import pytest

from dshd.approvals.gate import Gate
from dshd.config.models import resolve_model
from dshd.config.profiles import Profile
from dshd.egress import relay
from dshd.egress.model_server import ModelConnector
from dshd.llm.scripted import Reply
from dshd.llm.scripted.streams import chat
from dshd.log.progress import Progress
from dshd.policy import load_policy
from dshd.policy.live import LivePolicy
from dshd.wire.events.net import NetConnect
from dshd.wire.messages import Usage
from tests.support.servers import Site, serving

KEY = "sk-canary-0123456789abcdefghij"
USAGE = Usage(input_tokens=7, output_tokens=3)
ASK = {"stream": True, "messages": []}


class Model(Site):
    """Hangs up after a reply if asked to, as a server does with an idle connection."""

    def do_POST(self):  # noqa: N802
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.answer(b"".join(chat(Reply("Hi.", usage=USAGE), 0)))
        self.close_connection = request.get("user") == "hang up"


class Ledger:
    def __init__(self):
        self.opened, self.closed = 0, []

    async def open(self, body):
        self.opened += 1
        return self.opened

    def close(self, number, usage, error):
        self.closed.append(error or usage)


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def relay_to(harness, ledger):
    """Gives a client of the relay, under a policy that allows no connection at all."""
    services, handlers = harness.sessions.services, {}
    rules = LivePolicy(lambda: load_policy(services.home, harness.project, "read-only"))
    gate = Gate([harness.session.log], rules, services.approvals, None)

    async def accept(stream):
        async with stream:
            stream.finish = stream.aclose
            await handlers[relay.RELAY_PORT]("sandbox", stream)

    @asynccontextmanager
    async def relay_to(url, env=(), **profile):
        env = {"KEY": KEY, "PATH": harness.env["PATH"], **dict(env)}
        profile = Profile(base_url=url, model="m", **{"api_key_env": "KEY"} | profile)
        model = resolve_model("own", {"own": profile}, None, env)
        parts = ModelConnector(gate, env, services.tasks, nullcontext), model, await model.access()
        async with (
            await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(listener.serve, accept)
            port = listener.extra(anyio.abc.SocketAttribute.local_port)
            proxy = SimpleNamespace(offer=handlers.__setitem__)
            transport = httpx.AsyncHTTPTransport(verify=False)  # it need read no certificates
            async with (
                relay.relaying(proxy, "sandbox", *parts, ledger),
                httpx.AsyncClient(transport=transport) as client,
            ):
                yield lambda **more: client.post(
                    f"http://127.0.0.1:{port}/v1/chat/completions", **{"json": ASK} | more
                )
            tasks.cancel_scope.cancel()

    return relay_to


async def test_one_checked_connection_serves_until_the_server_ends_it(
    harness, relay_to, ledger, secured
):
    with serving(Model, secured) as server:
        url = f"https://site.test:{server.port}/v1"
        trusting = {"SSL_CERT_FILE": harness.env["SSL_CERT_FILE"]}
        async with relay_to(url, trusting, headers={"X-Team": "a"}) as post:
            await post(headers={"connection": "close", "authorization": "Bearer own"})
            await post(json=ASK | {"user": "hang up"})
            assert len(harness.logged(NetConnect)) == 1
            assert "Hi." in (await post()).text
        async with relay_to(url) as post:
            untrusted = await post()

    assert ledger.closed[:3] == [USAGE] * 3
    sent = {(line, headers["authorization"], headers["x-team"]) for line, headers in server.seen}
    assert sent == {("POST /v1/chat/completions HTTP/1.1", f"Bearer {KEY}", "a")}
    assert (len(server.seen), untrusted.status_code) == (3, 502)
    assert "SSL_CERT_FILE" in untrusted.json()["error"]["message"]
    assert not harness.session.log.view(Progress).used_a_service


async def test_plain_http_goes_by_the_users_proxy(relay_to):
    with serving(Model) as proxy:
        env = {"HTTP_PROXY": f"http://me:password@127.0.0.1:{proxy.port}"}
        async with relay_to("http://other.test/v1", env) as post:
            assert "Hi." in (await post()).text
    ((line, headers),) = proxy.seen
    assert line == "POST http://other.test/v1/chat/completions HTTP/1.1"
    assert headers["proxy-authorization"] == "Basic bWU6cGFzc3dvcmQ="


async def test_a_key_from_a_command_is_renewed_once(model, relay_to, ledger, tmp_path):
    refusal = Reply("Expired.", status=401)
    model.script = [refusal, Reply("Hi.", usage=USAGE), refusal, refusal]
    command = f"echo >>{tmp_path}/count; echo key-$(wc -l <{tmp_path}/count)"
    async with relay_to(model.url, api_key_env=None, api_key_command=command) as post:
        assert [(await post()).status_code for _ in range(2)] == [200, 401]
    keys = [exchange.headers["authorization"] for exchange in model.exchanges]
    assert keys == [f"Bearer key-{number}" for number in (1, 2, 2, 3)]
    assert (ledger.closed[0], ledger.closed[1].kind) == (USAGE, "auth")


async def test_faults_reach_the_program_and_the_ledger(model, relay_to, ledger, monkeypatch):
    monkeypatch.setattr(relay, "LARGEST_REQUEST", 1000)
    model.script = [
        Reply("Slow down.", status=429, headers={"retry-after": "7", "x-account": "mine"}),
        Reply("Moved.", status=307, headers={"location": "http://other.test/"}),
        Reply("Half", cut=True),
        Reply("Half", stall=True),
    ]
    async with relay_to(model.url, silence_timeout=0.3) as post:
        limited, moved = await post(), await post()
        for _ in range(2):
            with pytest.raises(httpx.RemoteProtocolError):
                await post()
        large = await post(json=ASK | {"user": "x" * 20_000_000})

    assert (limited.headers["retry-after"], limited.headers.get("x-account")) == ("7", None)
    assert (moved.status_code, moved.headers.get("location")) == (307, None)
    kinds = [error.kind for error in ledger.closed]
    assert kinds == ["rate-limit", "bad-request", "truncated", "silent"]
    assert "it is larger than" in large.text


async def test_hanging_up_hides_no_tokens_and_stalling_keeps_no_place(
    harness, model, relay_to, ledger, monkeypatch
):
    async def half_a_body():
        yield b"{"
        await anyio.sleep(0.3)

    monkeypatch.setattr(relay, "CLIENT_SECONDS", 0.1)
    model.script = [Reply("Hi.", usage=USAGE, stall=True)]
    async with relay_to(model.url) as post:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(post)
            await anyio.to_thread.run_sync(model.wait_for_stall)
            tasks.cancel_scope.cancel()
        with pytest.raises(httpx.TransportError):
            await post(json=None, content=half_a_body())
        model.release()
        await harness.until(lambda: ledger.closed)
    assert ledger.closed == [USAGE]


async def test_only_a_few_requests_are_out_at_once(harness, model, relay_to, ledger):
    model.script = lambda number, _: Reply("Hi.", stall=number < relay.MOST_AT_ONCE)
    async with relay_to(model.url) as post, anyio.create_task_group() as tasks:
        for _ in range(relay.MOST_AT_ONCE + 3):
            tasks.start_soon(post)
        await harness.until(lambda: len(model.exchanges) == relay.MOST_AT_ONCE)
        await anyio.sleep(0.1)
        assert ledger.opened == relay.MOST_AT_ONCE
        while len(ledger.closed) < relay.MOST_AT_ONCE + 3:
            model.release()
            await anyio.sleep(0.01)
