import pytest

from dshd.log.summary import Summary
from dshd.wire.events import Event
from dshd.wire.events.loop import EndReason, TurnEnd, TurnStart
from dshd.wire.events.workspace import Opened
from dshd.wire.options import Options


@pytest.mark.parametrize(
    ("ran_tools", "ending", "changed"),
    [
        (True, "interrupted", True),
        (True, "error", True),
        (True, "completed", False),
        (False, "error", False),
    ],
)
def test_a_turn_cut_short_after_a_tool_may_have_changed_files(ran_tools, ending, changed):
    summary = Summary()
    start, end = (
        TurnStart(turn=1, options=Options()),
        TurnEnd(turn=1, reason=EndReason(kind=ending)),
    )
    for seq, data in enumerate([start, *[Opened()] * ran_tools, end]):
        summary.apply(Event(seq, 0, data))
    assert summary.describe("s").changed == changed
