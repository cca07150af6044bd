"""Closing a pod's network, and proving that it is closed. Only dshd's own pods are ever probed.

A pod is closed if it has only loopback. It is closed too if the namespace's policies allow it
nothing, and it cannot reach a canary pod that a control pod can: many clusters ignore policies.
"""

from contextlib import suppress

import anyio

from dshd.config.limits import MIB, Limits
from dshd.sandbox.backend import BackendError, ContainerGone, Progress, quietly
from dshd.sandbox.kubernetes import policies, specs, status
from dshd.sandbox.kubernetes.access import MANIFEST
from dshd.sandbox.kubernetes.cluster import ClusterRefusal, Json
from dshd.sandbox.kubernetes.pods import Pods, name_of
from dshd.sandbox.kubernetes.specs import LINK, PROBE, PodImage

_CONNECT_SECONDS = "1.2"  # a first packet that is lost is sent again after one second
_ENFORCING_SECONDS = 1  # some network plugins apply a policy only after its pod has started
_TRIAL_LIMITS = Limits.model_validate({"memory": 64 * MIB, "cpus": 1, "disk": 16 * MIB})


class Network:
    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._tried = False
        self._gap: str | None = None  # why a pod that keeps its interface is not closed here
        self._probes: dict[str, Json] = {}
        self._trying, self._probing = anyio.Lock(), anyio.Lock()

    async def launch(
        self, image: PodImage, limits: Limits, progress: Progress, metadata: Json
    ) -> Json:
        """A sandbox's pod. It keeps to the `restricted` profile if it is closed even so."""
        async with self._trying:
            if not self._tried:
                self._gap, self._tried = await self._try_out(image, progress), True
        spec = specs.sandbox(image, limits, unplugged=bool(self._gap))
        try:
            return await self._pods.launch("sandbox", spec, progress, metadata)
        except ClusterRefusal as refusal:
            if not self._gap or "NET_ADMIN" not in refusal.said:
                raise
            raise self._refuse(f"{self._gap}, and it may not remove its interface") from refusal

    async def prove_closed(self, pod: Json) -> None:
        if gap := await self._find_gap(pod, quietly):
            raise self._refuse(gap)

    async def dismiss_probes(self) -> None:
        if not self._probing.locked():
            probes, self._probes = self._probes, {}
            for probe in probes.values():
                with suppress(BackendError):  # it ends by itself
                    await self._pods.delete(name_of(probe))

    def _refuse(self, gap: str) -> BackendError:
        self._tried = False  # by the next time, the cluster may have been mended
        namespace = self._pods.cluster.namespace
        return BackendError(
            f"A sandbox's network cannot be closed in the namespace {namespace}: {gap}. "
            "So nothing runs there.",
            f"If the cluster enforces NetworkPolicies, `kubectl -n {namespace} apply -f "
            f"{MANIFEST}`, and have no other policy select dshd's pods. If not, label the "
            "namespace pod-security.kubernetes.io/enforce=privileged.",
        )

    async def _try_out(self, image: PodImage, progress: Progress) -> str | None:
        """Look for a gap with a pod that has nothing of the user's, not even in its image."""
        bare = PodImage(image.base, image.base, image.architecture)
        spec = specs.sandbox(bare, _TRIAL_LIMITS, unplugged=False)
        pod = await self._pods.launch("sandbox", spec, progress)
        async with self._pods.deleted_on_failure(name_of(pod)):
            gap = await self._find_gap(pod, progress)
        await self._pods.delete(name_of(pod))
        if gap:
            await self.dismiss_probes()
        return gap

    async def _find_gap(self, pod: Json, progress: Progress) -> str | None:
        """Why a pod may not be closed, or None if it is."""
        if await self._pods.ask(name_of(pod), LINK, "network", "interfaces") == "lo":
            return None
        cluster = self._pods.cluster
        path = f"/apis/networking.k8s.io/v1/namespaces/{cluster.namespace}/networkpolicies"
        rules = (await cluster.request("GET", path))["items"]
        if gap := policies.opening(rules, pod["metadata"]["labels"]):
            return gap
        gap = "the control pod cannot reach the canary, so nothing is proven"
        for _ in range(3):  # a probe may have ended, been evicted, or not be listening yet
            with suppress(ContainerGone):
                canary, control = await self._working_probes(pod, progress)
                if not policies.admits_all(rules, canary["metadata"]["labels"]):
                    return "a policy shields the canary pod, so nothing is proven"
                if not await self._reaches(control, PROBE, canary):
                    continue
                if await self._reaches(pod, LINK, canary):
                    gap = "the cluster does not enforce its NetworkPolicies"
                    await anyio.sleep(_ENFORCING_SECONDS)
                elif await self._reaches(control, PROBE, canary):
                    return None
            await self._pods.get(name_of(pod))
        return gap

    async def _reaches(self, pod: Json, container: str, canary: Json) -> bool:
        addresses = [each["ip"] for each in canary["status"]["podIPs"]]
        question = ("network", "reach", _CONNECT_SECONDS, *addresses)
        return await self._pods.ask(name_of(pod), container, *question) != "blocked"

    async def _working_probes(self, sandbox: Json, progress: Progress) -> tuple[Json, Json]:
        """The canary and the control, just seen to run. An old address could be a stranger's."""
        base = sandbox["spec"]["containers"][-1]["image"]
        architecture = sandbox["spec"]["nodeSelector"].get(specs.ARCHITECTURE)
        async with self._probing:
            for role in ("canary", "control"):
                if known := self._probes.get(role):
                    if not status.fate(await self._pods.find(name_of(known))):
                        continue
                    await self._pods.delete(name_of(known))
                spec = specs.probe(PodImage(base, base, architecture))
                self._probes[role] = await self._pods.launch(role, spec, progress)
            return self._probes["canary"], self._probes["control"]
