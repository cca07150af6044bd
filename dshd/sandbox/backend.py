"""What dshd needs of the place where sandboxes run. tests/sandbox/conformance checks each one.

A container runs `programs.BUNDLE_RUNNER`, with its limits in JSON as the one argument, as its first
process and as `USER`. It has processes and a root file system of its own, no network but loopback,
and nothing of the host's. It stops when its stream is closed, and keeps its files while it exists.
"""

import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from dshd.config.agents import AgentConfig
from dshd.config.limits import Limits
from dshd.wire.errors import DshdError
from dshd.wire.events.sandbox import Endpoint

USER = "1000:1000"
HOME = "/home/agent"
PROCESS = secrets.token_hex(6)  # tells this daemon's containers from what an earlier one left

Progress = Callable[[str], None]  # is given a line at a time, on the event loop


def quietly(line: str) -> None:
    """The `Progress` of work that nobody watches."""


class BackendError(DshdError):
    """The back end does not answer, or cannot do what is needed."""


class ContainerGone(DshdError):
    """The container has been removed, and its files with it."""


class SandboxLost(DshdError):
    """The container has stopped. What was running in it may or may not have had its effect."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The sandbox was lost: {reason}.")
        self.reason = reason

    def again(self) -> "SandboxLost":
        """A copy for one more caller to raise."""
        return type(self)(self.reason)


class Disrupted(SandboxLost):
    """It was evicted or cut off, which says nothing about what was running in it."""


class Refused(DshdError):
    """One call failed, but the sandbox still works. `code` is like "ENOENT"."""

    def __init__(self, cause: str, code: str) -> None:
        super().__init__(cause)
        self.code = code


@dataclass(frozen=True)
class ContainerInfo:
    id: str
    image: str
    created: float
    running: bool
    size: int
    from_this_process: bool


@dataclass(frozen=True)
class ImageInfo:
    id: str
    labels: Mapping[str, str]
    tags: Sequence[str]


class WorkerStream(Protocol):
    """The standard input and output of a container's first process."""

    def send(self, data: bytes) -> None:
        """Queue bytes without waiting. The channel's flow control bounds the queue."""

    async def keep_sending(self) -> None:
        """Write what `send` could not write at once, until cancelled."""

    async def receive(self) -> bytes:
        """Some output, or nothing at its end."""

    async def why_ended(self) -> SandboxLost: ...

    def close(self) -> None: ...


class Images(Protocol):
    """The images that a back end's containers start from."""

    async def ensure(
        self,
        name: str | None,
        env: Mapping[str, str],
        progress: Progress,
        packages: Sequence[str] = (),
        tools: Mapping[str, str] | None = None,
        agent: AgentConfig | None = None,
    ) -> str:
        """The tag of an image that can run the worker, pulled and built as need be.

        `name` is None for the base, a toolchain such as "node", or any image of the user's.
        `packages` and `tools` are added to it, as a project's config names them, and then
        another `agent`. `env` is the user's, for its package indexes.
        """

    async def is_built(
        self, name: str | None, packages: Sequence[str] = (), tools: Mapping[str, str] | None = None
    ) -> bool:
        """Whether `ensure` would have nothing to do."""

    async def find(self, tag: str) -> ImageInfo | None: ...

    async def variables(self, tag: str) -> dict[str, str]:
        """The environment that an image gives its processes."""

    async def save(self, container: str, tag: str, labels: Mapping[str, str]) -> str:
        """Make an image of a stopped container, with its variables and labels. Returns the id."""

    async def saved(self, labels: Mapping[str, str] | None = None) -> list[ImageInfo]:
        """The images that this home has saved, with these labels, newest first."""

    async def outdated(self) -> list[ImageInfo]:
        """The images that this home derived from a user's image that has since been replaced."""

    async def additions(self, apart_from: Collection[str]) -> list[ImageInfo]:
        """The images that this home built for `tools`, `packages` or agents, children first.

        Those with these tags or ids are left out, and so are those that they were made from.
        """

    async def size(self, image: ImageInfo) -> int:
        """The image's bytes, without those that it shares with its parent."""

    async def remove_unless_used(self, image: ImageInfo) -> bool: ...


class Backend(Protocol):
    """One home's containers at one endpoint. Any call may raise `BackendError`."""

    @property
    def endpoint(self) -> Endpoint: ...

    @property
    def owner(self) -> Mapping[str, str]:
        """The labels that mark a container or an image as this home's."""

    @property
    def images(self) -> Images: ...

    @property
    def durable(self) -> bool:
        """Whether a container lasts until dshd removes it. If not, work is saved as it is done."""

    async def describe(self) -> str:
        """The product and its version, for `dshd doctor`. Raises if it cannot run sandboxes."""

    async def create(
        self,
        image: str,
        limits: Limits,
        labels: Mapping[str, str],
        env: Mapping[str, str],
        progress: Progress = quietly,
    ) -> str:
        """Make a container without starting it, and return its id.

        `env` adds to the image's. `progress` is told why, if there is a wait.
        """

    async def limits(self, container: str) -> Limits:
        """The limits that a container was created with. Raises `ContainerGone`."""

    async def start(self, container: str) -> WorkerStream:
        """Start a container that is not running. Raises `ContainerGone`."""

    async def disk_used(self, container: str) -> int:
        """The bytes that a container has added to its image. This may be slow."""

    async def stop(self, container: str) -> None:
        """Make sure that a container is not running. Cannot be cancelled."""

    async def remove(self, container: str) -> None:
        """Delete a container, running or not, if it exists. Cannot be cancelled."""

    async def remove_if_stopped(self, container: str) -> bool:
        """Delete a container, or return False if it is running."""

    async def containers(
        self, ids: Collection[str] | None = None, *, sizes: bool = False
    ) -> list[ContainerInfo]:
        """This home's containers, or those of them in `ids`. Without `sizes`, each size is 0."""


@dataclass(frozen=True)
class PushedImage:
    reference: str  # with the digest, so that it always means these bytes
    architecture: str


class Workshop(Backend, Protocol):
    """A back end that builds images, and can publish them for one that does not."""

    async def push(self, image: str, tag: str) -> PushedImage:
        """Send an image to the registry that `tag` names."""

    async def delete_pushed(self, reference: str) -> None:
        """Delete an image from its registry, or raise `BackendError` to say that it stays."""

    def planned_tag(
        self,
        name: str | None,
        packages: Sequence[str],
        tools: Mapping[str, str] | None,
        agent: AgentConfig | None,
    ) -> str | None:
        """What `images.ensure` would return, without building. None for an image of the user's."""
