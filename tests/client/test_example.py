import subprocess
import sys
from pathlib import Path

from dshd.llm.scripted import Reply
from tests.support.harness import bash

EXAMPLE = Path(__file__).parents[2] / "examples/client.py"


def run_example(dshd, *words):
    command = [sys.executable, EXAMPLE, *words]
    return subprocess.run(command, cwd=dshd.project, env=dshd.env, capture_output=True, text=True)


def test_the_example_follows_a_turn_answers_its_ask_and_lands_its_work(dshd, model):
    dshd.write({".dshd/policy.toml": '[ask]\nrun = ["curl"]\n'})
    model.script = [Reply(calls=[bash("curl x"), bash("echo hi > a.txt")]), Reply("Wrote it.")]
    done = run_example(dshd, "say hi")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1] == "denying 'curl x'"
    assert done.stdout.endswith("completed, untested: 'Wrote it.'\nadded 'a.txt'\n")
    assert dshd.read("a.txt") == "hi\n"


def test_the_example_tells_an_error_with_its_cure(dshd):
    done = run_example(dshd)
    assert done.returncode == 1
    assert done.stderr == "The input is empty. Say what the model should do.\n"
