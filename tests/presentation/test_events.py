"""What a person is told of events."""

import json
import re

import pytest

from dshd.presentation.calls import result_lines, title_of
from dshd.presentation.events import as_text
from dshd.presentation.text import patch_lines
from dshd.wire.events import session, workspace
from dshd.wire.events.loop import ToolCall, ToolResult


def test_suggested_commands_name_their_session():
    changes = (workspace.Changed(path="a", status="added"),)
    landed = workspace.Landed(before="", after="", base="", changes=changes)
    held = workspace.Held(paths=("a",), cause="choice", why="")
    told = as_text(landed, "3f2a") + as_text(held, "3f2a")
    assert re.findall(r"dshd (\w+)(?: -\S+)? 3f2a", told) == ["undo", "diff", "apply"]
    assert told.count("dshd ") == 3


def test_dropped_input_is_told():
    assert as_text(session.InboxDropped(why="No."), "") == "Some input was dropped. No."


@pytest.mark.parametrize(
    ("arguments", "chosen", "title"),
    [
        ({"old": "x", "path": "a.py"}, ("path",), "tool a.py"),
        ({"summary": "Done."}, (), "tool"),
        # As 0.1.0 logged them, and as a tool that declares nothing has them.
        ({"content": "x = 1\n", "path": "a.py"}, None, "tool a.py"),
        ({"timeout": 5, "command": "cd a\nls"}, None, "tool cd a\\nls"),
        ([1], None, "tool [1]"),
    ],
)
def test_a_call_is_titled_by_the_arguments_that_its_tool_chose(arguments, chosen, title):
    at = {"turn": 1, "step": 1, "call_id": "c"}
    call = ToolCall(**at, name="tool", arguments=json.dumps(arguments), title_arguments=chosen)
    assert title_of(call) == title


def test_a_lookup_is_folded_though_an_old_log_does_not_give_its_kind():
    at = {"turn": 1, "step": 1, "call_id": "c"}
    call, result = ToolCall(**at, name="read", arguments="{}"), ToolResult(**at, content="a\nb\n")
    assert list(result_lines(call, result)) == [("2 lines", "dim")]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (
            "is\u00adadmin a\u200db\u00a0c \u3164 é\u200d",
            r"is\xadadmin a\u200db\xa0c \u3164 é\u200d",
        ),
        ("日\u202e本\U000e0041 a\rb", r"日\u202e本\U000e0041 a\rb"),
        ("Größe Привет 日本\u3000語 می\u200cشود क्\u200dष ❤\ufe0f\u200d🔥", None),
    ],
)
def test_a_patch_spells_out_hidden_characters_but_not_those_that_a_script_needs(written, shown):
    assert patch_lines(f"+{written}\r\n".encode()) == [(f"+{shown or written}", "green")]


def test_a_removed_comment_is_not_taken_for_a_heading():
    patch = b"diff --git a/q b/q\n--- a/q\n+++ b/q\n@@ -1,2 +1,2 @@\n--- old\n same\n+++ i;\n"
    styles = [style for _, style in patch_lines(patch)]
    assert styles == ["bold", "bold", "bold", "cyan", "red", None, "green"]
