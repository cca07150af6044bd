"""Sandboxes as Docker containers: how they are locked down, started, listed and removed."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from dshd.config.agents import AgentConfig
from dshd.config.limits import Limits
from dshd.config.paths import Home
from dshd.sandbox.backend import (
    PROCESS,
    USER,
    BackendError,
    ContainerInfo,
    Progress,
    PushedImage,
    quietly,
)
from dshd.sandbox.docker import recipes
from dshd.sandbox.docker.attachment import AttachedStream
from dshd.sandbox.docker.engine import (
    HOME_LABEL,
    PROCESS_LABEL,
    Engine,
    EngineRefusal,
    podman_version,
)
from dshd.sandbox.docker.images import DockerImages
from dshd.sandbox.programs import BUNDLE_RUNNER
from dshd.wire.events.sandbox import Endpoint

if TYPE_CHECKING:
    from docker import APIClient

_LIMITS_LABEL = "dshd.limits"
_CPU_PERIOD = 100_000
_PODMANS_CONFLICT = "container state improper"  # it comes with status 500


class DockerBackend:
    durable = True

    def __init__(self, endpoint: Endpoint, home: Home) -> None:
        self.endpoint = endpoint
        self.engine = Engine(endpoint, home)
        self.owner = self.engine.labels
        self.images = DockerImages(self.engine)

    async def describe(self) -> str:
        info, version = await self.engine.call(
            lambda api: (api.info(), api.version()), abandon=True
        )
        if info["OSType"] != "linux":
            raise BackendError("It runs Windows containers.", "Switch it to Linux containers.")
        product = "Podman" if podman_version(version) else "Docker"
        return f"{product} {info['ServerVersion']} on {info['OperatingSystem']}."

    async def create(
        self,
        image: str,
        limits: Limits,
        labels: Mapping[str, str],
        env: Mapping[str, str],
        progress: Progress = quietly,
    ) -> str:
        config = {
            "Image": image,
            "Entrypoint": BUNDLE_RUNNER,
            "Cmd": [limits.model_dump_json()],
            "Env": [f"{name}={value}" for name, value in env.items()],
            "UnsetEnv": ["container"],  # Podman adds that variable; Docker ignores this field
            "User": USER,
            "WorkingDir": "/",
            "Hostname": "sandbox",
            "Labels": {**labels, _LIMITS_LABEL: limits.model_dump_json()},
            "OpenStdin": True,
            "StdinOnce": True,  # when the daemon dies, the worker sees its input end
            "StopSignal": "SIGKILL",
            "Healthcheck": {"Test": ["NONE"]},
            "HostConfig": {
                "NetworkMode": "none",
                "ExtraHosts": ["sandbox:127.0.0.1"],
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges"],
                "LogConfig": {"Type": "none"},
                "Memory": limits.memory,
                "MemorySwap": limits.memory,
                "ShmSize": limits.memory // 4,
                "CpuPeriod": _CPU_PERIOD,
                "CpuQuota": round(limits.cpus * _CPU_PERIOD),
                "PidsLimit": limits.processes,
                "Ulimits": [
                    {"Name": "fsize", "Soft": limits.disk, "Hard": limits.disk},
                    {"Name": "core", "Soft": 0, "Hard": 0},
                ],
            },
        }
        return await self.engine.create(config)

    async def limits(self, container: str) -> Limits:
        details = await self.engine.call(lambda api: api.inspect_container(container))
        return Limits.model_validate_json(details["Config"]["Labels"][_LIMITS_LABEL])

    async def start(self, container: str) -> AttachedStream:
        def attach_and_start(api: "APIClient") -> Any:
            # In this order, or the SDK may lose the first output.
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            # Podman watches for its detach keys even with no terminal, and would hold a byte back.
            handle: Any = api.attach_socket(container, {**streams, "detachKeys": ""})
            try:
                api.start(container)
            except BaseException:
                handle._response.close()
                raise
            return handle

        handle = await self.engine.call(attach_and_start)
        # The SDK gives a TLS socket as it is, and any other inside a file object.
        return AttachedStream(getattr(handle, "_sock", handle), release=handle._response.close)

    async def disk_used(self, container: str) -> int:
        found = await self._list({"id": container}, sizes=True)
        return sum(each.get("SizeRw") or 0 for each in found)

    async def stop(self, container: str) -> None:
        await self.engine.end(container, lambda api: api.stop(container, timeout=0))

    async def remove(self, container: str) -> None:
        await self.engine.remove(container)

    async def remove_if_stopped(self, container: str) -> bool:
        try:
            await self.engine.end(container, lambda api: api.remove_container(container, v=True))
        except EngineRefusal as refusal:
            if refusal.status == HTTPStatus.CONFLICT or _PODMANS_CONFLICT in refusal.said:
                return False
            raise
        return True

    async def containers(
        self, ids: Collection[str] | None = None, *, sizes: bool = False
    ) -> list[ContainerInfo]:
        if ids is not None and not ids:  # to the engine, an empty filter means all
            return []
        mine = {"label": f"{HOME_LABEL}={self.engine.home}", "id": list(ids or ())}
        return [
            ContainerInfo(
                id=each["Id"],
                image=each["ImageID"],
                created=each["Created"],
                running=each["State"] == "running",
                size=each.get("SizeRw") or 0,
                from_this_process=each["Labels"].get(PROCESS_LABEL) == PROCESS,
            )
            for each in await self._list(mine, sizes=sizes)
            if self.engine.owns(each["Labels"])
        ]

    async def push(self, image: str, tag: str) -> PushedImage:
        repository, _, version = tag.rpartition(":")

        def push(api: "APIClient") -> PushedImage:
            from docker.errors import NotFound

            api.tag(image, repository, version)
            try:
                updates = list(api.push(repository, version, stream=True, decode=True))
            finally:
                with suppress(NotFound):  # another daemon has pushed the same meanwhile
                    api.remove_image(tag, noprune=True)  # only the name goes
            if digests := re.findall(r"digest: (sha256:\w+)", str(updates)):
                details = api.inspect_image(image)  # type: ignore[no-untyped-call]
                return PushedImage(f"{tag}@{digests[-1]}", details["Architecture"])
            failure = next((each["error"] for each in updates if "error" in each), "no digest came")
            raise BackendError(
                f"The image {tag} could not be pushed: {failure.rstrip('.')}.",
                "Check `registry` under [sandbox] in config.toml, and `docker login` to it.",
            )

        return await self.engine.call(push, abandon=True)

    async def delete_pushed(self, reference: str) -> None:
        from dshd.sandbox.docker.deletion import delete_image

        await delete_image(reference)

    def planned_tag(
        self,
        name: str | None,
        packages: Sequence[str],
        tools: Mapping[str, str] | None,
        agent: AgentConfig | None,
    ) -> str | None:
        if name and name not in recipes.TOOLCHAINS:
            return None
        recipe = recipes.with_additions(recipes.base(), name, packages, tools)
        return recipes.with_agent(recipe, agent).tag

    async def _list(self, filters: dict[str, Any], *, sizes: bool) -> list[dict[str, Any]]:
        try:
            return await self.engine.call(
                lambda api: list(api.containers(all=True, size=sizes, filters=filters)),
                abandon=True,
            )
        except EngineRefusal:
            if not sizes:
                raise
            return await self._list(filters, sizes=False)  # one that is being removed has none
