"""What `dshd test` shows: the output as it comes, on standard error, and then the result."""

import json
from collections.abc import Iterable, Iterator

from dshd.cli.calls import Line
from dshd.cli.prompt import Prompt
from dshd.cli.text import complain, one_line, say
from dshd.cli.timeline import Timeline
from dshd.cli.verdicts import run_summary
from dshd.client import Client
from dshd.client.typed import read_items
from dshd.wire.api import TurnReport
from dshd.wire.events import Event
from dshd.wire.events.verify import SuiteFinished, SuiteRun
from dshd.wire.notices import Notice

_LISTED = 50


def show_test_run(frames: Iterable[tuple[str, str]], *, as_json: bool) -> int:
    """Gives the exit code."""
    timeline, prompt = Timeline("", err=True), Prompt(Client())
    finished, previewed = None, ""
    for item in read_items(frames):
        match item:
            case Notice(kind="output", text=text):
                previewed = (previewed + text)[-1000:]
                if not as_json:
                    say(text.replace("\r\n", "\n"), "dim", err=True, newline=False)
            case Event(data=SuiteFinished() as data):
                finished = data
            case TurnReport():
                report = item
            case _:
                timeline.show(item)
                if isinstance(item, Event):
                    prompt.see(item)
    if finished is None:
        complain(report.message or "The tests did not run.")
        return report.exit_code or 1
    run = finished.run
    if as_json:
        about = finished.model_dump(include={"command", "tree", "cached"})
        say(json.dumps({"session": report.session, **about, "ok": run.ok, **run.model_dump()}))
    else:
        _show(finished, previewed)
    return 0 if run.ok else 3


def outcome_lines(run: SuiteRun) -> Iterator[Line]:
    yield from ((f"failed: {one_line(case.id)}", "red") for case in run.failures[:_LISTED])
    if len(run.failures) > _LISTED:
        yield f"… and {len(run.failures) - _LISTED:,} more", "red"
    yield run_summary(run), "green" if run.ok else "red"


def _show(finished: SuiteFinished, previewed: str) -> None:
    run = finished.run
    if not previewed.endswith("\n") and previewed:
        say(err=True)
    if not run.ok:  # the preview may have missed the end, which says the most
        unseen = run.output.rpartition(previewed.strip())[2] if previewed.strip() else run.output
        if unseen.strip():
            say(unseen.strip("\n").replace("\r\n", "\n"), "dim", err=True)
    for text, style in outcome_lines(run):
        say(text, style)
    if finished.cached:
        say("These files were tested before. --fresh runs the tests again.", "dim")
