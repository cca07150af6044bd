"""The Docker engine. Its SDK blocks and is slow to import, so all use of it is in threads."""

import os
import re
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

import anyio
import anyio.to_thread

from dshd.config.paths import Home
from dshd.sandbox.contexts import docker_variables, with_address
from dshd.sandbox.errors import ContainerGone, EngineError, EngineRefusal

if TYPE_CHECKING:
    from docker import APIClient

T = TypeVar("T")

HOME_LABEL = "dshd.home"
PROCESS_LABEL = "dshd.process"
PROCESS = secrets.token_hex(6)  # tells this daemon's containers from what an earlier one left

_OLDEST_API = "1.40"
_PROBE_SECONDS = 15
_REQUEST_SECONDS = 600  # committing a large image takes minutes
_GONE = "(?i)no such container|marked for removal|removal .* in progress"

_ending: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()


class Engine:
    """The engine that `env` names, as the `docker` command reads it. Connects on first use."""

    def __init__(self, env: Mapping[str, str], home: Home) -> None:
        self.home = str(home.state)
        # Machines that share an engine may well have their homes at the same path.
        self.labels = {"dshd": "", HOME_LABEL: self.home, "dshd.machine": os.uname().nodename}
        self.owner = [f"{name}={value}" for name, value in self.labels.items() if value]
        self._env = docker_variables(env)
        self._client: APIClient | None = None
        self._connecting = threading.Lock()

    async def call(self, request: "Callable[[APIClient], T]", *, abandon: bool = False) -> T:
        """Make blocking SDK calls. Cancellation waits for them, unless they may be abandoned."""
        return await anyio.to_thread.run_sync(self._call, request, abandon_on_cancel=abandon)

    def _call(self, request: "Callable[[APIClient], T]") -> T:
        from docker.errors import APIError, DockerException
        from urllib3.exceptions import HTTPError

        try:
            return request(self._connect())
        except APIError as error:
            if re.search(_GONE, str(error)):
                raise ContainerGone("The sandbox's container has been removed.") from error
            raise EngineRefusal(error.status_code, str(error.explanation)) from error
        except (DockerException, HTTPError, OSError) as error:
            raise self._unreachable(error) from error

    def _connect(self) -> "APIClient":
        with self._connecting:
            if self._client is None:
                self._env = with_address(self._env)
                with _client(self._env, _OLDEST_API, _PROBE_SECONDS) as probe:
                    version = probe.version(api_version=False)["ApiVersion"]
                self._client = _client(self._env, version, _REQUEST_SECONDS)
            return self._client

    def _unreachable(self, error: Exception) -> EngineError:
        where = f" at {host}" if (host := self._env.get("DOCKER_HOST")) else ""
        if "Permission denied" in str(error):
            return EngineError(
                f"You may not use the Docker engine{where}.",
                "Join the `docker` group, or use rootless Docker.",
            )
        root: BaseException = error
        while cause := root.__cause__ or root.__context__:
            root = cause
        return EngineError(
            f"No Docker engine answers{where} ({root}), and dshd runs nothing outside a sandbox.",
            "Install and start Docker, or set DOCKER_HOST to an engine that runs.",
        )

    async def create(self, config: Mapping[str, Any]) -> str:
        """Create a container, labelled as this home's, from a body of the Engine API."""
        labels = {**config.get("Labels", {}), **self.labels, PROCESS_LABEL: PROCESS}
        labelled = {**config, "Labels": labels}

        def create(api: "APIClient") -> str:
            return str(api.create_container_from_config(labelled)["Id"])  # type: ignore[no-untyped-call]

        return await self.call(create)

    async def halt(self, container_id: str) -> None:
        """Make sure that a container is not running. Cannot be cancelled."""
        await self._end(container_id, lambda api: api.stop(container_id, timeout=0))

    async def remove(self, container_id: str) -> None:
        """Delete a container, running or not, if it exists. Cannot be cancelled."""
        await self._end(
            container_id, lambda api: api.remove_container(container_id, v=True, force=True)
        )

    async def remove_if_stopped(self, container_id: str) -> bool:
        """False if somebody has started it meanwhile."""
        try:
            await self._end(container_id, lambda api: api.remove_container(container_id, v=True))
        except EngineRefusal as refusal:
            if refusal.status == HTTPStatus.CONFLICT:
                return False
            raise
        return True

    async def _end(self, container_id: str, request: "Callable[[APIClient], None]") -> None:
        # In turn, or the halt of a lost sandbox could hit the same container after its restart.
        with anyio.CancelScope(shield=True), suppress(ContainerGone):
            async with _ending.setdefault(container_id, anyio.Lock()):
                await self.call(request)

    def close(self) -> None:
        """Drop the idle connections."""
        if self._client is not None:
            self._client.close()


def _client(env: dict[str, str], version: str, timeout: int) -> "APIClient":
    import docker

    client = docker.from_env(environment=env, version=version, timeout=timeout).api
    # Or REQUESTS_CA_BUNDLE would replace the engine's CA. The SDK's own version probe would run
    # before this could be set.
    client.trust_env = False
    if client.base_url.startswith("http+docker:"):  # a socket, where it keeps a pool for each URL
        client.headers["Connection"] = "close"
    return client
