"""The checks of `dshd doctor`, as a program that prints one JSON line for each."""

import json
import os
import shutil
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio

from dshd.agent.extensions.tracing import can_trace, wants_traces
from dshd.agent.turn_config import configured_plugins, dialects_of, tools_of
from dshd.config.limits import GIB
from dshd.config.models import resolve_model
from dshd.config.paths import Home
from dshd.config.project import ProjectConfig, load_project_config
from dshd.config.settings import UserConfig, load_user_config
from dshd.config.socket import open_state_file
from dshd.config.trust import is_trusted
from dshd.egress import Keyring
from dshd.llm import ModelClient, ModelError, RequestEncoder
from dshd.policy import DEFAULT_PRESET, load_policy
from dshd.sandbox import Backend, Backends, Sandbox
from dshd.sandbox.limits import LimitGuard
from dshd.sandbox.programs import PYTHON
from dshd.tools.toolbox import Toolbox
from dshd.wire.api import Check
from dshd.wire.base import to_json
from dshd.wire.errors import DshdError, UsageError, ungrouped
from dshd.wire.events.loop import RequestHeader
from dshd.wire.events.sandbox import LimitsUnenforced
from dshd.wire.messages import Prompt
from dshd.wire.options import Options
from dshd.workspace import locate
from dshd.workspace.snapshot_repo import bytes_in, check_git

_SECONDS = 60
_SESSION = "doctor"
_LOW_DISK = 2 * GIB
_MAKE_ROOM = "Make room: `dshd gc` frees what dshd no longer needs."


class Note(DshdError):
    """A finding that is worth knowing, and does not fail its check."""


class Doctor:
    """Each public method is a check. It returns what it found, or raises a cause and cure."""

    def __init__(self, options: Options) -> None:
        self.waiting_for = ""  # what the check that is under way last said of its progress
        self._options = options
        self._home = Home.find()
        self._backend: Backend | None = None  # once it has answered
        self._unenforced: list[str] | None = None  # once a sandbox has started
        self._root: Path | None = None
        self._subfolder = ""
        self._config, self._project = UserConfig(), ProjectConfig()

    async def git(self) -> str:
        return f"{check_git()}."

    async def config(self) -> str:
        with suppress(UsageError):  # outside a project, only the user's own files are checked
            location = await locate(Path.cwd())
            self._root, self._subfolder = location.root, location.subfolder
        self._config = load_user_config(self._home)
        await configured_plugins(self._home)
        if self._root is None:
            return "Yours is valid. This folder is no project."
        self._project = load_project_config(self._home, self._root)
        return f"Yours is valid, and so is that of {self._root}."

    async def policy(self) -> str:
        choice = self._options.policy or DEFAULT_PRESET
        policy = load_policy(
            self._home, self._root or self._home.config, choice, subfolder=self._subfolder
        )
        if policy.warnings:
            raise Note(" ".join(policy.warnings), "`dshd policy check` has the details.")
        return f"It loads on top of {choice}, and its tests pass."

    async def secrets(self) -> str:
        trusted = self._root is None or is_trusted(self._home, self._root)
        keys = Keyring.read(self._config.secrets, os.environ, trusted=trusted).all
        if problems := [key.problem for key in keys if key.problem]:
            cures = dict.fromkeys(each.cure for each in problems)
            raise Note(" ".join(each.cause for each in problems), " ".join(cures))
        return " ".join(f"{key.name} goes to {key.reach}." for key in keys) or "You have set none."

    async def tracing(self) -> str:
        if not wants_traces(os.environ):
            return "No OTEL_* variable asks for traces."
        if not can_trace():
            raise Note(
                "OTEL_* variables ask for traces, and the OpenTelemetry SDK is not installed.",
                'In dshd\'s source, run `pip install ".[otel]"`.',
            )
        return "Turns are exported as your OTEL_* variables say."

    async def engine(self) -> str:
        backend = Backends(self._home).named_by(os.environ)
        found = await backend.describe()
        self._backend = backend
        return found

    async def image(self) -> str:
        if not (backend := self._backend):
            raise Note("Not checked.", "Mend the engine first.")
        chosen = self._options.image or os.environ.get("DSHD_IMAGE")
        name = chosen or self._project.image or self._config.image
        additions = self._project.packages, self._project.tools
        if not await backend.images.is_built(name, *additions):
            raise Note(
                f"The sandbox image{f' from {name}' if name else ''} is not built yet.",
                "The first task builds it, and so does `dshd exec -- true`.",
            )
        tag = await backend.images.ensure(name, os.environ, self._note_wait, *additions)
        free = await self._free_in_sandbox(backend, tag)
        found = f"A sandbox starts from {tag}, with {free / 1e9:,.1f} GB of disk free."
        if free < _LOW_DISK:
            raise DshdError(found, _MAKE_ROOM)
        return found

    async def limits(self) -> str:
        def note(warning: LimitsUnenforced) -> None:
            raise Note(warning.why, warning.cure)

        if self._unenforced is None:
            raise Note("Not checked.", "It takes a working engine and image.")
        LimitGuard(self._config.sandbox, note).check(self._unenforced)
        return "A sandbox is held to its limits on memory, CPU and processes."

    async def model(self) -> str:
        config = self._config
        model = resolve_model(config.model, config.profiles, self._options.model, os.environ)
        access, plugins = await model.access(), await configured_plugins(self._home)
        tools = Toolbox(tools_of(plugins)).specs  # some models answer only when they get none
        while True:
            header = RequestHeader(route=model.route_for(_SESSION), system="", tools=tools)
            request = RequestEncoder(header, dialects_of(plugins)).encode(
                [Prompt("Reply with OK.")]
            )
            try:
                async with ModelClient() as client, client.stream(request, access) as batches:
                    await anext(batches)
                return f"{header.route.model} answers at {header.route.base_url}."
            except ModelError as error:
                if not (plainer := model.heeding(error.cause, _SESSION)):
                    raise
                model = plainer

    async def disk(self) -> str:
        state = self._home.state
        open_state_file(self._home, "daemon.log").close()
        free = shutil.disk_usage(state).free
        found = f"{state} holds {bytes_in([state]) / 1e6:,.0f} MB, with {free / 1e9:,.1f} GB free."
        if free < _LOW_DISK:
            raise DshdError(found, _MAKE_ROOM)
        return found

    def _note_wait(self, line: str) -> None:
        self.waiting_for = line.removesuffix(" Waiting.")

    async def _free_in_sandbox(self, backend: Backend, tag: str) -> int:
        ask = "import shutil; print(shutil.disk_usage('/workspace').free)"
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                sandbox = await Sandbox.create(
                    backend, tasks, tag, self._config.sandbox, progress=self._note_wait
                )
                self._unenforced = sandbox.unenforced
                try:
                    result = await sandbox.run([*PYTHON, ask])
                finally:
                    await sandbox.remove()
        if not result.output.strip().isdecimal():
            raise DshdError(f"Commands fail in {tag}: {result.output}", "Try another --image.")
        return int(result.output)


async def _outcome(doctor: Doctor, check: Callable[[], Awaitable[str]]) -> Check:
    name, doctor.waiting_for = check.__name__, ""
    try:
        with anyio.fail_after(_SECONDS):
            return Check(name=name, status="ok", found=await check())
    except Note as note:
        return Check(name=name, status="note", found=note.cause, cure=note.cure)
    except DshdError as error:
        return Check(name=name, status="failed", found=error.cause, cure=error.cure)
    except TimeoutError:
        found, cure = f"No answer came in {_SECONDS} s.", "Check that it runs, and can be reached."
        if doctor.waiting_for:
            found = f"It was not done in {_SECONDS} s. {doctor.waiting_for}"
            cure = "`dshd exec -- true` waits longer."
        return Check(name=name, status="failed", found=found, cure=cure)


async def main(options: Options) -> None:
    doctor = Doctor(options)
    sandbox = (doctor.engine, doctor.image, doctor.limits)
    settings = (doctor.config, doctor.policy, doctor.secrets, doctor.tracing)
    for check in (doctor.git, *settings, *sandbox, doctor.model, doctor.disk):
        print(to_json(await _outcome(doctor, check)), flush=True)
    os._exit(0)  # a thread may still be waiting for an engine that hangs


if __name__ == "__main__":
    anyio.run(main, Options.model_validate(json.loads(sys.argv[1])))
