"""Deleting a pushed image from its registry, which a Docker engine cannot do."""

import re
from http import HTTPStatus
from urllib.request import parse_http_list, parse_keqv_list

import anyio.to_thread
import httpx
from docker.auth import INDEX_NAME, load_config, resolve_repository_name
from docker.errors import DockerException

from dshd.sandbox.backend import BackendError
from dshd.wire.errors import root_cause

_SECONDS = 10
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")  # where an engine pushes without TLS


async def delete_image(reference: str) -> None:
    """`reference` is like `host/path:tag@digest`. The login is that of `docker login`."""
    name, _, digest = reference.partition("@")
    try:
        status = await anyio.to_thread.run_sync(_delete, name, digest, abandon_on_cancel=True)
        if httpx.codes.is_success(status) or status == HTTPStatus.NOT_FOUND:
            return
        why = f"it answers {status} {httpx.codes.get_reason_phrase(status)}"
    except (httpx.HTTPError, DockerException, ValueError, LookupError) as error:
        why = str(root_cause(error))
    raise BackendError(
        f"The image {name} has a project's files, and stays in its registry ({why}).",
        "Delete it there, or give the registry a retention rule.",
    )


def _delete(name: str, digest: str) -> int:
    registry, path = resolve_repository_name(name.rpartition(":")[0])
    host = "registry-1.docker.io" if registry == INDEX_NAME else registry
    is_local = bool(_LOOPBACK.fullmatch(host))
    url = f"{'http' if is_local else 'https'}://{host}/v2/{path}/manifests/{digest}"
    with httpx.Client(timeout=_SECONDS, trust_env=not is_local) as client:
        answer = client.delete(url)
        if answer.status_code != HTTPStatus.UNAUTHORIZED:
            return answer.status_code
        scheme, _, details = answer.headers.get("www-authenticate", "").partition(" ")
        if scheme.lower() != "bearer":
            return client.delete(url, auth=_login(registry)).status_code
        wanted = parse_keqv_list(parse_http_list(details))
        realm = wanted.pop("realm")
        if not (is_local or realm.startswith("https://")):  # the password would travel in the open
            return answer.status_code
        grant = client.get(realm, params=wanted, auth=_login(registry))
        if not grant.is_success:
            return answer.status_code
        token = grant.json().get("token") or grant.json()["access_token"]
        return client.delete(url, headers={"Authorization": f"Bearer {token}"}).status_code


def _login(registry: str) -> httpx.Auth:
    entry = load_config().resolve_authconfig(registry) or {}
    login = {key.lower(): value for key, value in entry.items()}  # a helper's have capitals
    if "password" not in login:
        return httpx.Auth()
    return httpx.BasicAuth(login["username"], login["password"])
