import pytest

from dshd.cli.shell import ScreenFilter
from dshd.llm.scripted import Reply
from tests.support.cli import docker, wait_for
from tests.support.terminal import Terminal


def test_a_shell_is_a_real_terminal_and_its_changes_are_held(dshd, model):
    dshd("exec", "--", "echo kept >~/note")
    docker("stop", dshd.container())
    with Terminal(dshd, "shell", columns=100, rows=30) as terminal:
        terminal.shows("agent@sandbox")
        terminal.send("cat ~/note; stty size; echo héllo >made # password")
        terminal.shows("kept\n30 100")
        terminal.tmux("resize-window", "-x", "90", "-y", "20")
        terminal.send("until stty size | grep '20 90'; do sleep 0.05; done; echo $((6*7)); cat")
        terminal.shows("42")
        terminal.press("C-c")
        terminal.shows("agent@sandbox", 3)
        terminal.send("sleep 999 & exit 7")
        assert "Held 1 file" in terminal.shows("exit code 7")

    assert not (dshd.project / "made").exists()
    assert "password" not in dshd("log", "--json").stdout
    dshd("apply")
    assert dshd.read("made") == "héllo\n"
    dshd("run", "-c", "go on")
    assert "opened a shell" in str(model.requests[0])


def test_closing_the_window_ends_the_shell_and_keeps_its_work(dshd):
    with Terminal(dshd, "shell", dshd.client.create().id) as terminal:
        terminal.shows("agent@sandbox")
        terminal.send("touch made; echo $((6*7)); sleep 999")
        terminal.shows("42")
    wait_for(lambda: dshd.data("turn/end"))
    assert [held["paths"] for held in dshd.data("workspace/held")] == [["made"]]
    assert "sleep" not in docker("top", dshd.container())


def test_an_ask_during_a_shell_shows_what_it_is_for(dshd):
    dshd.write({".dshd/policy.toml": '[ask]\nnet = ["packages.example.test"]\n'})
    dshd("exec", "--ask", "wait", "true")
    with Terminal(dshd, "shell") as terminal:
        terminal.shows("agent@sandbox")
        terminal.send("git ls-remote https://packages.example.test/a")
        assert "│ packages.example.test:443" in terminal.shows("dshd approve")
        dshd.client.answer(dshd.data("approval/asked")[0]["id"], approve=False)
        terminal.shows("Denied.")


def test_a_shell_needs_a_terminal_and_a_session_at_rest(dshd, model):
    model.script = [Reply("Thinking", stall=True)]
    session = dshd.detach("go")
    model.wait_for_stall()
    assert f"`dshd exec -s {session} " in dshd("shell", code=2).stderr
    with Terminal(dshd, "shell") as terminal:
        assert "is running" in terminal.shows("exit code 1")


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        ("\x1b[1;31mé\x1b[0m\x1b(B\x1b[?1049h\r\n", None),
        ("a\x1b]52;c;aGk=\x07b\x1b]0;title\x1b\\c\x1bP+q\x1b\\d", "abcd"),
        ("\x1b\x1b]0;\x07]52;c;aGk=\x07", "]52;c;aGk=\x07"),
        ("\x1b\x00]52;\x07\x9d52;\x1b[21t\x1b[5i", "\x00]52;\x0752;"),
    ],
)
def test_a_sandbox_may_draw_but_not_reach_the_clipboard_or_window(sent, shown):
    whole, bytewise = ScreenFilter(), ScreenFilter()
    assert whole.feed(sent.encode()) == (shown or sent)
    assert "".join(bytewise.feed(bytes([byte])) for byte in sent.encode()) == (shown or sent)
