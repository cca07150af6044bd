"""Judges a diff by a task's hidden tests, with the same defences as any verdict."""

import base64
import glob
import shlex
from typing import NamedTuple

from dshd.client import Client
from dshd.evaluation.suite import Task
from dshd.wire.api import TurnReport
from dshd.wire.errors import DshdError
from dshd.wire.events import Event
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.verify import SuiteFinished
from dshd.wire.options import Options


class Judgement(NamedTuple):
    passed: bool
    why: str
    output: str


def judge(client: Client, session: str, task: Task, patch: bytes, options: Options) -> Judgement:
    """`client` works in the task's tree with the hidden tests, so they count as the user's."""
    options = options.model_copy(update={"test": task.test, "apply": "verified"})
    outputs = []
    report: TurnReport | None = None
    for item in client.call_tool("bash", {"command": _applying(task, patch)}, session, options):
        match item:
            case Event(data=ToolResult() as result) if result.outcome != "ok" or result.exit_code:
                raise DshdError(f"The agent's diff could not be applied: {result.content}")
            case Event(data=SuiteFinished(role=role, run=run)):
                outputs.append(f"=== {role}\n{run.output}")
            case TurnReport() as report if report.message:
                raise DshdError(report.message)
    if report and report.tests:
        why = f"{report.verdict}: {report.tests.why}"
        return Judgement(report.verdict in ("verified", "exit-ok"), why, "\n".join(outputs))
    run = client.test(options).run  # the diff changed nothing
    if run.problem:
        raise DshdError(run.problem)
    return Judgement(run.ok, "The agent changed nothing that the hidden tests use.", run.output)


def _applying(task: Task, patch: bytes) -> str:
    """A command for the sandbox. The hidden tests replace the agent's files of the same names."""
    if not patch:
        return "true"
    excluded = [f"--exclude={glob.escape(path)}" for path in task.hidden_paths]
    apply = shlex.join(["git", "apply", "--whitespace=nowarn", *excluded])
    return f"base64 -d <<'END' | {apply}\n{base64.encodebytes(patch).decode()}END"
