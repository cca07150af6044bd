"""How a sandbox's container is locked down, and how the worker gets into it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dshd.config.limits import Limits
from dshd.sandbox.attachment import Attachment
from dshd.sandbox.engine import Engine
from dshd.sandbox.programs import BUNDLE_RUNNER, bundle
from dshd.sandbox.recipes import USER

if TYPE_CHECKING:
    from docker import APIClient

_LIMITS_LABEL = "dshd.limits"
_CPU_PERIOD = 100_000

_WORKER_MODULES = (
    *("frames", "excerpt", "loop", "link", "cgroup", "processes"),
    *("streams", "capture", "command", "running", "files", "sockets", "main"),
)


def worker_program() -> bytes:
    return bundle(Path(__file__).with_name("worker"), *_WORKER_MODULES)


async def create(engine: Engine, image: str, limits: Limits, labels: Mapping[str, str]) -> str:
    config = {
        "Image": image,
        "Entrypoint": BUNDLE_RUNNER,
        "Cmd": [limits.model_dump_json()],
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
    return await engine.create(config)


async def limits_of(engine: Engine, container_id: str) -> Limits:
    details = await engine.call(lambda api: api.inspect_container(container_id))
    return Limits.model_validate_json(details["Config"]["Labels"][_LIMITS_LABEL])


async def start(engine: Engine, container_id: str) -> Attachment:
    def attach_and_start(api: "APIClient") -> Any:
        # In this order, or the SDK may lose the first output.
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        handle: Any = api.attach_socket(container_id, streams)
        try:
            api.start(container_id)
        except BaseException:
            handle._response.close()
            raise
        return handle

    handle = await engine.call(attach_and_start)
    # The SDK gives a TLS socket as it is, and any other inside a file object.
    return Attachment(getattr(handle, "_sock", handle), release=handle._response.close)
