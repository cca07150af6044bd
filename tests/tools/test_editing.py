"""Several edits at once, patches, notebooks, and what the model is told of a change."""

import json

import nbformat
import pytest
from nbformat import v4

from dshd.llm.scripted import Reply
from dshd.policy.actions import ReadPath, UseTool, WritePath
from dshd.tools.guest.documents import as_stored, as_text
from dshd.tools.guest.patch_format import apply_hunks, parse_patch
from dshd.tools.seen_files import SeenVersion
from dshd.tools.text import decode, encode
from dshd.wire.errors import DshdError
from dshd.wire.events.loop import ToolResult
from tests.support.engine import bash
from tests.support.tools import actions, call


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


async def test_several_edits_are_made_in_order_or_not_at_all(sandbox):
    await sandbox.write_file("/workspace/f", "a\r\nb\r\n".encode("utf-16"))
    edits = [{"old": "a", "new": "x\ny"}, {"old": "y\nb", "new": "é"}]
    with pytest.raises(DshdError, match="Edit 3 of 3 failed, so none was made"):
        await call(sandbox, "edit", path="f", edits=[*edits, {"old": "a", "new": ""}])
    result = await call(sandbox, "edit", path="f", edits=edits)
    assert result.content == "Edited /workspace/f in 2 places.\n1\tx\n2\té"
    assert await sandbox.read_file("/workspace/f") == "x\r\né\r\n".encode("utf-16")


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.py", "x = (1)\n"), ("a.json", '"(1)"'), ("a.toml", "x = '(1)'"), ("a.sh", "x=$(1)\n")],
)
async def test_only_the_edit_that_breaks_a_file_gets_a_warning(sandbox, name, text):
    assert "Warning" not in (await call(sandbox, "write", path=name, content=text)).content
    broken = await call(sandbox, "edit", path=name, old=text[text.index(")") :], new="")
    assert "does not parse" in broken.content
    assert "Warning" not in (await call(sandbox, "edit", path=name, old="1", new="2")).content


async def test_a_patch_warns_of_each_file_that_it_breaks(sandbox):
    await bash(sandbox, "echo 1 >a.py; echo 1 >b.json; echo '(' >c.py")
    parts = [f"*** Update File: {name}\n@@\n+[" for name in ("a.py", "b.json", "c.py")]
    result = await call(sandbox, "apply_patch", input=patch(*parts, "*** Add File: d.py", "+1"))
    warned = [line.split()[1] for line in result.content.split("\n") if "Warning" in line]
    assert warned == ["/workspace/a.py", "/workspace/b.json"]


async def test_calls_after_a_failed_edit_say_so_and_cannot_end_the_turn(harness):
    edit = "edit", {"path": "none", "old": "a", "new": "b"}
    calls = [edit, ("NotebookEdit", {}), ("bash", {"command": "echo ok"}), ("finish", {})]
    harness.model.script = [Reply(calls=calls)]
    await harness.run()
    *_, ran, finish = harness.logged(ToolResult)
    assert "without any change from call 1 (edit) and call 2 (NotebookEdit) of" in ran.content
    assert (finish.outcome, len(harness.model.requests)) == ("error", 2)


HUNKS = {
    "an anchor picks the place": (b"f:\n x\ng():\n x\n", "@@ g\n- x\n+ y", b"f:\n x\ng():\n y\n"),
    "a whole anchor comes first": (b"fg\nx\nf\nx\n", "@@ f\n-x", b"fg\nx\nf\n"),
    "an exact match comes first": (b" x\nx \nx\n", "-x\n+y", b" x\nx \ny\n"),
    "a rare line in the middle": (b"}\n}\na\n}\n}\n", " }\n-a\n }", b"}\n}\n}\n}\n"),
    "hunks go in order": (b"x\nx\n", "@@\n-x\n+a\n@@\n-x\n+b", b"a\nb\n"),
    "two hunks under one anchor": (b"f\na\nb\n", "@@ f\n-a\n@@ f\n-b\n+c", b"f\nc\n"),
    "an anchor that is context too": (b"f\na\n", "@@ f\n f\n-a", b"f\n"),
    "the end of the file": (b"x\nx\n", "-x\n+y\n*** End of File", b"x\ny\n"),
    "no context appends": (b"a", "@@\n+b", b"a\nb"),
    "line numbers": (b"a\n\nb\n", "@@ -7,3 +7,3 @@\n a\n\n-b\n+c\n", b"a\n\nc\n"),
    "loose context keeps its bytes": (b"a \t\nb\n", " a\n-b\n+c", b"a \t\nc\n"),
    "BOM and CRLF": (b"\xef\xbb\xbfa\r\nb", "-a\n+x\n b\n+c", b"\xef\xbb\xbfx\r\nb\r\nc"),
    "mixed ends": (b"a\r\nb\nc\r\n", " a\n-b\n+x\n c", b"a\r\nx\nc\r\n"),
    "Latin-1": (b"caf\xe9 1\n", "-caf\ufffd 1\n+caf\ufffd 2", b"caf\xe9 2\n"),
}


@pytest.mark.parametrize("case", HUNKS)
def test_a_hunk_changes_only_its_own_lines(case):
    content, hunks, expected = HUNKS[case]
    [part] = parse_patch(patch("*** Update File: f", hunks))
    assert encode(apply_hunks(decode(content), part.hunks)) == expected


WHOLE = (
    *("*** Add File: new/n", "+n", "*** Delete File: gone"),
    *("*** Update File: run", "*** Move to: bin/run", "@@", "-a", "+b"),
)
STATE = "find . -type f -printf '%p %m ' -exec cat {} ';' | sort"


@pytest.fixture
async def files(sandbox):
    await bash(sandbox, r"printf 'a\r\n' >run; chmod 755 run; echo g >gone; echo k >kept")
    return sandbox


@pytest.mark.parametrize("how", ["tool", "command"])
async def test_a_patch_adds_deletes_and_moves(files, how):
    if how == "tool":
        result = await call(files, "apply_patch", input=patch(*WHOLE))
        assert result.content.endswith("Moved /workspace/run to /workspace/bin/run.\n1\tb")
    else:
        await call(files, "bash", command=f"cd . && apply_patch <<'E'\n{patch(*WHOLE)}\nE")
    assert (await bash(files, STATE)).output == "./bin/run 755 b\r\n./kept 644 k\n./new/n 644 n\n"


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("*** Update File: kept\n-z", "kept: The hunk that starts with `z` does not occur"),
        ("*** Update File: kept\n*** Move to: new/n", "which exists"),
        ("*** Delete File: none", "no such file"),
        ("*** Add File: kept/below\n+x", "Nothing was changed"),
        ("*** Add File: new\n+x", "both a file and a folder"),
        ("*** Add File: /etc/x\n+x", "read-only"),
        ("text", "Line 10 of the patch is out of place"),
    ],
)
async def test_a_patch_that_fails_anywhere_changes_nothing(files, last, message):
    before = (await bash(files, STATE)).output
    with pytest.raises(DshdError, match=message):
        await call(files, "apply_patch", input=patch(*WHOLE, last))
    assert (await bash(files, STATE)).output == before


async def test_a_patch_does_not_replace_what_the_model_has_not_seen(files):
    stale = {"recall": lambda path: SeenVersion("older")}
    again = patch("*** Delete File: run", "*** Add File: run", "+b")
    move = patch("*** Update File: run", "*** Move to: elsewhere")
    for each in again, move, patch("*** Add File: run", "+b"), patch("*** Delete File: run"):
        with pytest.raises(DshdError, match="has changed since"):
            await call(files, "apply_patch", stale, input=each)
    assert (await call(files, "bash", command=f"apply_patch '{again}'")).exit_code == 1
    await call(files, "apply_patch", input=again)
    assert await files.read_file("/workspace/run") == b"b\r\n"


def test_policy_sees_every_file_of_a_patch():
    assert set(actions("apply_patch", "/w", input=patch(*WHOLE))) == {
        *(UseTool(name, needs_allow=False) for name in ("write", "edit")),
        *(WritePath(f"/w/{name}") for name in ("new/n", "gone", "run", "bin/run")),
        ReadPath("/w/run"),
    }


def notebook(minor=5):
    plot = v4.new_output("display_data", {"image/png": "AAAA" * 50_000, "text/plain": "<Figure>"})
    cells = [v4.new_markdown_cell("# Café"), v4.new_code_cell('x = "1"\nplot(x)', outputs=[plot])]
    made = v4.new_notebook(cells=cells, nbformat_minor=5)
    made.nbformat_minor = minor
    for name, cell in zip("ab", made.cells, strict=True):
        cell.update(id=name) if minor == 5 else cell.pop("id")
    return nbformat.writes(made) + "\n"


async def test_a_notebook_is_read_and_edited_by_its_cells(sandbox):
    await sandbox.write_file("/workspace/n.ipynb", notebook().encode())
    assert (await call(sandbox, "read", path="n.ipynb")).content.splitlines()[1:] == [
        *("1\t# %% markdown id=a", "2\t# Café", "3\t# %% code id=b", '4\tx = "1"', "5\tplot(x)"),
        *("6\t# %%> <Figure>", "7\t# %%> [image/png]"),
    ]
    await call(sandbox, "edit", path="n.ipynb", old='"1"', new='"2"')
    await call(sandbox, "apply_patch", input=patch("*** Update File: n.ipynb", "-# Café", "+# Thé"))
    with pytest.raises(DshdError, match="outputs, which cannot be edited"):
        await call(sandbox, "edit", path="n.ipynb", old="Figure", new="x")
    for content in json.dumps({"cells": []}), "# %% code\nx\n":
        with pytest.raises(DshdError, match="delete it first"):
            await call(sandbox, "write", path="n.ipynb", content=content)
    expected = notebook().replace(r"\"1\"", r"\"2\"").replace("Café", "Thé")
    assert (await sandbox.read_file("/workspace/n.ipynb")).decode() == expected


@pytest.mark.parametrize("minor", [4, 5])
@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda t: json.dumps(json.loads(t))],
)
def test_cells_come_and_go_and_the_notebook_stays_valid(minor, saved):
    stored = saved(notebook(minor))
    text = as_text("n.ipynb", stored)
    assert as_stored("n.ipynb", stored, text) == stored
    changed = as_stored("n.ipynb", stored, text[text.index("# %% code") :] + "# %%\ny\nz\n")
    nbformat.validate(loaded := json.loads(changed.removeprefix("\ufeff")))
    assert loaded["cells"][0] == json.loads(notebook(minor))["cells"][1]
    assert loaded["cells"][1]["source"] == ["y\n", "z"]
    if saved is str:  # it is laid out as Jupyter would save it
        assert changed == nbformat.writes(nbformat.reads(changed, 4)) + "\n"


def test_a_new_notebook_is_written_as_cells_and_a_broken_one_is_text():
    stored = as_stored("n.ipynb", "", "# %% markdown\nHi\n# %% code\nx\n")
    assert stored == nbformat.writes(nbformat.reads(stored, 4)) + "\n"
    clashing = stored.replace('"x"', '"# %% code"')
    assert as_stored("n.ipynb", clashing, as_text("n.ipynb", clashing)) == clashing
    assert as_text("n.ipynb", f"<<<<<<<\n{stored}") == f"<<<<<<<\n{stored}"
