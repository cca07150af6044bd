"""The servers that a project's tests need, started inside each sandbox."""

from collections.abc import Mapping

import anyio

from dshd.config.project import Service
from dshd.environment.errors import SetupFailed
from dshd.sandbox import Sandbox

_POLL_SECONDS = 0.05
_TAIL_CHARACTERS = 1500


async def start_services(sandbox: Sandbox, services: Mapping[str, Service]) -> None:
    """In the order written, each once the one before is ready. They end with the container."""
    for name, service in services.items():
        await _start(sandbox, name, service)


async def _start(sandbox: Sandbox, name: str, service: Service) -> None:
    job = await sandbox.start_job(["bash", "-ec", service.run])
    deadline = anyio.current_time() + service.timeout
    output = ""

    def failure(what: str, more: str = "") -> SetupFailed:
        lines = (output + more)[-_TAIL_CHARACTERS:].splitlines()
        return SetupFailed(
            f"The service `{name}` {what}." + "".join(f"\n  {line}" for line in lines) + "\n",
            f"Check [services.{name}] in .dshd/config.toml. It runs as a user without root.",
        )

    while True:
        await anyio.sleep(_POLL_SECONDS)
        left = max(deadline - anyio.current_time(), 1)
        probe = await sandbox.run(["bash", "-ec", service.ready or ":"], timeout=left)
        report = await sandbox.job_output(job)
        output = (output + report.output)[-_TAIL_CHARACTERS:]
        if report.exit and report.exit.exit_code:  # with 0, it may have gone into the background
            raise failure(f"ended with exit code {report.exit.exit_code}")
        if probe.exit_code == 0:
            return
        if anyio.current_time() > deadline:
            raise failure(f"was not ready within {service.timeout:g} s", probe.output)
