"""`dshd help`, and the messages that point to it."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from dshd.cli import manual
from dshd.cli.main import main
from dshd.cli.markdown import document_lines

ROOT = Path(__file__).parents[2]
SHIPPED = [
    path
    for folder in ("dshd", "policies", "sandbox-images")
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def shown(*words, code=0):
    done = CliRunner().invoke(main, ["help", *words], prog_name="dshd")
    assert done.exit_code == code, done.output
    return done.output


def found_in(paths, pattern):
    texts = (path.read_text(errors="replace") for path in paths)
    return {found for text in texts for found in re.findall(pattern, text)}


def test_every_topic_that_is_named_exists_and_no_message_names_a_file_of_the_checkout():
    named = found_in([*SHIPPED, ROOT / "README.md", *manual.pages().values()], "dshd help ([a-z]+)")
    assert "projects" in named
    assert named <= manual.pages().keys()
    assert found_in(SHIPPED, r"\bdocs/[\w-]+\.md") == set()


def test_topics_are_listed_and_a_page_links_to_others_by_command():
    assert re.search(r"(?s)Drive a session.*\n  verdicts +Tests and verdicts\n", shown())
    assert not re.search(r"(?m)\w,?\.\.\.$", shown()), "a summary is cut short"
    page = shown("Chat")
    assert page.startswith("# The chat\n")
    assert "approval (`dshd help approvals`)" in page
    assert page.endswith("`dshd chat --help` lists the command's flags.\n")
    assert ".png" not in page
    assert "Did you mean `verdicts`?" in shown("verdict", code=2)


@pytest.mark.parametrize("topic", manual.pages())
def test_no_page_leads_to_a_file_that_is_not_installed(topic):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", manual.text_of(topic))
    assert re.findall(r"\]\((?!https?:).*", prose) == []


def test_a_page_is_filled_to_the_terminal(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    page = "# Title\n\nOne\ntwo three four five six.\n\n```\na\n\nb\n```\n"
    lines = ["Title", "", "One two three four", "five six.", "", "  a", "", "  b"]
    assert list(document_lines(page, 20)) == lines
