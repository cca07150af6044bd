"""The images that sandboxes start from.

A recipe is a shell script, run as root in a container that is then committed. Unlike a Dockerfile
build on the SDK's builder, that can use the host's index settings without recording them.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import anyio
import anyio.from_thread

from dshd.sandbox import recipes
from dshd.sandbox.engine import Engine
from dshd.sandbox.errors import EngineError, EngineRefusal
from dshd.sandbox.indexes import without_passwords
from dshd.sandbox.recipes import Recipe
from dshd.wire.errors import DshdError

if TYPE_CHECKING:
    from docker import APIClient

Progress = Callable[[str], None]

BUILDER_LABEL = "dshd.built-by"  # the home that may remove a shared image once it is outdated

_PUBLIC_PARENT = "debian:bookworm-slim"
_BOOTSTRAP_PARENT = "dshd-bootstrap:latest"  # made by scripts/dev-engine where pulling fails

_building: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)


async def ensure_image(
    engine: Engine,
    name: str | None,
    env: Mapping[str, str],
    progress: Progress,
    packages: Sequence[str] = (),
) -> str:
    """The tag of an image that a sandbox can start from, pulled and built as need be.

    `name` is None for the base, one of `recipes.TOOLCHAINS`, or any image of the user's.
    `packages` are system packages to add. `env` is the user's environment, for its package
    indexes. `progress` is called on the event loop, a line at a time, when there is work to do.
    """
    recipe = await _recipe(engine, name, packages)
    if recipe is None and name:
        await _pull(engine, name, progress)
        recipe = await _recipe(engine, name, packages)
    if recipe is None:
        raise EngineError(f"The image {name} has gone from the engine.", "Try again.")
    return await _ensure(engine, recipe, env, progress)


async def is_built(engine: Engine, name: str | None, packages: Sequence[str] = ()) -> bool:
    """Whether `ensure_image` would have nothing to do."""
    recipe = await _recipe(engine, name, packages)
    return bool(recipe and await inspect(engine, recipe.tag))


async def inspect(engine: Engine, name: str) -> dict[str, Any] | None:
    try:
        return await engine.call(lambda api: dict(api.inspect_image(name)))  # type: ignore[no-untyped-call]
    except EngineRefusal as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND:
            return None
        if refusal.status == HTTPStatus.BAD_REQUEST:
            raise EngineError(
                f"{name!r} is not an image's name.",
                "Give NAME[:TAG] in lower case with no spaces, such as python:3.12.",
            ) from refusal
        raise


async def _recipe(engine: Engine, name: str | None, packages: Sequence[str]) -> Recipe | None:
    """None if it is the user's own image, and the engine does not have it."""
    if not name:
        recipe = recipes.base()
    elif name in recipes.TOOLCHAINS:
        recipe = recipes.toolchain(name)
    elif details := await inspect(engine, name):
        recipe = recipes.derived(name, details)
    else:
        return None
    return recipes.with_packages(recipe, packages) if packages else recipe


async def _ensure(
    engine: Engine, recipe: Recipe, env: Mapping[str, str], progress: Progress
) -> str:
    if await inspect(engine, recipe.tag):
        return recipe.tag
    if isinstance(recipe.parent, Recipe):
        parent = await _ensure(engine, recipe.parent, env, progress)
    else:
        parent = recipe.parent or await _debian(engine, progress)
    progress(f"Building {recipe.title}. This happens once, and can take a few minutes.")
    async with _building[recipe.tag]:
        if not await inspect(engine, recipe.tag):
            await _build(engine, parent, recipe, env, progress)
    return recipe.tag


async def _debian(engine: Engine, progress: Progress) -> str:
    for name in (_PUBLIC_PARENT, _BOOTSTRAP_PARENT):
        if await inspect(engine, name):
            return name
    await _pull(engine, _PUBLIC_PARENT, progress)
    return _PUBLIC_PARENT


async def _pull(engine: Engine, name: str, progress: Progress) -> None:
    def pull(api: "APIClient") -> str | None:
        for update in api.pull(name, stream=True, decode=True):
            anyio.from_thread.check_cancelled()
            if "error" in update:
                return str(update["error"])
            if not update.get("progressDetail"):
                line = f"{update.get('status', '')} {update.get('id', '')}"
                anyio.from_thread.run_sync(progress, line.strip())
        return None

    progress(f"Pulling {name}.")
    try:
        failure = await engine.call(pull, abandon=True)
    except EngineRefusal as refusal:
        failure = refusal.said
    if failure:
        raise EngineError(
            f"The image {name} is not on the engine, and pulling it failed: {failure}.",
            "Check the engine's network. With no registry in reach, "
            "`scripts/dev-engine up` in dshd's source makes a parent for the base image."
            if name == _PUBLIC_PARENT
            else "Check its name, and that `docker pull` finds it.",
        )


async def _build(
    engine: Engine, parent: str, recipe: Recipe, env: Mapping[str, str], progress: Progress
) -> None:
    """Run `recipe` on `parent`, with the host's network and index settings, and tag the result."""
    from dshd.sandbox import build_settings  # rarely needed, and slow to import

    config = {
        "Image": parent,
        "Entrypoint": [""],  # not the image's own
        "Cmd": ["/bin/sh", f"{build_settings.FOLDER}/run"],
        "User": "0:0",
        "WorkingDir": "/",
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": {"NetworkMode": "host", "LogConfig": {"Type": "none"}},
    }
    last_lines: deque[str] = deque(maxlen=8)

    def run(api: "APIClient") -> int:
        from docker.errors import APIError

        api.put_archive(builder, "/", build_settings.archive(recipe.script, env))
        output = api.attach(builder, stream=True)
        try:
            api.start(builder)
        except APIError as error:  # such as an image with no shell
            output.close()
            last_lines.append(str(error.explanation))
            return 1
        for line in _lines(output):
            anyio.from_thread.check_cancelled()
            last_lines.append(without_passwords(line))
            anyio.from_thread.run_sync(progress, last_lines[-1])
        return int(api.wait(builder)["StatusCode"])

    builder = await engine.create(config)
    try:
        if await engine.call(run, abandon=True):
            output = "\n".join(last_lines)
            raise DshdError(f"Building {recipe.title} failed:\n{output}\n", recipe.cure)
        repository, _, version = recipe.tag.partition(":")
        # Every home shares the image, so it is labelled as belonging to none.
        labels = {**dict.fromkeys(engine.labels, ""), BUILDER_LABEL: engine.home, **recipe.labels}
        committed = {**recipe.config, "Labels": labels}
        await engine.call(lambda api: api.commit(builder, repository, version, conf=committed))
    finally:
        await engine.remove(builder)


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace").strip() for line in lines if line.strip())
