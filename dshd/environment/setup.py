"""Running the project's `setup` command in a sandbox."""

from collections import deque
from collections.abc import AsyncIterator, Mapping

from anyio.abc import ByteReceiveStream

from dshd.environment.errors import SetupFailed
from dshd.environment.secrets import Secrets
from dshd.environment.styling import unstyled
from dshd.log.session import SessionLog
from dshd.sandbox import Exit, Sandbox
from dshd.sandbox.images import Progress
from dshd.wire.events.environment import SetupEnded, SetupStarted

_SECONDS = 3600
_TAIL_LINES = 25
_LONGEST_READ, _LONGEST_SHOWN = 1 << 16, 300


async def run_setup(
    sandbox: Sandbox,
    log: SessionLog,
    start: SetupStarted,
    env: Mapping[str, str],
    secrets: Secrets,
    progress: Progress,
    cure: str,
) -> None:
    """Run it to its end, or raise `SetupFailed` with the end of its output."""
    seq = log.append(start).seq
    await log.sync()
    tail: deque[str] = deque(maxlen=_TAIL_LINES)
    argv = ["bash", "-c", 'exec bash -ec "$0" setup 2>&1', start.command]
    async with sandbox.spawn(argv, env={**env, **secrets.values}, timeout=_SECONDS) as process:
        await process.stdin.aclose()
        async for line in _lines(process.stdout):
            tail.append(secrets.hide(unstyled(line))[:_LONGEST_SHOWN])
            progress(f"  {tail[-1]}")
        ending = await process.wait()
    log.append(SetupEnded(exit_code=ending.exit_code), [seq])
    refusals = [secrets.hide(note) for note in sandbox.refusals.take()]
    if ending.exit_code:
        output = "".join(f"\n  {line}" for line in tail)
        raise SetupFailed(f"`setup` {_describe(ending)}.{output}\n", " ".join([*refusals, cure]))
    await sandbox.run(["bash", "-c", "kill -KILL -1"])  # what it left running could still write


def _describe(ending: Exit) -> str:
    if ending.timed_out:
        return f"did not end within {_SECONDS // 60} minutes"
    if limit := "memory" if ending.memory_killed else ending.over_limit:
        return f"passed the sandbox's limit on {limit}, which [sandbox] in your config sets"
    return f"failed with exit code {ending.exit_code}"


async def _lines(stream: ByteReceiveStream) -> AsyncIterator[str]:
    """Whole lines, since half of one could hold half a secret. In a flood, only the latest."""
    rest = b""
    async for data in stream:
        *lines, rest = (rest + data).replace(b"\r", b"\n").rsplit(b"\n", 2 * _TAIL_LINES + 1)
        rest = rest[:_LONGEST_READ]
        for line in lines[-2 * _TAIL_LINES :]:
            if line.strip():
                yield line[:_LONGEST_READ].decode(errors="replace").rstrip()
    if rest.strip():
        yield rest.decode(errors="replace").rstrip()
