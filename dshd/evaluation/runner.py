"""Runs a task and judges it. Each result is saved as it comes, so that an evaluation can resume."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import CalledProcessError

from dshd.client import Client
from dshd.config.files import write_atomically
from dshd.config.paths import Home
from dshd.config.toml import read_bytes
from dshd.evaluation.grading import applying, grade
from dshd.evaluation.projects import TaskProjects
from dshd.evaluation.results import UNJUDGED, TaskResult
from dshd.evaluation.suite import Task
from dshd.wire.api import TurnReport
from dshd.wire.base import to_json
from dshd.wire.errors import DshdError
from dshd.wire.events import Event
from dshd.wire.events.loop import RequestStart
from dshd.wire.options import Options

RESULT, LOG, DIFF, TESTS = "result.json", "log.jsonl", "diff.patch", "tests.txt"


class Runner:
    """Runs tasks under one set of options, and keeps a folder for each in `out`."""

    def __init__(self, out: Path, options: Options) -> None:
        self._out = out
        self._options = options.model_copy(update={"apply": "never", "ask": "deny"})
        self._conditions = f"{_model_settings()} {to_json(self._options)}"
        self._running: set[str] = set()
        self._stopping = False

    def saved(self, task: Task) -> TaskResult | None:
        """The judged result of this very task under these very conditions, if there is one."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((self._out / task.name / RESULT).read_bytes())
            result = TaskResult.model_validate(record["result"])
            if result.judged and record["of"] == [task.fingerprint, self._conditions]:
                return result
        return None

    def stop(self) -> list[str]:
        """Start no more sessions. Gives those that are under way."""
        self._stopping = True
        return list(self._running)

    def run(self, projects: TaskProjects) -> TaskResult:
        task, folder = projects.task, self._out / projects.task.name
        result = TaskResult(task=task.name, outcome="cancelled", why="It was not started.")
        if self._stopping:
            return result
        fingerprint = None
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in (RESULT, LOG, DIFF, TESTS):  # of an earlier run
                (folder / name).unlink(missing_ok=True)
            fingerprint = task.fingerprint  # of the files as they are before they are copied
            with projects.for_one_run():
                result, command = self._let_agent_work(projects, folder)
                if command:
                    result = result.model_copy(update=self._judge(projects, folder, command))
        except (DshdError, OSError, CalledProcessError) as error:
            outcome = "cancelled" if self._stopping else "error"
            result = result.model_copy(update={"outcome": outcome, "why": str(error)})
        record = {"of": [fingerprint, self._conditions], "result": result}
        write_atomically(folder / RESULT, to_json(record).encode())
        return result

    def _let_agent_work(self, projects: TaskProjects, folder: Path) -> tuple[TaskResult, str]:
        """Also gives a command that makes the agent's changes, if they are to be judged."""
        client, task = Client(cwd=str(projects.for_agent)), projects.task
        with self._session(client) as session:
            accepted = client.send(task.prompt, session, options=self._options)
            if self._stopping:
                client.cancel(session)
            with suppress(DshdError):  # if the daemon died, its successor closes the turn
                for _ in client.turn_events(accepted):
                    pass
            report, patch = client.report(session), client.patch(session)
            (folder / DIFF).write_bytes(patch)
            result = _keep_trajectory(client, task, report, folder)
            if report.reason in UNJUDGED or not result.attempts:
                return result, ""
            if violations := client.audit(session).violations:
                why = f"The session's log is not sound: {violations[0]}"
                return result.model_copy(update={"why": why}), ""
            return result, applying(task, patch, {file.path for file in client.changes(session)})

    def _judge(self, projects: TaskProjects, folder: Path, command: str) -> dict[str, str]:
        client = Client(cwd=str(projects.for_judging))
        options = self._options.model_copy(update={"test": projects.task.test})
        found = grade(client, lambda: self._session(client), command, options)
        (folder / TESTS).write_text(found.output, encoding="utf-8", errors="replace")
        return {"outcome": found.outcome, "why": found.why}

    @contextmanager
    def _session(self, client: Client) -> Iterator[str]:
        """A new one. In the end it has no sandbox, and no held work that would keep `gc` off it."""
        if self._stopping:
            raise DshdError("The evaluation was stopped.")
        session = client.create().id
        self._running.add(session)
        try:
            yield session
        finally:
            self._running.discard(session)
            with suppress(DshdError):  # the sweep will find what stays
                client.release(session)
        with suppress(DshdError):
            client.discard(session)


def _model_settings() -> str:
    """Changes with whatever chooses the model or the image, apart from the options."""
    chosen = [os.environ.get(f"DSHD_{name}") for name in ("BASE_URL", "MODEL", "DIALECT", "IMAGE")]
    keys = sorted(name for name in os.environ if name.endswith("_API_KEY") and os.environ[name])
    return digest([chosen, keys, read_bytes(Home.find().config_file)])


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]


def _keep_trajectory(client: Client, task: Task, report: TurnReport, folder: Path) -> TaskResult:
    session, began, ended = report.session, None, 0
    with (folder / LOG).open("w", encoding="utf-8") as log:
        for event in client.events(session):
            if isinstance(event, Event):
                log.write(f"{event.to_json()}\n")
                if isinstance(event.data, RequestStart):  # what comes before is set-up
                    began = began or event.time
                ended = event.time
    stats = client.stats(session)
    return TaskResult(
        task=task.name,
        outcome=UNJUDGED.get(report.reason, "error"),
        why=report.message or f"Its turn ended as `{report.reason}`.",
        session=session,
        reason=report.reason,
        verdict=report.verdict,
        files_changed=len(report.held),
        steps=stats.steps,
        attempts=stats.attempts,
        seconds=(ended - (began or ended)) / 1000,
        usage=stats.usage,
        cost=stats.cost,
    )
