"""A large project's first turn begins while its files are still being stored."""

import threading

import pytest

from dshd.llm.scripted import Reply
from dshd.wire.events.loop import StepEnd
from dshd.wire.events.workspace import BroughtIn
from dshd.workspace import host
from dshd.workspace.portable import index
from tests.support import trees
from tests.support.harness import bash

FILES = {
    "docs/rules.md": "Root rule.\n@../private.md\n@../.env\n",
    "lib/AGENTS.md": "Inner rule.",
    ".gitignore": "private.md\n.claude/skills/hidden/\n",
    "private.md": "Private rule.",
    ".claude/skills/open/SKILL.md": "---\ndescription: Open skill.\n---\nBody.",
    ".claude/skills/hidden/SKILL.md": "---\ndescription: Hidden skill.\n---\nBody.",
}


class Disk:
    """Stores one file at a time, and none until it is `ready`."""

    def __init__(self):
        self.ready, self.is_full, self.stored = threading.Event(), False, []


@pytest.fixture
def disk(harness, monkeypatch):
    trees.repository(harness.project, FILES)
    trees.write(harness.project, {".env": "KEY=1"})
    (harness.project / "AGENTS.md").symlink_to("docs/rules.md")
    disk, add = Disk(), index.Index._add

    def slowly(self, found, any_size):
        assert disk.ready.wait(60)
        if disk.is_full:
            raise OSError("No space left on device")
        disk.stored += found
        return add(self, found, any_size)

    monkeypatch.setattr(host, "SLOW_FROM", 1)
    monkeypatch.setattr(index, "_MOST_IN_A_PACK", 1)
    monkeypatch.setattr(index.Index, "_add", slowly)
    harness.model.script = [Reply(calls=[bash("cat lib/AGENTS.md | tee new")]), Reply("Done.")]
    yield disk
    disk.ready.set()


async def test_the_first_request_goes_before_the_copy_with_the_same_prompt(harness, disk):
    await harness.send("Do it.")
    await harness.until(lambda: harness.model.requests)
    assert not harness.logged(BroughtIn)
    disk.ready.set()
    await harness.idle()
    assert (harness.project / "new").read_text() == "Inner rule."

    harness.model.script = [Reply("Done.")]
    await harness.run()
    first, last = (harness.model.requests[at]["messages"] for at in (0, -1))
    assert first[0] == last[0]
    assert all(text in first[0]["content"] for text in ("Root rule", "Open skill", "> First"))
    assert not any(text in first[0]["content"] for text in ("Private", "KEY=1", "Hidden skill"))
    assert "'.env' (possible secrets)" in str(first)
    assert str(last).count("possible secrets") == 1


@pytest.mark.parametrize("calls", [[bash("true")], []])
async def test_a_failed_copy_ends_the_turn_and_the_next_one_copies_again(harness, disk, calls):
    harness.model.script, disk.is_full = [Reply("Done.", calls)], True
    await harness.send("Do it.")
    await harness.until(lambda: harness.model.requests)
    disk.ready.set()
    report = await harness.idle()
    assert report.reason == "error"
    assert "could not be handled: No space left on device" in report.message

    harness.model.script, disk.is_full = [Reply("Done.")], False
    assert (await harness.run()).reason == "completed"


async def test_a_cancel_stops_the_copy(harness, disk):
    await harness.send("Do it.")
    await harness.until(lambda: harness.model.requests)
    harness.session.cancel()
    await harness.until(lambda: harness.logged(StepEnd))
    disk.ready.set()
    assert (await harness.idle()).reason == "aborted"
    assert not harness.logged(BroughtIn)
    assert len(disk.stored) == 1
