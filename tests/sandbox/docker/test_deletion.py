"""Deleting from a registry, with each kind of login. The development cluster's asks for none."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dshd.sandbox import BackendError
from dshd.sandbox.docker.deletion import delete_image

LOGIN = base64.b64encode(b"me:secret").decode()
MANIFEST = "/v2/team/dshd-project/manifests/sha256:abc"


class Registry(BaseHTTPRequestHandler):
    def do_DELETE(self):
        server = self.server
        wanted = {"Basic": f"Basic {LOGIN}", "Bearer": "Bearer granted"}.get(server.scheme)
        if self.headers["Authorization"] == wanted:
            server.asked.append(self.path)
            self.answer(server.status)
        else:
            realm = f"http://127.0.0.1:{server.server_port}/token"
            self.answer(401, f'{server.scheme} realm="{realm}",scope="repository:x:pull,delete"')

    def do_GET(self):
        is_right = self.headers["Authorization"] == f"Basic {LOGIN}" and "delete" in self.path
        self.answer(200 if is_right else 404, body=b'{"token": "granted"}')

    def answer(self, status, challenge="", body=b""):
        self.send_response(status)
        self.send_header("WWW-Authenticate", challenge)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        host = f"127.0.0.1:{server.server_port}"
        server.image, server.asked = f"{host}/team/dshd-project:1@sha256:abc", []
        (tmp_path / "config.json").write_text(json.dumps({"auths": {host: {"auth": LOGIN}}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("scheme", "status"), [(None, 404), ("Basic", 202), ("Bearer", 202)])
async def test_an_image_is_deleted_with_dockers_login(registry, scheme, status):
    registry.scheme, registry.status = scheme, status
    await delete_image(registry.image)
    assert registry.asked == [MANIFEST]


async def test_an_image_that_stays_is_named(registry, tmp_path):
    registry.scheme, registry.status = "Bearer", 405
    with pytest.raises(BackendError, match=r"team/dshd-project:1 .* stays .*405 Method Not"):
        await delete_image(registry.image)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(BackendError, match="401 Unauthorized"):
        await delete_image(registry.image)
