"""Project images on the engine: a base image, a tree, and what `setup` made of it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from dshd.sandbox import Engine, EngineError, inventory
from dshd.sandbox.errors import EngineRefusal
from dshd.sandbox.images import inspect
from dshd.sandbox.recipes import variables_of
from dshd.workspace.transfer import Stock

if TYPE_CHECKING:
    from docker import APIClient

PROJECT_LABEL = "dshd.project"
TREE_LABEL = "dshd.tree"
REPOSITORY = "dshd-project"

_HEAD, _BUILT_CODE = "dshd.head", "dshd.built-code"
_KEPT = 3  # for each project, so that switching between branches need not build again


@dataclass(frozen=True)
class ProjectImage:
    id: str
    stock: Stock
    built_code: str  # some of the code that `setup` made from the tree's, if it made any


async def find(engine: Engine, tag: str) -> ProjectImage | None:
    if not (details := await inspect(engine, tag)):
        return None
    labels = details["Config"]["Labels"]
    stock = Stock(labels[TREE_LABEL], labels[_HEAD], indexed=False)
    return ProjectImage(details["Id"], stock, labels[_BUILT_CODE])


async def variables(engine: Engine, base: str, env: Mapping[str, str]) -> dict[str, str]:
    """The project's `env`, with each `$NAME` that the image or an earlier line sets filled in."""
    known = variables_of(await inspect(engine, base) or {})
    for name, value in env.items():
        known[name] = Template(value).safe_substitute(known)
    return {name: known[name] for name in env}


async def commit(
    engine: Engine, container: str, tag: str, env: Mapping[str, str], stock: Stock, built_code: str
) -> ProjectImage:
    """Save a stopped container. The image takes over its labels."""
    config: dict[str, Any] = {
        "Env": [f"{name}={value}" for name, value in env.items()],
        "Labels": {TREE_LABEL: stock.tree, _HEAD: stock.head, _BUILT_CODE: built_code},
    }

    def request(api: "APIClient") -> str:
        # The SDK's own call gives up after a minute, which a large image needs.
        query = {"container": container, "repo": REPOSITORY, "tag": tag.partition(":")[2]}
        url = f"{api.base_url}/v{api.api_version}/commit"
        response = api.post(url, params=query, json=config, timeout=None)
        if not response.ok:
            raise EngineRefusal(response.status_code, response.text.strip())
        return str(response.json()["Id"])

    image = await engine.call(request, abandon=True)
    return ProjectImage(image, Stock(stock.tree, stock.head, indexed=False), built_code)


async def prune(engine: Engine, root: Path) -> set[str]:
    """Remove a project's older images, unless they are in use. Give the trees of the newest."""
    found = await inventory.project_images(engine, f"{PROJECT_LABEL}={root}")
    kept = [image for image in found if REPOSITORY in str(image.tags)][:_KEPT]
    await discard(engine, [image for image in found if image not in kept])
    return {image.labels[TREE_LABEL] for image in kept}


async def discard(engine: Engine, images: Iterable[inventory.Image]) -> None:
    for image in images:
        with suppress(EngineError):  # `dshd gc` will find it
            await inventory.remove_unless_used(engine, image)
