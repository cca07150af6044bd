import base64
import socket
import ssl
import subprocess
import threading
import traceback
from contextlib import contextmanager, suppress

import anyio
import pytest

from dshd.config.models import Access
from dshd.llm import DIALECTS, ModelError, assemble, reader
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.wire.chunks import TextDelta
from dshd.wire.messages import Call, Usage
from tests.llm.support import ask, prepare, sse

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)


async def failure(client, env, **options):
    with pytest.raises(ModelError) as caught:
        await ask(client, env, **options)
    assert caught.value.cause
    assert caught.value.cure
    return caught.value


@contextmanager
def endless(opening, repeated, pause=0):
    """A server whose one answer never ends."""
    stop = threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(opening)
            while not stop.wait(pause):
                connection.sendall(repeated)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield {"DSHD_BASE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}", "DSHD_MODEL": "m"}
        stop.set()


OK = b"HTTP/1.1 200 OK\r\n\r\n"


@each_dialect
async def test_a_whole_reply_arrives(client, dialect):
    usage = Usage(input_tokens=100, output_tokens=7, cached_tokens=60)
    calls = [("bash", {"command": "ls"}), ("read", "{not json")]
    script = [Reply(["Hel", "lo"], calls, reasoning="Hm.", usage=usage, call_ids=["a"])]
    with ScriptedModel(script, dialect=dialect) as model:
        reply = await ask(client, model.env)
    assert (reply.text, reply.reasoning, reply.finish) == ("Hello", "Hm.", "stop")
    assert reply.usage == usage
    assert reply.calls == (
        Call(id="a", name="bash", arguments='{"command": "ls"}'),
        Call(id="call_0_1", name="read", arguments="{not json"),
    )
    assert model.exchanges[0].headers["authorization"] == "Bearer scripted-key"


@each_dialect
@pytest.mark.parametrize("finish", ["stop", "length", "refused"])
async def test_each_way_of_finishing_is_told_apart(client, dialect, finish):
    with ScriptedModel([Reply("So", finish=finish)], dialect=dialect) as model:
        reply = await ask(client, model.env)
    assert (reply.finish, reply.usage) == (finish, None)


@each_dialect
async def test_requests_share_a_connection(client, dialect):
    with ScriptedModel([Reply(status=500)], dialect=dialect) as model:
        await failure(client, model.env)
        await ask(client, model.env)
        await ask(client, model.env)
    assert len({exchange.client_port for exchange in model.exchanges}) == 1


async def test_a_connection_that_llama_cpp_is_about_to_close_is_not_reused(client):
    with ScriptedModel([Reply("Hi", headers={"server": "llama.cpp"})]) as model:
        await ask(client, model.env)
        await ask(client, model.env)
    assert len({exchange.client_port for exchange in model.exchanges}) == 2


@each_dialect
async def test_many_deltas_become_few_chunks(client, dialect):
    chunks = []
    with ScriptedModel([Reply(["tok "] * 20_000)], dialect=dialect) as model:
        reply = await ask(client, model.env, into=chunks)
    assert reply.text == "tok " * 20_000
    assert len(chunks) < 1000


@each_dialect
async def test_a_cut_stream_keeps_what_came_and_can_be_retried(client, dialect):
    chunks = []
    with ScriptedModel([Reply("Half", [("bash", "{}")], cut=True)], dialect=dialect) as model:
        error = await failure(client, model.env, into=chunks)
        assert (await ask(client, model.env)).text == "Done."
    assert (error.kind, error.retryable) == ("truncated", True)
    assert (assemble(chunks).text, assemble(chunks).finish) == ("Half", None)


@each_dialect
async def test_a_stalled_reply_shows_its_text_and_goes_on_when_released(client, dialect):
    with ScriptedModel([Reply("Wait", stall=True)], dialect=dialect) as model:
        async with client.stream(*await prepare(model.env)) as batches:
            assert await anext(batches) == [TextDelta(text="Wait")]
            model.wait_for_stall()
            model.release()
            assert (await anext(batches))[-1].reason == "stop"


@pytest.mark.parametrize("how", ["cancel", "leave"])
async def test_giving_up_on_a_stream_hangs_up(client, how):
    with ScriptedModel([Reply("Wait", stall=True)]) as model:
        with anyio.CancelScope() as scope:
            async with client.stream(*await prepare(model.env)) as batches:
                async for _ in batches:
                    if how == "leave":
                        break
                    scope.cancel()
        assert await anyio.to_thread.run_sync(model.exchanges[0].hung_up.wait, 30)
        assert (await ask(client, model.env)).text == "Done."


async def test_a_silent_stream_times_out(client):
    with ScriptedModel([Reply("Wait", stall=True)]) as model:
        error = await failure(client, model.env, silence_timeout=0.1)
    assert (error.kind, error.retryable) == ("silent", True)


@pytest.mark.parametrize("beat", [b": keep-alive\n\n", sse({"type": "ping"})])
async def test_keep_alives_do_not_hold_a_stream_for_ever(client, beat):
    with endless(OK, beat, pause=0.01) as env:
        assert (await failure(client, env, silence_timeout=0.15)).kind == "silent"


async def test_a_stream_left_open_after_its_end_is_finished(client):
    raw = sse({"choices": [{"delta": {"content": "Hi"}}]}, b"data: [DONE]\n\n")
    with ScriptedModel([Reply(raw=raw, stall=True)]) as model:
        assert (await ask(client, model.env)).finish == "stop"


@pytest.mark.parametrize("repeated", [b"x" * 65536, b"data: [" + b"1," * 30_000 + b"\n"])
async def test_an_endless_line_or_event_is_refused(client, repeated):
    with endless(OK + b"data: ", repeated) as env:
        error = await failure(client, env)
    assert (error.kind, error.retryable) == ("too-long", False)


async def test_an_endless_reply_is_refused(client, monkeypatch):
    monkeypatch.setattr(reader, "MAX_REPLY_BYTES", 1 << 20)
    with endless(OK, sse({"choices": [{"delta": {"content": "x" * 5000}}]})) as env:
        assert (await failure(client, env)).kind == "too-long"


async def test_an_endless_error_is_cut_short(client):
    with endless(b"HTTP/1.1 502 Bad\r\n\r\n", b"oops\x1b[2J\n" * 1000) as env:
        error = await failure(client, env)
    assert error.status == 502
    assert len(str(error)) < 1000
    assert str(error).isprintable()


async def test_a_refused_connection_names_the_address(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        error = await failure(client, {"DSHD_BASE_URL": url, "DSHD_MODEL": "m"})
    assert error.kind == "unreachable"
    assert url in error.cause
    assert "refused" in error.cause.lower()


async def test_a_redirect_is_not_followed(client):
    with ScriptedModel([]) as other:
        moved = Reply(status=307, headers={"location": f"{other.url}/chat/completions"})
        with ScriptedModel([moved]) as model:
            assert other.url in (await failure(client, model.env)).cause
    assert not other.exchanges


@pytest.mark.parametrize("status", [200, 401])
async def test_a_key_that_the_server_repeats_is_hidden(client, status):
    message = "Bad key scripted-key, or hunter22."
    error = sse({"error": {"message": message}}) if status == 200 else None
    with ScriptedModel([Reply(message, status=status, raw=error)]) as model:
        url = model.url.replace("//", "//ada:hunter%322@")
        error = await failure(client, model.env | {"DSHD_BASE_URL": url})
    assert "Bad key [hidden], or [hidden]." in error.cause
    told = "".join(traceback.format_exception(error)) + repr(error)
    assert "scripted-key" not in told
    assert "hunter" not in told
    login = base64.b64encode(b"ada:hunter22").decode()
    assert model.exchanges[0].headers["authorization"] == f"Basic {login}"


async def test_a_placeholder_key_does_not_garble_an_error(client):
    with ScriptedModel([Reply("No monkeys: key", status=401)]) as model:
        error = await failure(client, model.env | {"DSHD_API_KEY": "key"})
    assert error.cause.endswith("refused the API key (HTTP 401): No monkeys: [hidden].")


async def test_a_key_is_not_sent_to_a_url_that_it_was_not_for(client):
    with ScriptedModel([]) as model:
        request, _ = await prepare(model.env)
        async with client.stream(request, Access("https://other.test", "secret")) as batches:
            assert [batch async for batch in batches]
    assert "authorization" not in model.exchanges[0].headers


@pytest.mark.parametrize(
    ("dialect", "given", "path"),
    [
        ("chat", "", "/chat/completions"),
        ("chat", "/v1/", "/v1/chat/completions"),
        ("chat", "/v1/chat/completions", "/v1/chat/completions"),
        ("messages", "", "/v1/messages"),
        ("messages", "/v1", "/v1/messages"),
        ("responses", "/v1", "/v1/responses"),
    ],
)
async def test_base_urls_work_as_people_write_them(client, dialect, given, path):
    with ScriptedModel([], dialect=dialect) as model:
        await ask(client, model.env | {"DSHD_BASE_URL": model.url + given})
    assert model.exchanges[0].path == path


async def test_the_clients_proxy_is_used(client):
    with ScriptedModel([]) as proxy:
        env = {"DSHD_BASE_URL": "http://m.test/v1", "DSHD_MODEL": "m", "HTTP_PROXY": proxy.url}
        await ask(client, env)
    assert proxy.exchanges[0].path == "http://m.test/v1/chat/completions"


async def test_a_model_on_loopback_is_reached_without_the_proxy(client):
    with ScriptedModel([]) as proxy, ScriptedModel([]) as model:
        await ask(client, model.env | {"http_proxy": proxy.url})
    assert (len(model.exchanges), len(proxy.exchanges)) == (1, 0)


async def test_the_clients_certificates_are_trusted_and_no_others(client, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    await anyio.run_process([*make.split(), *files], stdin=subprocess.DEVNULL)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    model = ScriptedModel([])
    model._server.socket = context.wrap_socket(model._server.socket, server_side=True)
    env = model.env | {"DSHD_BASE_URL": model.url.replace("http", "https")}
    with model:
        assert (await ask(client, env | {"SSL_CERT_FILE": str(cert)})).text == "Done."
        untrusted = await failure(client, env)
        missing = await failure(client, env | {"SSL_CERT_FILE": str(tmp_path / "none.pem")})
    assert not untrusted.retryable
    assert "SSL_CERT_FILE" in untrusted.cure
    assert "none.pem" in missing.cause
