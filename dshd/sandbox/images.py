"""The images that sandboxes start from.

A recipe is a shell script, run as root in a container that is then committed. Unlike a Dockerfile
build on the SDK's builder, that can use the host's index settings without recording them.
"""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import anyio
import anyio.from_thread

from dshd.config.paths import shipped
from dshd.sandbox.engine import Engine
from dshd.sandbox.errors import EngineError
from dshd.wire.errors import DshdError

if TYPE_CHECKING:
    from docker import APIClient

Progress = Callable[[str], None]

USER = "1000:1000"
HOME = "/home/agent"

_PUBLIC_PARENT = "debian:bookworm-slim"
_BOOTSTRAP_PARENT = "dshd-bootstrap:latest"  # made by scripts/dev-engine where pulling fails
_CONFIG = {
    "User": USER,
    "WorkingDir": "/workspace",
    "Cmd": ["bash"],
    "Env": [
        f"PATH=/opt/venv/bin:{HOME}/.local/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
        "VIRTUAL_ENV=/opt/venv",
        f"HOME={HOME}",
        "USER=agent",
        "LANG=C.UTF-8",
    ],
}

_building: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)


async def ensure_image(
    engine: Engine, name: str | None, env: Mapping[str, str], progress: Progress
) -> str:
    """The image called `name`, pulled if need be; or with no name the base, built if need be.

    `env` is the user's environment, for its package indexes. `progress` is called on the event
    loop with one line at a time, and only when there is work to do.
    """
    if name is not None:
        if not await _exists(engine, name):
            await _pull(engine, name, progress)
        return name
    recipe = (shipped("sandbox-images") / "base.sh").read_text()
    digest = hashlib.sha256(json.dumps([recipe, _CONFIG]).encode()).hexdigest()
    tag = f"dshd-base:{digest[:12]}"
    if not await _exists(engine, tag):
        progress("Building the sandbox image. This happens once, and takes about a minute.")
        async with _building[tag]:
            if not await _exists(engine, tag):
                await build(engine, await _parent(engine, progress), recipe, tag, env, progress)
    return tag


async def _exists(engine: Engine, name: str) -> bool:
    def inspect(api: "APIClient") -> bool:
        from docker.errors import NotFound

        try:
            return bool(api.inspect_image(name))  # type: ignore[no-untyped-call]
        except NotFound:
            return False

    return await engine.call(inspect)


async def _parent(engine: Engine, progress: Progress) -> str:
    for name in (_PUBLIC_PARENT, _BOOTSTRAP_PARENT):
        if await _exists(engine, name):
            return name
    await _pull(engine, _PUBLIC_PARENT, progress)
    return _PUBLIC_PARENT


async def _pull(engine: Engine, name: str, progress: Progress) -> None:
    def pull(api: "APIClient") -> str | None:
        from docker.errors import APIError

        try:
            for update in api.pull(name, stream=True, decode=True):
                anyio.from_thread.check_cancelled()
                if "error" in update:
                    return str(update["error"])
                if not update.get("progressDetail"):
                    line = f"{update.get('status', '')} {update.get('id', '')}"
                    anyio.from_thread.run_sync(progress, line.strip())
        except APIError as error:
            return str(error.explanation)
        return None

    progress(f"Pulling {name}.")
    if failure := await engine.call(pull, abandon=True):
        raise EngineError(
            f"The image {name} is not on the engine, and pulling it failed: {failure}.",
            "Check its name and the engine's network. With no registry in reach, "
            "`scripts/dev-engine up` in dshd's source makes a parent for the base image.",
        )


async def build(
    engine: Engine, parent: str, recipe: str, tag: str, env: Mapping[str, str], progress: Progress
) -> None:
    """Run `recipe` on `parent`, with the host's network and index settings, and tag the result."""
    from dshd.sandbox import build_settings  # rarely needed, and slow to import

    config = {
        "Image": parent,
        "Cmd": ["sh", f"{build_settings.FOLDER}/run"],
        "User": "0:0",
        "HostConfig": {"NetworkMode": "host", "LogConfig": {"Type": "none"}},
    }
    last_lines: deque[str] = deque(maxlen=8)

    def run(api: "APIClient") -> int:
        api.put_archive(builder, "/", build_settings.archive(recipe, env))
        output = api.attach(builder, stream=True)
        api.start(builder)
        for line in _lines(output):
            anyio.from_thread.check_cancelled()
            last_lines.append(build_settings.without_passwords(line))
            anyio.from_thread.run_sync(progress, last_lines[-1])
        return int(api.wait(builder)["StatusCode"])

    builder = await engine.create(config)
    try:
        if await engine.call(run, abandon=True):
            raise DshdError(
                "The sandbox image could not be built:\n" + "\n".join(last_lines) + "\n",
                "Check that the engine's machine reaches Debian's and Python's package indexes.",
            )
        repository, _, version = tag.partition(":")
        # Every home shares the image, so it names none.
        committed = {**_CONFIG, "Labels": dict.fromkeys(engine.labels, "")}
        await engine.call(lambda api: api.commit(builder, repository, version, conf=committed))
    finally:
        await engine.remove(builder)


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace").strip() for line in lines if line.strip())
