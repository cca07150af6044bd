"""Shell commands, in the foreground and as background jobs."""

import json
import re
import secrets
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import anyio
from anyio.abc import ByteReceiveStream
from pydantic import Field

from dshd.policy.actions import Action, RunLine
from dshd.sandbox import Exit, Limits, Refused, Sandbox, SandboxLost
from dshd.sandbox.client import CommandOptions
from dshd.sandbox.worker.excerpt import Excerpt
from dshd.tools.base import Arguments, CallContext, Relay, Tool, absolute
from dshd.tools.in_sandbox import patch_command
from dshd.tools.seen_files import digest_of
from dshd.tools.text import decode, visible
from dshd.wire.events.loop import Seen, ToolOutput

DEFAULT_TIMEOUT = 300
_DAY = 86_400
_LONGEST_ARGUMENT = 30_000  # characters; Linux takes 128 KiB in one argument
_CAT = re.compile(r"(?<![\w-])cat[ \t]([^|;&<>()\n]{1,4096})")
_MOST_PRINTED = 20  # files of one command
# No stand-in for `docker` can say this, since suites skip their tests only where there is none.
_CALLS_DOCKER = re.compile(r"\bdocker(-compose)?: ((command )?not found|No such file)")
_NO_DOCKER = (
    "There is no Docker in the sandbox. To run a database or another server here, the user can "
    "name it in `packages` and start it under [services] in .dshd/config.toml. To use one on their "
    "machine, they can pass --allow-net localhost:PORT."
)

COMMAND_ENV = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",  # accepts the message that git proposes
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    # Python would run stale bytecode after an edit that keeps the file's size and second.
    "PYTHONDONTWRITEBYTECODE": "1",
}


def command_result(output: str, ending: Exit, limits: Limits, note: str = "") -> ToolOutput:
    """The result of a command that has ended. `note` replaces the usual account of its end."""
    if _CALLS_DOCKER.search(output):
        output = with_note(output, _NO_DOCKER)
    return ToolOutput(
        outcome="timeout" if ending.timed_out else "interrupted" if ending.stopped else "ok",
        content=with_note(output, note or explain_ending(ending, limits)) or "[No output.]",
        exit_code=ending.exit_code,
        signal=ending.signal,
        memory_killed=ending.memory_killed or None,
    )


def job_result(output: str, ending: Exit | None, limits: Limits) -> ToolOutput:
    """However the job ended, the call that asked about it went well."""
    if ending is None:
        return ToolOutput(content=with_note(output, "Still running."))
    note = f"The job has ended. {explain_ending(ending, limits) or 'Exit code 0.'}"
    return command_result(output, ending, limits, note).model_copy(update={"outcome": "ok"})


def with_refusals(result: ToolOutput, sandbox: Sandbox) -> ToolOutput:
    """Adds why connections were refused, which a program's own error seldom says."""
    content = result.content
    for note in sandbox.refusals.take():
        content = with_note(content, f"Network: {note}")
    return result.model_copy(update={"content": content})


def with_note(output: str, note: str) -> str:
    if not note:
        return output
    return output.removesuffix("\n") + f"\n[{note}]" if output else f"[{note}]"


def explain_ending(ending: Exit, limits: Limits) -> str:
    """What the model needs to know of how a command ended; nothing if all went well."""
    notes = []
    if ending.timed_out:
        notes.append("Timed out and was stopped. Give it a longer `timeout`, or use `background`.")
    elif ending.stopped:
        notes.append("Stopped before it had finished.")
    elif ending.over_limit == "processes":
        notes.append(f"Killed: it reached the limit of {limits.processes} processes and threads.")
    elif ending.over_limit == "disk":
        notes.append(
            f"Killed: the sandbox's disk is full (its limit is {limits.disk.human_readable()}). "
            "Delete files to make room."
        )
    elif ending.exit_code:
        by = f", killed by signal {ending.signal}" if ending.signal else ""
        notes.append(f"Exit code {ending.exit_code}{by}.")
    if ending.memory_killed:
        limit = limits.memory.human_readable()
        notes.append(f"Out of memory: a process was killed at the sandbox's limit of {limit}.")
    return " ".join(notes)


class BashArguments(Arguments):
    command: str
    cwd: str | None = Field(None, description="The folder to start in.")
    timeout: float | None = Field(
        None, gt=0, le=_DAY, description=f"Seconds. Default {DEFAULT_TIMEOUT}; none for a job."
    )
    background: bool = Field(False, description="Start it as a job and return at once.")


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a fresh bash shell: `cd` and variables do not carry over. There is no "
        "terminal and no input. Returns stdout and stderr together; long output is cut in the "
        "middle and saved whole in a file. Use `background` for servers and watchers."
    )
    arguments = BashArguments
    call_kind = "execute"
    title_arguments = ("command",)

    def actions(self, arguments: BashArguments, cwd: str) -> Sequence[Action]:
        return [RunLine(arguments.command, absolute(arguments.cwd, cwd))]

    def subject(self, arguments: BashArguments) -> str:
        rest = arguments.model_dump(exclude={"command"}, exclude_defaults=True)
        return f"# {json.dumps(rest)}\n{arguments.command}" if rest else arguments.command

    async def run(self, arguments: BashArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        with sandbox.refusals.watching() as questions:
            output = await self._run(arguments, context, sandbox)
        if questions and (output.exit_code or output.outcome != "ok"):
            await sandbox.refusals.await_answers(questions, context.stop)
        if output.outcome == "ok" and not arguments.background:
            cwd = absolute(arguments.cwd, context.cwd)
            if seen := await _printed(sandbox, arguments.command, cwd, output.content):
                output = output.model_copy(update={"seen": seen})
        return with_refusals(output, sandbox)

    async def _run(
        self, arguments: BashArguments, context: CallContext, sandbox: Sandbox
    ) -> ToolOutput:
        argv = await _argv(sandbox, arguments.command)
        cwd = absolute(arguments.cwd, context.cwd)
        timeout = arguments.timeout
        env = COMMAND_ENV | patch_command() if "apply_patch" in arguments.command else COMMAND_ENV
        if arguments.background:
            job = await sandbox.start_job(argv, cwd=cwd, env=env, timeout=timeout)
            return ToolOutput(content=f"Started {job}. Use job_output and job_kill with it.")
        if context.relay:
            options = CommandOptions(cwd=cwd, env=env, timeout=timeout)
            output, ending = await _relay(sandbox, argv, options, context.stop, context.relay)
            return command_result(output, ending, sandbox.limits)
        result = await sandbox.run(
            argv,
            cwd=cwd,
            env=env,
            timeout=timeout or DEFAULT_TIMEOUT,
            stop=context.stop,
            preview=context.preview,
        )
        return command_result(result.output, result, sandbox.limits)


async def _printed(sandbox: Sandbox, command: str, cwd: str, output: str) -> tuple[Seen, ...]:
    """The files that `cat` printed whole. A file counts only if all its lines are in the output."""
    names: list[str] = []
    for words in _CAT.findall(command)[:_MOST_PRINTED]:
        with suppress(ValueError):
            names += [word for word in shlex.split(words) if not word.startswith("-")]
    seen = []
    for name in names[:_MOST_PRINTED]:
        with suppress(Refused, SandboxLost):
            path = absolute(name, cwd)
            content = await sandbox.read_file(path, len(output.encode(errors="replace")))
            lines = visible(decode(content)).splitlines()
            if all(line in output for line in lines):
                shown = 1, len(lines), len(lines)
                seen.append(Seen(path=path, digest=digest_of(content), how="shown", lines=shown))
    return tuple(seen)


async def _argv(sandbox: Sandbox, command: str) -> list[str]:
    if len(command) <= _LONGEST_ARGUMENT or "\0" in command:  # the sandbox refuses a NUL
        return ["bash", "-c", "--", command]
    script = f"/tmp/dshd-command-{secrets.token_hex(4)}"
    await sandbox.write_file(script, command.encode(errors="replace"))
    return ["bash", "-c", f'eval -- "$(cat {script}; rm {script})"']


async def _relay(
    sandbox: Sandbox,
    argv: Sequence[str],
    options: CommandOptions,
    stop: anyio.Event,
    relay: Relay,
) -> tuple[str, Exit]:
    excerpt = Excerpt()

    async def pass_on(name: Literal["stdout", "stderr"], stream: ByteReceiveStream) -> None:
        async for data in stream:
            excerpt.add(data)
            await relay(name, data)

    async def obey_stop() -> None:
        await stop.wait()
        process.stop()
        await process.wait()
        await anyio.sleep(1)  # a reader that has stalled cannot hold up a cancel
        relays.cancel_scope.cancel()

    async with sandbox.spawn(argv, **options) as process:
        await process.stdin.aclose()
        try:
            async with anyio.create_task_group() as relays:
                relays.start_soon(obey_stop)
                async with anyio.create_task_group() as streams:
                    streams.start_soon(pass_on, "stdout", process.stdout)
                    streams.start_soon(pass_on, "stderr", process.stderr)
                await process.wait()
                relays.cancel_scope.cancel()
        except* (SandboxLost, Refused):
            pass  # raised again below, outside any group
        return excerpt.text(), await process.wait()


class JobArguments(Arguments):
    job: str = Field(max_length=100, description="The name that `bash` returned.")


class JobOutputArguments(JobArguments):
    wait: float = Field(0, ge=0, le=3600, description="Seconds to wait for the job to end.")


class JobOutput(Tool[JobOutputArguments]):
    name = "job_output"
    description = "What a background job has printed since you last asked, and whether it runs."
    arguments = JobOutputArguments
    call_kind = "execute"
    title_arguments = ("job",)
    needs_allow = False  # policy decided on the job when it started

    async def run(self, arguments: JobOutputArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        report = await sandbox.job_output(arguments.job, arguments.wait, context.stop)
        result = job_result(report.output, report.exit, sandbox.limits)
        if context.stop.is_set() and report.exit is None:
            result = result.model_copy(update={"outcome": "interrupted"})
        return with_refusals(result, sandbox)


class JobKill(Tool[JobArguments]):
    name = "job_kill"
    description = "Stop a background job and all that it started."
    arguments = JobArguments
    call_kind = "execute"
    title_arguments = ("job",)
    needs_allow = False

    async def run(self, arguments: JobArguments, context: CallContext) -> ToolOutput:
        sandbox = await context.sandbox()
        report = await sandbox.kill_job(arguments.job)
        return with_refusals(job_result(report.output, report.exit, sandbox.limits), sandbox)
