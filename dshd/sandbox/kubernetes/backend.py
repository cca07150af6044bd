"""Sandboxes as pods: how they are made, started, stopped, listed and removed."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from weakref import WeakValueDictionary

import anyio

from dshd.config.limits import Limits
from dshd.config.paths import Home
from dshd.sandbox.backend import (
    PROCESS,
    BackendError,
    ContainerGone,
    ContainerInfo,
    Progress,
    Workshop,
    quietly,
)
from dshd.sandbox.disruptions import despite_disruptions
from dshd.sandbox.kubernetes import status
from dshd.sandbox.kubernetes.access import check_rights
from dshd.sandbox.kubernetes.cluster import Cluster, Json
from dshd.sandbox.kubernetes.images import IMAGE_LABEL, KubernetesImages, Origin
from dshd.sandbox.kubernetes.network import Network
from dshd.sandbox.kubernetes.pods import (
    PROCESS_LABEL,
    ROLE_LABEL,
    CannotStart,
    NoAnswer,
    Pods,
    name_of,
)
from dshd.sandbox.kubernetes.specs import KEEPER_ADDRESS, LINK, SANDBOX
from dshd.sandbox.kubernetes.stream import ExecStream
from dshd.wire.errors import ungrouped
from dshd.wire.events.sandbox import Endpoint

SILENCE_SECONDS = 180.0  # a daemon speaks every few seconds, unless it is measuring the disk

_LIMITS_NOTE = "dshd.limits"
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]{1,63}")
_ASKED_AT_ONCE = 8


class KubernetesBackend:
    durable = False  # a cluster may evict a pod at any time

    def __init__(self, endpoint: Endpoint, home: Home, workshop: Workshop) -> None:
        self.endpoint = endpoint
        self.owner = workshop.owner
        self._cluster = Cluster(endpoint.address)
        self._pods = Pods(self._cluster, self.owner, endpoint.address.get("runtime_class"))
        self._network = Network(self._pods)
        self.images = KubernetesImages(self, self._pods, workshop, home.state / "pod-images")
        self._streams: dict[str, ExecStream] = {}  # the latest to each pod
        self._creating = 0
        self._changing: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    async def describe(self) -> str:
        cluster = self._cluster
        version = (await cluster.request("GET", "/version"))["gitVersion"]
        await check_rights(cluster)
        built = "are built on Docker" if await self.images.has_engine() else "cannot be built here"
        return (
            f"Kubernetes {version} at {cluster.context}, where you have the rights that dshd needs "
            f"in the namespace {cluster.namespace}. Images {built}."
        )

    async def create(
        self,
        image: str,
        limits: Limits,
        labels: Mapping[str, str],
        env: Mapping[str, str],
        progress: Progress = quietly,
    ) -> str:
        origin = self.images.origin(image, labels, env)
        self._creating += 1
        try:
            return await despite_disruptions(lambda: self._create(origin, limits, labels, progress))
        except CannotStart:
            await self.images.doubt(origin)
            raise
        finally:
            self._creating -= 1
            await self._tidy()

    async def _create(
        self, origin: Origin, limits: Limits, labels: Mapping[str, str], progress: Progress
    ) -> str:
        shown = {name: value for name, value in labels.items() if _LABEL_VALUE.fullmatch(value)}
        metadata = {
            "labels": shown | ({IMAGE_LABEL: origin.saved.id} if origin.saved else {}),
            "annotations": {_LIMITS_NOTE: limits.model_dump_json()},
        }
        name = name_of(await self._network.launch(origin.image, limits, progress, metadata))
        self.images.origins[name] = origin
        try:
            await self.images.restore(name)
        except BaseException:
            with suppress(BackendError):
                await self.remove(name)
            raise
        return name

    async def limits(self, container: str) -> Limits:
        pod = await self._pods.get(container)
        return Limits.model_validate_json(pod["metadata"]["annotations"][_LIMITS_NOTE])

    async def start(self, container: str) -> ExecStream:
        async with self._lock(container):
            self._pods.stopped.pop(container, None)
            await self._network.prove_closed(await self._pods.get(container))
            arguments = ("relay", KEEPER_ADDRESS, str(SILENCE_SECONDS))
            _, stream = await self._pods.open(container, LINK, "link", *arguments)
        # The pod keeps its variables, so that a later daemon need not know them.
        origin = self.images.origins.get(container)
        stream.send(json.dumps(origin.env if origin else {}).encode() + b"\n")
        self._streams[container] = stream
        return stream

    async def disk_used(self, container: str) -> int:
        answer = await self._pods.ask(container, SANDBOX, "changes", "size", patient=False)
        if not re.fullmatch(r"[0-9]{1,19}", answer):  # commands can meddle with that program
            raise BackendError("The sandbox's files could not be measured.")
        return int(answer)

    async def stop(self, container: str) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock(container):
                if container in self._pods.stopped:
                    return
                try:
                    arguments = ("stop", KEEPER_ADDRESS)
                    await self._pods.ask(container, LINK, "link", *arguments, patient=False)
                except (ContainerGone, NoAnswer):  # nothing else ends a worker that is stuck
                    await self.remove(container)
                else:
                    self._streams.pop(container, None)
                    self._pods.stopped[container] = anyio.current_time()

    async def remove(self, container: str) -> None:
        self._streams.pop(container, None)
        self.images.origins.pop(container, None)
        await self._pods.delete(container)
        await self._tidy()

    async def remove_if_stopped(self, container: str) -> bool:
        async with self._lock(container):
            if await self._is_running(container):
                return False
            await self.remove(container)
            return True

    async def containers(
        self, ids: Collection[str] | None = None, *, sizes: bool = False
    ) -> list[ContainerInfo]:
        """A pod that has ended has no files left, so it is deleted and not listed."""
        found, room = [], anyio.Semaphore(_ASKED_AT_ONCE)

        async def look_at(pod: Json) -> None:
            async with room:
                if status.fate(pod):
                    await self.remove(name_of(pod))
                else:
                    found.append(await self._describe(pod, sizes=sizes))

        known = {*self.images.origins, *self._pods.stopped}
        pods = await self._pods.matching({})
        for vanished in known.difference(map(name_of, pods)):
            await self.remove(vanished)
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                for pod in pods:
                    if ids is None or name_of(pod) in ids:
                        tasks.start_soon(look_at, pod)
        return found

    async def _describe(self, pod: Json, *, sizes: bool) -> ContainerInfo:
        name, labels, size = name_of(pod), pod["metadata"]["labels"], 0
        has_files = labels[ROLE_LABEL] == "sandbox" and status.is_running(pod)
        if has_files and sizes:
            with suppress(BackendError, ContainerGone):
                size = await self.disk_used(name)
        return ContainerInfo(
            id=name,
            image=labels.get(IMAGE_LABEL) or pod["spec"]["containers"][0]["image"],
            created=datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp(),
            running=has_files and await self._is_running(name),
            size=size,
            from_this_process=labels[PROCESS_LABEL] == PROCESS,
        )

    async def _is_running(self, container: str) -> bool:
        if container in self._pods.stopped:
            return False
        if container in self._streams and self._streams[container].is_open:
            return True
        try:
            return await self._pods.ask(container, LINK, "link", "status") == "running"
        except ContainerGone:
            return False

    async def _tidy(self) -> None:
        """The probes go with the last sandbox."""
        if not (self._creating or self._streams or self.images.origins):
            await self._network.dismiss_probes()

    def _lock(self, container: str) -> anyio.Lock:
        """Or stopping a lost sandbox could hit the same pod after its restart."""
        return self._changing.setdefault(container, anyio.Lock())
