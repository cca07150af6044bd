import base64
import io

import pytest

from dshd.cli.attachments import attach_file, text_or_stdin
from dshd.wire.errors import UsageError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def test_an_image_goes_as_an_image_and_a_log_as_text(dshd, model):
    dshd.write({"shot.dat": PNG, "build.log": b"\xef\xbb\xbfcaf\xc3\xa9\r\nfailed\r\n"})
    dshd("run", "--file", "shot.dat", "--file", "build.log", "why?")

    parts = {part["type"]: part for part in model.requests[0]["messages"][-1]["content"]}
    encoded = base64.b64encode(PNG).decode()
    assert parts["image_url"]["image_url"]["url"] == f"data:image/png;base64,{encoded}"
    assert parts["text"]["text"] == (
        "why?\n\n[Attached image: shot.dat]\n\n"
        '<attached-file name="build.log">\ncafé\nfailed\n</attached-file>'
    )


def test_an_image_for_a_model_that_takes_none_is_refused(dshd, model):
    dshd.write({"shot.png": PNG})
    blind = ("--model", "groq:openai/gpt-oss-120b", "--file", "shot.png", "why?")
    assert "takes no images" in dshd("run", *blind, code=2).stderr
    dshd.client.create()
    assert "takes no images" in dshd("run", "-c", *blind, code=2).stderr
    assert model.requests == []


def test_a_long_text_keeps_its_start_and_end_and_both_sides_are_told(tmp_path):
    (tmp_path / "log").write_text(f"first{'.' * 1_000_000}last")
    warnings = []
    text = attach_file(str(tmp_path / "log"), warnings.append).text
    assert len(text) < 101_000
    assert all(part in text for part in ("\nfirst.", "[900,009 bytes are left out", ".last\n"))
    assert "only its first 25,000 and last 75,000 bytes" in warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"PK\3\4\0\0", "neither text nor"),
        (b"%PDF-1.7\n", "neither text nor"),
        (PNG + bytes(4_000_000), "Scale it"),
    ],
    ids=["missing", "zip", "pdf", "large image"],
)
def test_anything_else_is_refused_with_its_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        attach_file(str(tmp_path / "file"), print)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_or_a_task_is_read_however_it_was_saved(tmp_path, monkeypatch, encoding):
    saved = "\ufeffcafé fails".encode(encoding)
    (tmp_path / "log").write_bytes(saved)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert ">\ncafé fails\n<" in attach_file(str(tmp_path / "log"), print).text
    assert text_or_stdin("-") == "café fails"
