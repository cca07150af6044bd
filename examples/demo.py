"""Has dshd fix the failing test in examples/shipping, on a copy. `--live` uses your own model."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dshd.llm.scripted import Reply, ScriptedModel

TASK = "fix the free-shipping boundary"
RUN_TESTS = ("run_tests", {})
FIX = {"path": "shipping.py", "old": "order_total > FREE_FROM", "new": "order_total >= FREE_FROM"}
SCRIPT = [
    Reply("I'll read the code and run the tests.", [("read", {"path": "shipping.py"}), RUN_TESTS]),
    Reply("An order of exactly $50 is charged: `>` should be `>=`.", [("edit", FIX)]),
    Reply("Orders of exactly $50 now ship free."),
]


def run(project, env):
    dshd = Path(sys.executable).with_name("dshd")
    print(f'\n$ cd {project}\n$ dshd run --test pytest "{TASK}"', flush=True)
    return subprocess.run([dshd, "run", "--test", "pytest", TASK], cwd=project, env=env).returncode


def main():
    project = Path(tempfile.mkdtemp(prefix="dshd-demo-"), "shipping")
    shutil.copytree(Path(__file__).with_name("shipping"), project)
    if "--live" in sys.argv:
        print("This demo uses the model that you have configured.")
        code = run(project, os.environ)
    else:
        print("This demo uses a scripted model. The sandbox, the tests and the landing are real.")
        with ScriptedModel(SCRIPT) as model:
            code = run(project, os.environ | model.env)
    if not code:
        print("\nIn that folder, try `dshd log`, `dshd diff` and `dshd undo`.")
    return code


if __name__ == "__main__":
    sys.exit(main())
