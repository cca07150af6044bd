"""A session as Markdown, for the body of a pull request.

All that a person, a model or a test wrote is in code fences. So it cannot mention anybody, load an
image, close an issue or pass for dshd's verdict.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice

from dshd.presentation.files import stat_lines
from dshd.presentation.masking import Masker
from dshd.presentation.text import Json, count, fenced, visible
from dshd.presentation.verdicts import HOW_TO_TEST, spending, verdict_lines
from dshd.wire.accounts import split_account, wrapped
from dshd.wire.api import SessionInfo, Stats, TurnReport
from dshd.wire.events.loop import TurnEnd, TurnStart, UserMessage
from dshd.wire.events.workspace import Branched, Committed, Discarded, Undone

_WIDTH = 100  # a code block does not wrap
_LONGEST_BLOCK = 12_000  # GitHub takes 65,536 characters in all
_MOST_FILES = 100


def pull_request(record: Json, info: SessionInfo, stats: Stats, masker: Masker) -> str:
    """`record` has the session's `events`, `reports` and `files` as JSON, to be masked together."""
    record = masker.mask(record)
    said = (event["data"] for event in record["events"] if event["type"] == UserMessage.type)
    tasks = [data.text for data in map(UserMessage.model_validate, said) if data.origin == "user"]
    turns = [TurnReport.model_validate(report) for report in record["reports"]]
    # A turn that only answered a question says nothing of the change.
    working = [turn for turn in turns if turn.landed or turn.held] or turns[-1:]
    *files, total = (text for text, _ in stat_lines(record["files"]))
    more = [f"… and {len(files) - _MOST_FILES:,} more"] if files[_MOST_FILES:] else []
    held = f"\n\nThe changes to {count(info.held, 'file')} are held, and have not landed."
    cost = [count(stats.turns, "turn"), count(stats.steps, "step")]
    cost += spending(stats.usage, stats.cost)
    cost += ["price unknown"] if stats.steps and not stats.cost else []
    sections = {
        "Task": _block(tasks),
        "The agent's account": _block(split_account(turn.text)[0] for turn in working),
        "Verdict": _verdict(working[-1], record["events"]) if working else "",
        "Files": _block([*files[:_MOST_FILES], *more, total], "\n") + (held if info.held else ""),
        "Cost": " · ".join(cost),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items() if text)


def _verdict(report: TurnReport, events: Sequence[Json]) -> str:
    said = [f"**{report.verdict}**"]
    if report.reason != "completed":
        said.append(f"The turn did not complete: it ended as {report.reason}.")
    if report.verdict != "stale":
        said += _since_the_tests(report.turn, events)
    lines = [HOW_TO_TEST]
    if tests := report.tests:
        lines = [tests.why, *(text for text, _ in islice(verdict_lines(tests), 1, None))]
        if tests.counts and tests.verdict != "stale":
            lines.append(f"  {', '.join(f'{number:,} {kind}' for kind, number in tests.counts)}")
    return "\n\n".join([*said, _block(lines, "\n")])


def _since_the_tests(turn: int, events: Sequence[Json]) -> Iterator[str]:
    after = dropwhile(lambda e: e["type"] != TurnEnd.type or e["data"]["turn"] != turn, events)
    kinds = [event["type"] for event in after]
    if {Undone.type, Discarded.type}.intersection(kinds):
        yield "Some of the work has been undone or discarded since then."
    # Only the latest turn's verdict is compared with what is committed.
    if {Branched.type, Committed.type}.intersection(dropwhile(TurnStart.type.__ne__, kinds)):
        yield "It was committed after a later turn, and that commit has not been tested."


def _block(texts: Iterable[str], between: str = "\n\n") -> str:
    whole = visible(between.join(filter(None, texts)).replace("\r\n", "\n"))
    text = whole[:_LONGEST_BLOCK] + ("…" if whole[_LONGEST_BLOCK:] else "")
    return fenced(wrapped(text, _WIDTH), "text") if text else ""
