"""The real command in a real terminal."""

import os
import re
import signal
import subprocess

from dshd.llm.scripted import Reply
from dshd.wire.messages import Usage
from tests.support.cli import docker, wait_for
from tests.support.harness import bash, texts
from tests.support.terminal import Terminal

ASK_TOUCH = {".dshd/policy.toml": '[ask]\nrun = ["touch"]\n'}
EDIT = ("edit", {"path": "fee.py", "old": "> 50", "new": ">= 50"})
READY = "· /help"


def said(model):
    return [text for role, text in texts(model.requests[-1]) if role == "user"]


def test_a_task_is_watched_steered_and_undone(dshd, model):
    dshd.write({"fee.py": "free = total > 50\n"})
    todo = ("todo", {"todos": [{"text": "Mend the fee", "status": "in_progress"}]})
    slow = bash("echo $((6 * 7)) so far; until [ -e /tmp/go ]; do sleep 0.05; done")
    model.script = [
        Reply("Let me **look**.", [todo, slow], reasoning="A private thought."),
        Reply(calls=[EDIT], usage=Usage(input_tokens=3000, output_tokens=10)),
        Reply("It is fixed."),
    ]
    with Terminal(dshd) as terminal:
        terminal.shows(READY)
        terminal.type("mend @FE")
        terminal.shows("fee.py")
        terminal.press("Tab", "Enter")
        terminal.send("now")
        assert "Mend the fee ·" in terminal.shows("42 so far")
        terminal.send("be brief")
        terminal.shows("queued: be brief")
        docker("exec", dshd.container(), "touch", "/tmp/go")
        shown = terminal.shows("completed")

        assert said(model)[-2:] == ["mend @fee.py now", "be brief"]
        assert dshd.read("fee.py") == "free = total >= 50\n"
        for part in ("Let me look.", "[>] Mend the fee", "✓ edit fee.py", "3,010 tokens", "/undo"):
            assert part in shown
        assert "\x1b[32m  +free = total >= 50" in terminal.text("-e")
        assert "A private thought." not in shown
        terminal.press(*["C-o"] * 3)
        terminal.shows("A private thought.")

        terminal.send("/diff")
        terminal.shows("+++ b/fee.py")
        terminal.send("/undo")
        terminal.shows("Undid a landing of 1 file")
        assert dshd.read("fee.py") == "free = total > 50\n"
        terminal.press("C-d")
        terminal.shows("exit code 0")


def test_a_resumed_session_keeps_its_options_and_its_work_is_settled_file_by_file(dshd, model):
    dshd.write({".gitignore": "*.csv\n"})
    model.script = [Reply(calls=[bash("touch r.csv")]), Reply("One.")]
    model.script += [Reply(calls=[bash("touch a b c")]), Reply("Two.")]
    dshd("run", "--apply", "never", "--max-steps", "9", "--repair", "0", "go")
    with Terminal(dshd, "chat", "-c") as terminal:
        terminal.shows("nothing landed")
        terminal.send("/diff")
        assert "No changes" not in terminal.shows("ignored by git: r.csv", 2)
        for typed, shown in [
            ("more", "Held 3 files"),
            ("/discard c", "Discarded the changes to 1 file"),
            ("/apply", "Landed 2 files"),
            ("/undo a", "Undid a landing of 1 file"),
        ]:
            terminal.send(typed)
            terminal.shows(shown)
            wait_for(lambda: dshd.client.session().status == "idle")
    dshd.client.run("and from Python", "latest")
    assert [path.name for path in dshd.project.glob("?")] == ["b"]
    options = [turn["options"] for turn in dshd.data("turn/start")]
    assert [(o["apply"], o["maxSteps"], o["repair"]) for o in options] == [("never", 9, 0)] * 3


def test_what_is_typed_as_steering_never_answers_an_ask(dshd, model):
    dshd.write(ASK_TOUCH)
    question = ("ask_user", {"question": "Which colour?", "options": ["red", "blue"]})
    model.script = [Reply(calls=[bash("touch a"), bash("touch b"), question], stall=True)]
    with Terminal(dshd, "chat", "go") as terminal:
        model.wait_for_stall()
        terminal.type("no ")
        model.release()
        terminal.shows("Press Tab to answer")
        terminal.send("more tests")
        terminal.shows("queued: no more tests")
        terminal.send("y")
        terminal.shows("Nothing was sent")
        assert dshd.data("approval/decided") == []

        terminal.press("Tab")
        terminal.send("y")
        second = wait_for(lambda: dshd.data("approval/asked")[1:])[0]["id"]
        terminal.shows(f"Press Tab to answer {second}")
        terminal.press("Tab")
        terminal.type("yes")
        terminal.shows("? yes")
        dshd.client.answer(second, approve=False, why="from elsewhere")
        terminal.shows("Denied: from elsewhere")
        terminal.shows("Which colour?")
        terminal.shows("or type a number")
        terminal.press("Enter")  # the half-made answer is not the next ask's
        terminal.shows("Nothing was sent")
        terminal.send("3")
        terminal.send("2")
        terminal.shows("completed")

    assert [path.name for path in dshd.project.glob("?")] == ["a"]
    assert dshd.data("tool/result")[-1]["content"] == "The user answers: blue"
    assert said(model)[-2:] == ["go", "no more tests"]


def test_esc_cancels_and_a_paste_or_an_old_message_is_sent_whole(dshd, model):
    model.script = [Reply("Half a thought", stall=True)]
    with Terminal(dshd, "chat", "--trust") as terminal:
        terminal.shows(READY)
        terminal.paste("one\n\ttwo\nthree")
        terminal.shows("three")
        assert model.requests == []
        terminal.press("Enter")
        terminal.shows("Half a thought")
        terminal.press("Escape")
        assert "Half a thought" in terminal.shows("aborted")
        terminal.press("Up", "Enter")
        terminal.shows("completed")
    assert said(model)[-2:] == ["one\n\ttwo\nthree"] * 2
    assert [start["options"]["trust"] for start in dshd.data("turn/start")] == [True, False]


def test_slash_commands_act_on_the_session(dshd, model):
    dshd.write({"notes.log": "it broke\n"})
    model.script = [Reply(calls=[bash("touch made")]), Reply("First."), Reply("The gist.")]
    origin = dshd.json("run", "--apply", "never", "one")["session"]
    with Terminal(dshd, "chat", "-c") as terminal:
        assert "First." in terminal.shows("Land: /apply")
        for typed, answer in [
            ("/apply", "Landed 1 file"),
            ("/compcat", "Did you mean `/compact`?"),
            ("/compact", "Summarised the conversation"),
            ("/fork", "You are in the fork"),
            ("/model other", "The model is other from the next turn on."),
            ("/file notes.log", "goes with your next message"),
            ("/usr/bin/env fails", "completed · 1 step"),
        ]:
            seen = terminal.text().count(answer)
            terminal.send(typed)
            terminal.shows(answer, seen + 1)
        wait_for(lambda: model.requests[-1]["model"] == "other")
        terminal.send("/test echo $((6 * 7)) broken; false")
        assert "42 broken" in terminal.shows("exit code 1")
        terminal.send("/test echo $((6 * 8)) slow; sleep 600")
        terminal.shows("48 slow")
        terminal.press("Escape")
        wait_for(lambda: dshd.client.sessions()[0].reason == "aborted")
        terminal.send("/exit")
        terminal.shows("exit code 0")

    assert (dshd.project / "made").exists()
    assert "The gist." in said(model)[0]
    assert re.match(r"/usr/bin/env fails\n\n.*notes.log.*\nit broke\n", said(model)[-1])
    assert dshd.client.session(origin).turns == 2


def test_a_task_goes_from_a_plan_through_a_conflict_to_a_commit_on_a_narrow_screen(dshd, model):
    review = "---\ndescription: Look it over\n---\nReview $0, which has !`wc -l <$0` line."
    dshd.write({"fee.py": "free = total > 50\n", ".claude/commands/review.md": review})
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        subprocess.run([*git, *words], cwd=dshd.project, check=True)
    model.script = [Reply("Change the sign."), Reply(calls=[EDIT]), Reply("Done.", stall=True)]
    model.script += [Reply(calls=[bash("echo 'free = total >= 60' >fee.py")]), Reply("Merged.")]
    identity = {"NAME": "A", "EMAIL": "a@example.com"}
    env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
    with Terminal(dshd, env=env, columns=44) as terminal:

        def step(typed, shown):
            seen = terminal.text().count(shown)
            terminal.send(typed)
            terminal.shows(shown, seen + 1)
            wait_for(lambda: dshd.client.session().status == "idle")

        assert "copy in a sandbox.\n/undo takes back" in terminal.shows("/help")
        step("!echo $((6 * 7)) from $PWD", "42 from /workspace")
        terminal.send("/plan mend the fee")
        terminal.shows("Press Tab to answer")
        terminal.press("Tab")
        terminal.send("y")
        model.wait_for_stall()
        assert "42 from /workspace" in "".join(said(model))
        dshd.write({"fee.py": "free = total > 60\n"})
        model.release()
        assert "/resolve" in terminal.shows("completed")
        step("/apply", "Nothing was written, since your own")
        step("/resolve", "Landed 1 file")
        assert terminal.text().count("Held 1 file") == 1
        terminal.send("/commit --whole -m 'Mend the fee'")
        terminal.shows("Committed 1 file")
        terminal.shows("· session")
        terminal.type("/rev")
        terminal.shows("Look it over")
        step("iew fee.py", "completed")
        assert said(model)[-1].endswith("Review fee.py, which has 1 line.")

        session = dshd.client.session().id
        terminal.send("/clear")
        terminal.shows("This is a new session")
        assert "completed" not in terminal.tmux("capture-pane", "-p")
        terminal.send("/resume")
        terminal.shows(f"{session}  mend the fee")
        terminal.press("Tab", "Enter")
        terminal.shows(f"You are in session {session}")
    loops = [turn["options"]["loop"] for turn in dshd.data("turn/start")]
    assert loops == ["default", "plan", "default", "default"]
    log = subprocess.check_output(["git", "log", "-1", "-p"], cwd=dshd.project, text=True)
    assert re.search(r"(?s)Mend the fee.*\+free = total >= 60", log)


def test_it_follows_other_clients_across_a_crash_and_a_stop(own_dshd, model):
    dshd = own_dshd
    model.script = [Reply("Cut short", stall=True), Reply("Second."), Reply("Third.")]
    with Terminal(dshd, "chat", "one") as terminal:
        terminal.shows("Cut short")
        os.kill(dshd.client.call("GET", "/daemon")["pid"], signal.SIGKILL)
        terminal.shows("The daemon is not running")
        dshd.client.send("from elsewhere", "latest")
        terminal.shows("Second.")
        terminal.shows("completed")
        dshd("daemon", "stop")
        terminal.shows("The daemon is not running")
        assert not dshd.client.daemon_runs()
        terminal.send("three")
        shown = terminal.shows("Third.")
    for part in ("> one", "Cut short", "middle of this turn", "> from elsewhere", "Second."):
        assert shown.count(part) == 1


def test_a_long_reply_is_shown_once_and_as_text_through_a_resize(dshd, model):
    lines = [f"- item{number:04}\n" for number in range(2000)]
    odd = "\n\x1b]0;owned\x07 &#x202e; [red]markup[/red] List<int>\n\nThe end"
    model.script = [Reply([*lines, odd], [bash(r"printf '\033[2J'; false")], stall=True)]
    with Terminal(dshd, "chat", "go", env={"NO_COLOR": "1"}) as terminal:
        terminal.shows("The end")
        terminal.tmux("resize-window", "-x", "60", "-y", "20")
        terminal.type("draft")
        model.release()
        shown = terminal.shows("completed")
        assert "\x1b" not in terminal.text("-e")
        assert terminal.tmux("display", "-p", "#{pane_title}") != "owned\n"
    assert re.findall(r"item\d+", shown) == [line[2:-1] for line in lines]
    assert r"\x1b]0;owned\x07 \u202e [red]markup[/red] List<int>" in shown
    assert r"\x1b[2J" in shown
    assert shown.count("> draft") == shown.count("The end") == 1


def test_away_from_a_terminal_there_is_help_and_no_chat(dshd):
    assert "Drive a session" in dshd().stdout
    assert "use `dshd run`" in dshd("chat", code=2).stderr
