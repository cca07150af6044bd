import random
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshd.tools.replace import replace, rewrite
from dshd.tools.text import CUT, changed_lines, decode, encode, unified_diff, visible
from dshd.wire.errors import DshdError


def edited(content, old, new, everywhere=False):
    return encode(replace(decode(content), old, new, everywhere=everywhere)[0])


CASES = {
    "LF text matches CRLF": (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\ny", b"a\r\nx\r\ny\r\nc\r\n"),
    "one line becomes two": (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
    "match starts at a line end": (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
    "mixed ends": (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nD", b"a\r\nB\nc\r\nD\n"),
    "line ends edited on purpose": (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
    "CRLF text matches LF": (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
    "BOM and no last newline": (b"\xef\xbb\xbfa\nb", "a", "x", b"\xef\xbb\xbfx\nb"),
    "Latin-1 elsewhere": (b"# caf\xe9\nx = 1\n", "1", "2", b"# caf\xe9\nx = 2\n"),
    "Latin-1 in the match": (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
    "backslashes stay": (b"a\r\n", "a\n", "\\1\\n\n", b"\\1\\n\r\n"),
    "form feed and lone CR": (b"a\x0cb\rc\r\n", "c", "d", b"a\x0cb\rd\r\n"),
}


@pytest.mark.parametrize("case", CASES)
def test_an_edit_changes_only_what_it_matched(case):
    content, old, new, expected = CASES[case]
    assert edited(content, old, new) == expected


@pytest.mark.parametrize(
    ("content", "old", "new", "message"),
    [
        (b"\tif x:\n", "    if x:", "z", "indents with tabs here"),
        (b"x\ny\nx\n", "x", "z", "at lines 1, 3"),
        (b"aaa", "aa", "b", "more than once"),
        (b"one\ndef f():\n\treturn 1\n", "def f():\n    return 1", "", "2\tdef f.*\n3\t\treturn 1"),
        (b"one\n", "zzzz", "", "Nothing in it comes close"),
        (b"", "\n", "", "does not occur"),
        (b"caf\xe9 x", "x", "é", "mix two encodings"),
        (b"caf\xe9 x", "x", "\ufffd", "unclear which bytes"),
        (b"\xe9\xe8", "\ufffd\ufffd", "\ufffd", "unclear which bytes"),
    ],
)
def test_an_edit_that_could_go_wrong_says_why(content, old, new, message):
    with pytest.raises(DshdError, match=message):
        edited(content, old, new)


LONG = "x" * 2000
REWRITES = {
    "Windows-1252": (b"caf\xe9\nx\n", "caf\ufffd\ny\n", b"caf\xe9\ny\n"),
    "words change places": (b"\xe0 caf\xe9\n", "caf\ufffd \ufffd\n", b"caf\xe9 \xe0\n"),
    "a word is used again": (b"caf\xe9\n", "caf\ufffd\n# caf\ufffd\n", b"caf\xe9\n# caf\xe9\n"),
    "lines change places": (b"a \xe0\nb \xe1\n", "b \ufffd\na \ufffd\n", b"b \xe1\na \xe0\n"),
    "CRLF and BOM": (b"\xef\xbb\xbfa\r\nb\r\n", "x\nb\nc\n", b"\xef\xbb\xbfx\r\nb\r\nc\r\n"),
    "BOM given too": (b"\xef\xbb\xbfa\n", "\ufeffb\n", b"\xef\xbb\xbfb\n"),
    "mixed ends": (b"a\r\nb\nc\r\n", "a\nb\nC\n", b"a\r\nb\nC\r\n"),
    "CRLF on purpose": (b"a\nb\n", "a\r\nb\r\n", b"a\r\nb\r\n"),
    "no last newline": (b"a\nb", "A\nb\n", b"A\nb"),
    "a new last line": (b"a\r\nb", "a\nb\nc\n", b"a\r\nb\r\nc\r\n"),
    "a cut line": (f"a\r\n{LONG}!\r\n".encode(), f"b\n{LONG}{CUT}\n", f"b\r\n{LONG}!\r\n".encode()),
    "a cut line with no note": (f"a\n{LONG}!".encode(), f"b\n{LONG}\n", f"b\n{LONG}!".encode()),
    "U+FFFD in UTF-8": (b"a\n", "\ufffd\n", "\ufffd\n".encode()),
    "emptied": (b"a\r\n", "", b""),
}


@pytest.mark.parametrize("case", REWRITES)
def test_a_rewrite_keeps_what_read_does_not_show(case):
    content, new, expected = REWRITES[case]
    assert encode(rewrite(decode(content), new)) == expected


@pytest.mark.parametrize(
    ("content", "new", "message"),
    [
        (b"caf\xe9\n", "café\n", "mix two encodings"),
        (b"\xe0 \xe1\n", "\ufffd\n", "unclear which bytes"),
        (f"a\n{LONG}!\n".encode(), "a\n", "Line 2 is longer"),
        (f"{LONG}!\n".encode(), f"y{LONG}{CUT}\n", "Line 1 is longer"),
        (f"{LONG}1\n{LONG}2\n".encode(), f"{LONG}{CUT}\n", "Line 1 is longer"),
    ],
    ids=range(5),
)
def test_a_rewrite_that_would_lose_bytes_says_why(content, new, message):
    with pytest.raises(DshdError, match=message):
        rewrite(decode(content), new)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([b"a", b" ", b"\n", b"\r\n", b"\xe9", b"\xe8"])).map(b"".join))
def test_a_line_added_to_what_was_shown_changes_no_other_byte(content):
    shown = visible(decode(content)).replace("\r\n", "\n")
    written = encode(rewrite(decode(content), f"new\n{shown}"))
    assert written in (b"new\n" + content, b"new\r\n" + content)


texts = st.text("ab \n", max_size=30)


@settings(derandomize=True, deadline=None)
@given(texts, texts.filter(bool), texts, texts)
def test_a_crlf_file_gets_the_same_edit_as_an_lf_one(before, old, new, after):
    text = f"{before}{old}{after}x\n"
    expected = text.replace(old, new).replace("\n", "\r\n")
    assert replace(text.replace("\n", "\r\n"), old, new, everywhere=True)[0] == expected


@pytest.mark.parametrize("line", [0, 1, 50, 98, 99])
def test_git_can_apply_the_diff(tmp_path, line):
    lines = [str(n % 7) for n in range(100)]
    before, after = "\n".join(lines), "\n".join([*lines[:line], "new", "too", *lines[line + 1 :]])
    (tmp_path / "f").write_text(before)
    diff = unified_diff("f", before, after)
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == after
    assert f"@@ -{max(line - 2, 1)}," in diff


@pytest.mark.parametrize("seed", range(20))
def test_git_can_apply_the_diff_of_any_shuffle(tmp_path, seed):
    choose = random.Random(seed)
    lines = [f"{choose.randrange(seed * 10 + 2)}\n" for _ in range(60)]
    before = "".join(lines)
    for _ in range(seed + 1):
        at, source = choose.randrange(len(lines) + 1), choose.randrange(60)
        lines[at : at + choose.randrange(3)] = [*lines[source : source + 2], "new\n"][seed % 3 :]
    (tmp_path / "f").write_text(before)
    diff = unified_diff("f", before, "".join(lines))
    subprocess.run(["git", "apply", "--allow-empty"], input=diff.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == "".join(lines)


def test_changes_at_both_ends_of_a_long_file_are_shown():
    middle = "".join(f"{n}\n" for n in range(2, 20_000))
    diff = unified_diff("f", f"a\n{middle}b\n", f"x\n{middle}y\n")
    assert changed_lines(diff).split("\n") == [
        *("1\tx", "2\t2", "3\t3", "4\t4", "…"),
        *("19997\t19997", "19998\t19998", "19999\t19999", "20000\ty"),
    ]
