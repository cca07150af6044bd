"""What a person is told of events, in every client.

To show a new event, add a case to one of the functions that `describe` calls. An indented line is
an item or a quotation, which the page draws exactly as it is.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from dshd.presentation.attempts import attempt_lines
from dshd.presentation.files import (
    PATHS_LISTED,
    absent_lines,
    committed_heading,
    marked,
    note_lines,
    path_lines,
    still_held_lines,
)
from dshd.presentation.text import Line, count, one_line, visible
from dshd.presentation.verdicts import TESTS_LISTED, named_tests, run_summary, verdict_lines
from dshd.wire.api import Applied
from dshd.wire.events import Payload, loop, net, policy, sandbox, verify, workspace
from dshd.wire.events.agent import MODEL_RULE, AgentStarted
from dshd.wire.events.session import InboxDropped, SessionForked, SessionMoved

_NAMED = 4
_OUTPUT_LINES = 12
_WIDTH = 200
_TREES = {
    "working": "your files as they are",
    "final": "the result",
    "baseline": "your files as they were",
    "restored": "the result with your original tests",
    "old-code": "the agent's tests without its change",
    "widened": "the result without one of its conditions",
    "varied": "the result with a small alteration",
}
_OMISSIONS = {
    "ignored": "ignored by git",
    "secret": "looking like secrets",
    "denied": "denied by a read rule",
    "too-large": "too large",
    "unreadable": "unreadable",
    "build-output": "build output",
    "unmerged": "left on another branch or in a stash",
    "empty": "empty folders, which git cannot hold",
}
_UNANSWERED = {
    "unattended": "Denied, since nobody is there to answer. `--ask wait` waits for `dshd approve`.",
    "timeout": "Denied, since nobody answered in time.",
    "cancelled": "Cancelled before an answer.",
    "restart": "The daemon stopped before an answer.",
}


def describe(data: Payload, session: str) -> Iterator[Line]:
    """The lines for an event, if it needs any. The commands that they suggest name `session`."""
    yield from _model_lines(data)
    yield from _loop_lines(data)
    yield from attempt_lines(data)
    yield from _access_lines(data)
    yield from _test_lines(data)
    yield from _landing_lines(data, session)
    yield from _project_lines(data, session)


def as_text(data: Payload, session: str) -> str:
    """`describe` as plain text, which is empty for an event that needs no telling."""
    return visible("\n".join(text for text, _ in describe(data, session)))


class Narrator:
    """Describes a session's events in order, so that it can tell an answer from an approval."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._questions: set[str] = set()

    def lines(self, data: Payload) -> list[Line]:
        if isinstance(data, policy.ApprovalAsked) and data.kind == "question":
            self._questions.add(data.id)
        if isinstance(data, policy.ApprovalDecided) and data.id in self._questions:
            if data.why or data.closing == "approved":
                return [(f"  Answered: {data.why or 'yes'}", "green")]
            if data.closing in ("unattended", "timeout", "denied"):
                return [("  No answer, so the model goes on by its own judgement.", "yellow")]
        return list(describe(data, self._session))


def background(data: Payload) -> Iterator[Line]:
    """Lines for the page alone, where `describe` has none. A terminal tells these in other ways."""
    match data:
        case loop.RequestError(message=message):
            yield message, "red"
        case policy.PolicyDecision(verdict="deny", rulings=rulings):
            yield "Denied by policy.", "dim"
            yield from ((f"  {one.describe()}", "dim") for one in rulings if one.verdict == "deny")
        case sandbox.Admitted():
            yield "A sandbox came free.", "dim"
        case sandbox.SetupStarted(command=command, purpose=purpose):
            yield f"Setting up the {purpose}: {command}", "dim"
        case sandbox.SetupEnded(exit_code=code) if code:
            yield f"The set-up failed with exit code {code}.", "red"
        case net.NetConnect(host=host, port=port, ruling=ruling) if ruling.rule != MODEL_RULE:
            yield f"Connecting to `{host}:{port}`.", "dim"
        case net.NetForward(port=port, host_port=host_port):
            yield f"The sandbox's port {port} was opened as localhost:{host_port}.", "dim"
        case _:
            yield from _other_runs(data)


def _other_runs(data: Payload) -> Iterator[Line]:
    match data:
        case verify.SuiteStarted(role=role, command=command):
            yield _testing(role, command)
        case verify.ChecksStarted(commands=commands) if commands:
            yield f"Checking: {one_line(', '.join(commands), _WIDTH)}", "dim"
        case verify.SuiteFinished(role=role, run=run, cached=cached):
            earlier = ", from an earlier run" if cached else ""
            yield f"Tests of {_TREES[role]}: {run_summary(run)}{earlier}", "dim"


def details(data: Payload) -> tuple[str, str] | None:
    """What an event's lines leave out, as a label and a text for the page to fold away."""
    match data:
        case loop.ContextCompacted(summary=str(summary)):
            return "Summary", summary
        case verify.SuiteFinished(run=run) if run.failures or run.output:
            failures = (f"{case.id}\n{case.message or ''}".rstrip() for case in run.failures)
            return "Output", "\n\n".join([*failures, run.output])
        case verify.Judged() if any(n.count > TESTS_LISTED for n in named_tests(data).values()):
            groups = named_tests(data).items()
            return _folded_list([f"{label}: {n}" for label, names in groups for n in names.first])
        case workspace.Landed() | workspace.Undone() if len(data.changes) > PATHS_LISTED:
            return _folded_list([marked(change.status, change.path) for change in data.changes])
        case workspace.Held(paths=paths) if len(paths) > PATHS_LISTED:
            return _folded_list(paths)
        case workspace.BroughtIn() | workspace.Barred():
            told = [group for group in data.left_out if group.why in _OMISSIONS]
            if any(group.count > _NAMED for group in told):
                return _folded_list([path for group in told for path in group.paths])
    return None


def _folded_list(items: Sequence[str]) -> tuple[str, str]:
    return f"Show {len(items):,}", "\n".join(map(one_line, items))


def _model_lines(data: Payload) -> Iterator[Line]:
    match data:
        case loop.RequestError(message=message, retry_in=float(wait)):
            yield f"{message} Trying again in {_wait(wait)}.", "yellow"
        case loop.ModelNotice(kind=kind, message=message):
            yield message, "dim" if kind == "chosen" else "yellow"
        case AgentStarted(agent=name, model=model, resumed=False):
            yield f"{name} is at work, with {model}. The calls shown are its own report.", "dim"
        case loop.ContextDropped(what=what):
            yield f"Going on without the {what} that the provider refused.", "yellow"


def _wait(seconds: float) -> str:
    if seconds < loop.LONG_WAIT_SECONDS:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    length = f"{hours} h {minutes} min" if hours else f"{minutes} min"
    return f"{length}, with the sandbox stopped until then"


def _loop_lines(data: Payload) -> Iterator[Line]:
    match data:
        case InboxDropped(why=why):
            yield f"Some input was dropped. {why}", "yellow"
        case loop.TurnCancel(call_id=call):
            yield f"Cancelling {f'the call {call}' if call else 'the turn'}…", "yellow"
        case loop.ContextCompacted(summary=summary):
            done = "Dropped old tool output" if summary is None else "Summarised the conversation"
            yield f"{done} to make room.", "dim"
        case sandbox.Queued(most=most, ahead=ahead):
            limit = f"`max_sandboxes` is {most}, and all are at work"
            yield f"Waiting for a sandbox, as number {ahead + 1} in line: {limit}.", "yellow"
        case sandbox.LimitsUnenforced(why=why, cure=cure):
            yield f"{why} {cure}", "yellow"
        case loop.TaskStarted(child=child):
            yield f"  subtask: `dshd attach {child}` shows it", "dim"
        case loop.McpUnavailable(server=server, message=message):
            yield f"Going on without the MCP server {server}. {message}", "yellow"
        case loop.PluginError(plugin=plugin, seam=seam, message=message):
            yield f"The plugin {plugin} failed at {seam}: {message}", "red"


def _access_lines(data: Payload) -> Iterator[Line]:
    match data:
        case net.NetRefused(why=why, cure=cure, repeat=None):
            yield f"  {why} {cure or ''}".rstrip(), "yellow"
        case net.NetClosed(error=str(error)):
            yield f"  {error}", "yellow"
        case policy.PolicyLoaded(warnings=warnings):
            yield from ((warning, "yellow") for warning in warnings)
        case policy.PolicyError(message=message):
            yield f"{message} The last good policy stays in force.", "red"
        case policy.ApprovalShared(decided=decided):
            yield from _access_lines(decided)
        case policy.ApprovalDecided(closing=closing, scope=scope, why=why):
            done = closing.capitalize() + ("" if scope == "once" else f" for the {scope}")
            said = _UNANSWERED.get(closing) or (f"{done}: {why}" if why else f"{done}.")
            yield f"  {said}", "green" if closing == "approved" else "yellow"


def _test_lines(data: Payload) -> Iterator[Line]:
    """Runs on other trees go on side by side, or while the model talks, and are not told."""
    match data:
        case verify.SuiteStarted(role="final", rerun=True, only=only):
            which = "what failed" if only else "them all"
            yield f"Running {which} again, in case a test is flaky…", "dim"
        case verify.SuiteStarted(role="final", command=command):
            yield _testing("final", command)
        case verify.SuiteFinished(role="final", run=run, cached=False):
            yield f"  {run_summary(run)}", "dim"
            if not run.ok and not run.failures:
                lines = run.output.splitlines()[-_OUTPUT_LINES:]
                yield from ((f"  {one_line(line, _WIDTH)}", "dim") for line in lines)
        case verify.Judged():
            yield from verdict_lines(data)
        case verify.HandedBack(attempt=attempt, most=most):
            yield f"Handing the failures back to the model ({attempt} of {most}).", "yellow"


def _testing(role: verify.Role, command: str) -> Line:
    return f"Testing {_TREES[role]}: {one_line(command, _WIDTH)}", "cyan"


def _project_lines(data: Payload, session: str) -> Iterator[Line]:
    match data:
        case workspace.BroughtIn(left_out=left_out, clashes=clashes):
            yield from _left_out(left_out)
            for clash in clashes:
                yield f"Held work clashes with your version of {one_line(clash.path)}.", "yellow"
        case workspace.Barred(left_out=groups):
            yield from _left_behind(groups, session)
        case workspace.Discarded(paths=paths):
            which = "some" if data.partly else "the"
            yield f"Discarded {which} changes to {count(len(paths), 'file')}.", "yellow"
        case SessionForked(origin=origin, attempt=int(number)):
            yield f"This is attempt {number} for session {origin}.", "dim"
        case SessionForked(origin=origin, turn=turn):
            yield f"Forked from {origin} at turn {turn}.", "dim"
        case SessionMoved(project=project):
            yield f"The project has moved to {one_line(project)}.", "dim"
        case workspace.Lost(why=why):
            yield f"The sandbox is rebuilt from the last snapshot, since {why}.", "yellow"


def _landing_lines(data: Payload, session: str) -> Iterator[Line]:
    match data:
        case workspace.Landed(changes=changes) if changes:
            undo = f"`dshd undo {session}` takes it back"
            yield f"Landed {count(len(changes), 'file')} ({undo}):", "green"
            yield from changed_lines(changes, len(changes))
            yield from note_lines(data.notes)
        case workspace.Undone(changes=changes, count=total):
            what = "a landing of" if data.landing is not None else "hunks in"
            yield f"Undid {what} {count(total, 'file')}:", "yellow"
            yield from changed_lines(changes, total)
        case workspace.Branched(changes=changes) | workspace.Committed(changes=changes):
            yield committed_heading(len(changes), data.branch, data.commit, data.subject)
            yield from changed_lines(changes, len(changes))
            yield from note_lines(data.notes if isinstance(data, workspace.Branched) else ())
        case workspace.Reverted(why=why):
            yield f"A landing could not finish, and was taken back. {why}", "red"
        case workspace.Held(paths=paths, why=why, cause=cause) if paths:
            yield f"Held {count(len(paths), 'file')}. {why}", "yellow"
            yield from path_lines(paths)
            # What policy or a conflict holds does not land by a plain `apply`.
            land = "" if cause in ("policy", "conflict") else f"   Land: dshd apply -s {session}"
            yield f"  See: dshd diff --held {session}{land}", "dim"


def changed_lines(changes: Sequence[workspace.Changed], total: int) -> Iterator[Line]:
    lines = path_lines([marked(change.status, change.path) for change in changes], total)
    for index, (text, style) in enumerate(lines):
        yield text, style or changes[index].status


def unwritten_remarks(applied: Applied) -> list[list[Line]]:
    """What `apply` or `undo` left as it was, as a list of lines for each reason."""
    remarks = [still_held_lines(kept.paths, kept.why) for kept in applied.kept]
    return [*remarks, absent_lines(applied.absent)] if applied.absent else remarks


def empty_diff_lines(left_behind: Iterable[workspace.LeftOut], session: str) -> list[Line]:
    """What to show in place of an empty diff, which leaves out what cannot land by itself."""
    return [*_left_behind(left_behind, session)] or [("No changes.", "dim")]


def _left_out(groups: Sequence[workspace.LeftOut]) -> Iterator[Line]:
    for group in groups:
        if why := _OMISSIONS.get(group.why):
            cure = "" if group.why in ("denied", "unreadable") else " `include` brings them in."
            yield f"Not copied in, as {why}: {_some(group)}.{cure}", "dim"
        instructions = [p for p in group.paths if p.lower().endswith(("agents.md", "claude.md"))]
        if instructions:
            yield f"So the model will not follow {one_line(instructions[0])}.", "yellow"


def _left_behind(groups: Iterable[workspace.LeftOut], session: str) -> Iterator[Line]:
    for group in groups:
        if why := _OMISSIONS.get(group.why):
            style = "dim" if group.why == "build-output" else "yellow"
            yield f"Made in the sandbox and not landed, as {why}: {_some(group)}.", style
            if group.why in ("ignored", "unmerged"):
                command = f"dshd apply -s {session} {shlex.quote(one_line(group.paths[0]))}"
                yield f"  To bring one, run at the project's root: {command}", "dim"


def _some(group: workspace.LeftOut) -> str:
    more = f" and {group.count - _NAMED:,} more" if group.count > _NAMED else ""
    return ", ".join(map(one_line, group.paths[:_NAMED])) + more
