"""Project images on the engine: a base image, a tree, and what `setup` made of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from dshd.sandbox import Engine, EngineError
from dshd.sandbox.images import inspect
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
    details = await inspect(engine, base) or {"Config": {}}
    known = dict(entry.partition("=")[::2] for entry in details["Config"].get("Env") or ())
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
        from docker.errors import APIError

        # The SDK's own call gives up after a minute, which a large image needs.
        query = {"container": container, "repo": REPOSITORY, "tag": tag.partition(":")[2]}
        url = f"{api.base_url}/v{api.api_version}/commit"
        response = api.post(url, params=query, json=config, timeout=None)
        if not response.ok:
            raise APIError("commit", response, response.text)
        return str(response.json()["Id"])

    image = await engine.call(request, abandon=True)
    return ProjectImage(image, Stock(stock.tree, stock.head, indexed=False), built_code)


async def prune(engine: Engine, root: Path) -> set[str]:
    """Remove a project's older images, unless they are in use. Give the trees of the newest."""
    labels = [*engine.owner, f"{PROJECT_LABEL}={root}"]
    found: list[dict[str, Any]] = await engine.call(
        lambda api: api.images(filters={"label": labels})
    )
    tagged = (image for image in found if REPOSITORY in str(image["RepoTags"]))
    kept = sorted(tagged, key=lambda image: -image["Created"])[:_KEPT]
    for image in found:
        if image not in kept:
            await remove_image(engine, image["Id"])
    return {image["Labels"][TREE_LABEL] for image in kept}


async def remove_image(engine: Engine, image: str) -> None:
    with suppress(EngineError):
        await engine.call(lambda api: api.remove_image(image, noprune=True))
