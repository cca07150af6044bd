"""What one home has on an engine. Other homes' containers and images are never listed."""

from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from dshd.sandbox.engine import HOME_LABEL, PROCESS, PROCESS_LABEL, Engine
from dshd.sandbox.errors import EngineRefusal
from dshd.sandbox.images import BUILDER_LABEL, inspect
from dshd.sandbox.recipes import SOURCE_ID_LABEL, SOURCE_LABEL


@dataclass(frozen=True)
class Container:
    id: str
    image: str
    created: float
    running: bool
    size: int
    from_this_process: bool


@dataclass(frozen=True)
class Image:
    id: str
    labels: dict[str, str]
    tags: list[str]


async def containers(
    engine: Engine, *, sizes: bool = False, ids: Collection[str] | None = None
) -> list[Container]:
    """All, or only these. `sizes` makes the engine walk their files."""
    mine = {"label": engine.owner, "id": list(ids or ())}
    found = await engine.call(lambda api: api.containers(all=True, size=sizes, filters=mine))
    return [
        Container(
            id=each["Id"],
            image=each["ImageID"],
            created=each["Created"],
            running=each["State"] == "running",
            size=each.get("SizeRw") or 0,
            from_this_process=each["Labels"].get(PROCESS_LABEL) == PROCESS,
        )
        for each in found
    ]


async def project_images(engine: Engine, *labels: str) -> list[Image]:
    return await _images(engine, *engine.owner, *labels)


async def outdated_images(engine: Engine) -> list[Image]:
    """Those that this home derived from an image of the user's that has since been replaced."""
    outdated = []
    for image in await _images(engine, f"{BUILDER_LABEL}={engine.home}", SOURCE_LABEL):
        if not image.labels[HOME_LABEL]:  # else a project image, which inherits the labels
            source = await inspect(engine, image.labels[SOURCE_LABEL])
            if not source or source["Id"] != image.labels[SOURCE_ID_LABEL]:
                outdated.append(image)
    return outdated


async def own_size(engine: Engine, image: Image) -> int:
    """Without what it shares with its parent."""
    layers = await engine.call(lambda api: api.history(image.id))  # type: ignore[no-untyped-call]
    return int(layers[0]["Size"])


async def remove_unless_used(engine: Engine, image: Image) -> bool:
    try:
        # Its parents may be the user's.
        await engine.call(lambda api: api.remove_image(image.id, noprune=True))
    except EngineRefusal as refusal:
        if refusal.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            return False
        raise
    return True


async def _images(engine: Engine, *labels: str) -> list[Image]:
    """Newest first, and so each before its parent."""
    found: list[dict[str, Any]] = await engine.call(
        lambda api: api.images(filters={"label": list(labels)})
    )
    found.sort(key=lambda each: -each["Created"])
    return [Image(each["Id"], each["Labels"], each["RepoTags"] or []) for each in found]
