"""The images that pods start from. A Docker engine builds them, and a registry carries them.

A project's `setup` always runs in a pod, and what it changed there is kept as a layer. A large one
is added to its image and pushed. Any other, and every one without an engine, is sent to each pod.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from dshd.config.agents import AgentConfig
from dshd.config.limits import MIB, Limits
from dshd.sandbox.backend import Backend, BackendError, ImageInfo, Progress, Workshop, quietly
from dshd.sandbox.disruptions import despite_disruptions
from dshd.sandbox.kubernetes import layers, specs
from dshd.sandbox.kubernetes.pods import Pods, name_of
from dshd.sandbox.kubernetes.saved import SavedImage, SavedImages, is_saved_id
from dshd.sandbox.kubernetes.specs import PodImage
from dshd.wire.errors import DshdError

IMAGE_LABEL = "dshd.image"  # on a pod: the id of the saved image that it came from

WORTH_PUSHING = 16 * MIB  # a smaller layer is sent sooner than an image is pulled


@dataclass(frozen=True)
class Origin:
    """What a pod was made from, and what an image of it inherits. The cluster is not told."""

    image: PodImage
    labels: Mapping[str, str]
    env: Mapping[str, str]
    saved: SavedImage | None


class KubernetesImages:
    def __init__(self, backend: Backend, pods: Pods, workshop: Workshop, folder: Path) -> None:
        self.origins: dict[str, Origin] = {}  # of the pods that this process has made
        self._backend, self._pods, self._workshop = backend, pods, workshop
        self._registry = backend.endpoint.address.get("registry")
        self._saved = SavedImages(folder)
        self._pushed: dict[str, PodImage] = {}  # by the tag on the engine
        self._variables: dict[str, dict[str, str]] = {}
        self._busy: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._engine_has_answered = False

    async def has_engine(self) -> bool:
        """Whether images can be built and pushed."""
        if self._registry and not self._engine_has_answered:
            with suppress(BackendError):
                self._engine_has_answered = bool(await self._workshop.describe())
        return self._engine_has_answered

    async def ensure(
        self,
        name: str | None,
        env: Mapping[str, str],
        progress: Progress,
        packages: Sequence[str] = (),
        tools: Mapping[str, str] | None = None,
        agent: AgentConfig | None = None,
    ) -> str:
        if await self.has_engine():
            tag = await self._workshop.images.ensure(name, env, progress, packages, tools, agent)
            return await self._push(tag, progress)
        reference = self._ready_made(name, packages, tools, agent)
        await self._variables_of(reference, progress)  # which shows that it can be pulled
        return reference

    async def is_built(
        self, name: str | None, packages: Sequence[str] = (), tools: Mapping[str, str] | None = None
    ) -> bool:
        return not await self.has_engine() or await self._workshop.images.is_built(
            name, packages, tools
        )

    async def find(self, tag: str) -> ImageInfo | None:
        image = self._saved.find(tag)
        return ImageInfo(image.id, image.labels, [image.tag]) if image else None

    async def variables(self, tag: str) -> dict[str, str]:
        origin = self.origin(tag, {}, {})
        return {**await self._variables_of(origin.image.base, quietly), **origin.env}

    def origin(self, name: str, labels: Mapping[str, str], env: Mapping[str, str]) -> Origin:
        if saved := self._saved.find(name):
            return Origin(saved.image, {**saved.labels, **labels}, {**saved.env, **env}, saved)
        if is_saved_id(name):  # a node would look for it on Docker Hub
            raise BackendError("The project's image has just been removed.", "Try again.")
        pushed = (each for each in self._pushed.values() if each.reference == name)
        return Origin(next(pushed, PodImage(name, name)), labels, env, None)

    async def restore(self, container: str) -> None:
        """Give a new pod the part of its image that the registry does not have."""
        if (saved := self.origins[container].saved) and saved.has_layer:
            await layers.unpack(self._backend, container, self._saved.layer(saved.id))

    async def doubt(self, origin: Origin) -> None:
        """A registry may drop an image. Have this one pushed again, or built again, next time."""
        self._pushed.clear()
        if origin.saved and not origin.saved.has_layer:
            with suppress(BackendError):  # the pod's own error says more
                await self._forget(origin.saved)

    async def save(self, container: str, tag: str, labels: Mapping[str, str]) -> str:
        origin, image_id = self.origins[container], self._saved.new_id(tag)
        layer = self._saved.layer(image_id)
        try:
            await layers.pack(self._backend, container, layer)
            whole = None
            if layer.stat().st_size >= WORTH_PUSHING:
                limits = await self._backend.limits(container)
                whole = await self._push_with(origin.image, layer, limits, image_id)
            self._saved.add(
                SavedImage(
                    id=image_id,
                    tag=tag,
                    labels={**origin.labels, **labels},
                    env=dict(origin.env),
                    image=whole or origin.image,
                    has_layer=not whole,
                )
            )
        except BaseException:
            self._saved.remove(image_id)
            raise
        if whole:
            layer.unlink()
        return image_id

    async def saved(self, labels: Mapping[str, str] | None = None) -> list[ImageInfo]:
        found, tags = [], set[str]()
        for image in await anyio.to_thread.run_sync(self._saved.all):
            if (labels or {}).items() <= image.labels.items():  # only the newest has its tag
                found.append(ImageInfo(image.id, image.labels, list({image.tag} - tags)))
            tags.add(image.tag)
        return found

    async def outdated(self) -> list[ImageInfo]:
        return await self._workshop.images.outdated() if await self.has_engine() else []

    async def additions(self, apart_from: Collection[str]) -> list[ImageInfo]:
        if not await self.has_engine():
            return []
        bases = [saved.image.base if (saved := self._saved.find(n)) else n for n in apart_from]
        return await self._workshop.images.additions([_tag_on_engine(each) for each in bases])

    async def size(self, image: ImageInfo) -> int:
        if not (saved := self._saved.find(image.id)):
            return await self._workshop.images.size(image)
        return self._saved.layer(saved.id).stat().st_size if saved.has_layer else 0

    async def remove_unless_used(self, image: ImageInfo) -> bool:
        if not (saved := self._saved.find(image.id)):
            return await self._workshop.images.remove_unless_used(image)
        if await self._pods.matching({IMAGE_LABEL: image.id}):
            return False
        await self._forget(saved)
        return True

    async def _forget(self, saved: SavedImage) -> None:
        """There is one try at its registry, since many never let a client delete."""
        self._saved.remove(saved.id)
        try:
            if not saved.has_layer:
                await self._workshop.delete_pushed(saved.image.reference)
        except BackendError as error:
            logging.warning("%s", error)  # only `dshd gc` shows it
            raise

    async def _push(self, tag: str, progress: Progress) -> str:
        """Once for each daemon. It is quick if the registry has the image already."""
        async with self._busy[tag]:
            if not (image := self._pushed.get(tag)):
                progress(f"Pushing {tag} to {self._registry}.")
                pushed = await self._workshop.push(tag, f"{self._registry}/{tag}")
                image = PodImage(pushed.reference, pushed.reference, pushed.architecture)
                self._variables[image.reference] = await self._workshop.images.variables(tag)
                self._pushed[tag] = image
        return image.reference

    async def _push_with(
        self, parent: PodImage, layer: Path, limits: Limits, version: str
    ) -> PodImage | None:
        """Add a layer to an image on the engine, and push the result. None if that cannot be."""
        if parent not in self._pushed.values():
            return None
        workshop, tag = self._workshop, f"dshd-project:{version}"
        try:
            container = await workshop.create(_tag_on_engine(parent.base), limits, {}, {})
            try:
                await layers.unpack(workshop, container, layer)
                built = await workshop.images.save(container, tag, {})
            finally:
                await workshop.remove(container)
            try:
                pushed = await workshop.push(built, f"{self._registry}/{tag}")
            finally:
                await workshop.images.remove_unless_used(ImageInfo(built, {}, [tag]))
        except DshdError as error:  # it would only have saved time
            logging.warning("A project's image stays on this machine. %s", error)
            return None
        return replace(parent, reference=pushed.reference)

    def _ready_made(
        self,
        name: str | None,
        packages: Sequence[str],
        tools: Mapping[str, str] | None,
        agent: AgentConfig | None,
    ) -> str:
        """The image to use where none can be built: one that another machine has pushed."""
        planned = self._workshop.planned_tag(name, packages, tools, agent)
        if planned and self._registry:
            return f"{self._registry}/{planned}"
        if name and not (
            planned or packages or tools or (agent and (agent.install or agent.tools))
        ):
            return name
        raise BackendError(
            "The sandbox's image cannot be built for the cluster.",
            "Start a Docker engine, or name an `image` that has all that the project needs."
            if self._registry
            else "Set `registry` under [sandbox] in config.toml to one that it can pull from.",
        )

    async def _variables_of(self, reference: str, progress: Progress) -> dict[str, str]:
        async with self._busy[reference]:
            if reference not in self._variables:
                read = partial(self._read_variables, reference, progress)
                self._variables[reference] = await despite_disruptions(read)
        return self._variables[reference]

    async def _read_variables(self, reference: str, progress: Progress) -> dict[str, str]:
        spec = specs.probe(PodImage(reference, reference))
        name = name_of(await self._pods.launch("reader", spec, progress))
        try:
            return dict(json.loads(await self._pods.ask(name, specs.PROBE, "changes", "variables")))
        finally:
            await self._pods.delete(name)


def _tag_on_engine(reference: str) -> str:
    return reference.partition("@")[0].rpartition("/")[2]
