"""What the model is told of how a command ended."""

from dshd.sandbox import Exit, Limits, Sandbox
from dshd.wire.events.loop import Outcome, ToolOutput


def command_result(output: str, ending: Exit, limits: Limits) -> ToolOutput:
    outcome: Outcome = "timeout" if ending.timed_out else "interrupted" if ending.stopped else "ok"
    return _ended(outcome, _with_note(output, _explain(ending, limits)) or "[No output.]", ending)


def job_result(output: str, ending: Exit | None, limits: Limits) -> ToolOutput:
    """However the job ended, the call that asked about it went well."""
    if ending is None:
        return ToolOutput(content=_with_note(output, "Still running."))
    note = f"The job has ended. {_explain(ending, limits) or 'Exit code 0.'}"
    return _ended("ok", _with_note(output, note), ending)


def with_refusals(result: ToolOutput, sandbox: Sandbox) -> ToolOutput:
    """Adds why connections were refused, which a program's own error seldom says."""
    content = result.content
    for note in sandbox.refusals.take():
        content = _with_note(content, f"Network: {note}")
    return result.model_copy(update={"content": content})


def _ended(outcome: Outcome, content: str, ending: Exit) -> ToolOutput:
    return ToolOutput(
        outcome=outcome,
        content=content,
        exit_code=ending.exit_code,
        signal=ending.signal,
        memory_killed=ending.memory_killed or None,
    )


def _with_note(output: str, note: str) -> str:
    if not note:
        return output
    return output.removesuffix("\n") + f"\n[{note}]" if output else f"[{note}]"


def _explain(ending: Exit, limits: Limits) -> str:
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
