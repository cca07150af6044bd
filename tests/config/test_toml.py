import os
import tomllib
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from dshd.config.toml import MAX_BYTES, parse_toml, read_toml
from dshd.config.toml_lines import key_lines
from dshd.wire.errors import DshdError


class Profile(BaseModel):
    base_url: str
    dialect: Literal["chat", "messages"] = "chat"


class Settings(BaseModel):
    include: list[str] = []
    steps: int = 1
    profiles: dict[str, Profile] = {}


def test_a_bom_and_crlf_change_nothing(tmp_path):
    (tmp_path / "a.toml").write_bytes(b'\xef\xbb\xbfsteps = 2\r\n\r\ninclude = ["a"]\r\n')
    assert read_toml(tmp_path / "a.toml", Settings) == Settings(steps=2, include=["a"])


def test_an_absent_file_reads_as_an_empty_one(tmp_path):
    assert read_toml(tmp_path / "none.toml", Settings) == Settings()


@pytest.mark.parametrize(
    ("content", "start", "clue"),
    [
        (b"\nstpes = 1", "a.toml:2:", "Did you mean `steps`?"),
        (b"\r\n\r\nSTEPS = 1", "a.toml:3:", "Did you mean `steps`?"),
        (b"zzz = 1", "a.toml:1:", "include, profiles, steps"),
        (b'[profiles."a.b"]\n\nbase_ulr = "x"', "a.toml:3:", "Did you mean `base_url`?"),
        (b'[profiles.a]\nbase_url = "x"\nsteps = 1', "a.toml:3:", "top of the file"),
        (b"\n[profiles.a]", "a.toml:2:", "`base_url` is missing"),
        (b'profiles.a = {base_url = "x", dialect = "Chat"}', "a.toml:1:", "Did you mean `chat`?"),
        (b'include = [\n"a", # ]\n1.5,\n]', "a.toml:3:", "a string"),
        (b'include = "a"', "a.toml:1:", "a list"),
        (b"steps = 1\nsteps = ", "a.toml:2:", "not valid TOML"),
        (b"steps = 1\nsteps = 2\n", "a.toml:2:", "not valid TOML"),
        ("steps =\xa01".encode(), "a.toml:1:", "at '\\xa0' (no-break space)"),
        (b"\n# caf\xe9", "a.toml:2:", "UTF-8"),
        ("steps = 1".encode("utf-16"), "a.toml:1:", "UTF-8"),
        pytest.param(b"a = " + b"[" * 5000, "a.toml:", "nested", id="deep"),
        pytest.param(b"#" * (MAX_BYTES + 1), "a.toml:", "over 4 MB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_cure(content, start, clue):
    with pytest.raises(DshdError) as caught:
        parse_toml(content, Settings, Path("a.toml"))
    assert str(caught.value).startswith(start)
    assert clue in str(caught.value)
    assert caught.value.cure


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)])
def test_what_is_not_a_file_is_refused_without_waiting(tmp_path, make):
    make(tmp_path / "a.toml")
    with pytest.raises(DshdError, match=r"a\.toml"):
        read_toml(tmp_path / "a.toml", Settings)


def test_lines_are_found_past_every_form_of_value():
    text = '''a = """x "" \\"""
[not.a.table]""""
b = \'\'\'
# c = 1\'\'\'
when = 1979-05-27 07:32:00.5
[[t]]
[[t]]
'k.k' . "\\u0041" = [[], [1.5,
    { x = "]" }]]
[t.u]
v = {}'''
    assert tomllib.loads(text)["t"][1]["k.k"]["A"][1][1] == {"x": "]"}
    lines = key_lines(text)
    assert (lines["b",], lines["when",], lines["t", 0], lines["t", 1]) == (3, 5, 6, 7)
    assert (lines["t", 1, "k.k", "A", 1, 1, "x"], lines["t", 1, "u", "v"]) == (9, 11)
    assert ("not",) not in lines
