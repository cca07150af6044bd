"""Judging an agent's diff by a task's hidden tests."""

import base64
import shlex
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

from dshd.client import Client
from dshd.client.client import Item
from dshd.evaluation.results import UNJUDGED, Outcome
from dshd.evaluation.suite import Task
from dshd.wire.api import TurnReport
from dshd.wire.errors import DshdError
from dshd.wire.events import Event
from dshd.wire.events.loop import ToolResult
from dshd.wire.events.verify import Judged, SuiteFinished, SuiteRun
from dshd.wire.options import Options

_TRIES = 4  # a cluster may take a sandbox away at any time
_PASSING = ("verified", "exit-ok", "uncovered")
_NOT_FOUND = (126, 127)  # a shell's exit codes for a program that it cannot run


class Grade(NamedTuple):
    outcome: Outcome
    why: str
    output: str = ""
    is_final: bool = True  # if not, the tests did not run, which may be no fault of the agent's


def grade(
    client: Client,
    new_session: Callable[[], AbstractContextManager[str]],
    command: str,
    options: Options,
) -> Grade:
    """Run the `command` that makes the agent's changes, and get a verdict on them.

    `client` works in the project with the hidden tests, so they count as the user's. Tests that
    cannot be run count against the agent only if that lasts, and they do run without its changes.
    """
    for _ in range(_TRIES):
        with new_session() as session:
            call = client.call_tool("bash", {"command": command}, session, options, tested=True)
            found = grade_of(call)
        if found.is_final:
            break
        if found.outcome == "fail" and _did_not_run(run := client.test(options, fresh=True).run):
            return Grade("error", f"The hidden tests cannot be run. {run.problem}", run.output)
    return found


def grade_of(turn: Iterable[Item]) -> Grade:
    """From the events and the report of a turn that has applied the diff."""
    items = list(turn)
    events = [item.data for item in items if isinstance(item, Event)]
    if not (report := next((item for item in items if isinstance(item, TurnReport)), None)):
        return Grade("interrupted", "The daemon stopped while the work was judged.")
    if report.reason != "completed":
        why = report.message or "The judging did not come to its end."
        return Grade(UNJUDGED.get(report.reason, "error"), why)
    for result in (each for each in events if isinstance(each, ToolResult)):
        if result.outcome != "ok" or result.exit_code:
            why = f"The agent's diff could not be applied: {result.content}"
            return Grade("error", why, is_final=result.outcome != "unknown")
    if not (judged := report.tests):
        raise DshdError(f"The agent's work got no verdict. {report.exit_why or ''}".strip())
    runs = [each for each in events if isinstance(each, SuiteFinished)]
    runs.sort(key=lambda each: each.role == "final")  # whoever reads only the end must see that
    output = "\n".join(f"=== {each.role}\n{each.run.output}" for each in runs)
    is_stuck = judged.verdict == "inconclusive" and any(_did_not_run(each.run) for each in runs)
    outcome: Outcome = "pass" if judged.verdict in _PASSING else "fail"
    return Grade(outcome, _explained(judged), output, is_final=not is_stuck)


def _did_not_run(run: SuiteRun) -> bool:
    return bool(run.problem) and run.exit_code in (None, *_NOT_FOUND)


def _explained(judged: Judged) -> str:
    """A verdict's own words excuse old failures, which here are what the agent was to mend."""
    why = f"{judged.verdict}: {judged.why}"
    if (counts := judged.counts) and (failing := judged.still_failing.first + judged.broken.first):
        ran = counts.passed + counts.failed
        why = f"{counts.failed} of {ran} tests failed, such as {failing[0]}."
    return f"The agent changed nothing. {why}" if judged.tree == judged.baseline else why


def applying(task: Task, patch: bytes, changed: Collection[str]) -> str:
    """A command for the sandbox. The hidden tests replace the agent's files of the same names.

    The patch fits only the agent's own tree, as when it renames one of those files. So they go
    back to how the agent found them while it is applied.
    """
    steps = [_fed("git apply --whitespace=nowarn", patch)] if patch else []
    if replaced := [path for path in map(str, task.files("hidden")) if path in changed]:
        original, hidden = task.archive("tree", replaced), task.archive("hidden", replaced)
        removal = shlex.join(["rm", "-f", "--", *replaced])
        steps = [removal, _fed("tar -xf -", original), *steps, _fed("tar -xf -", hidden)]
    return "\n".join(["(set -e", *steps, ")"])


def _fed(command: str, data: bytes) -> str:
    """A shell command with `data` as its input."""
    return f"base64 -d <<'END-OF-DATA' | {command}\n{base64.encodebytes(data).decode()}END-OF-DATA"
