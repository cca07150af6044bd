"""Records what this version stores, in tests/released/VERSION/. Every later one must read it.

Run it for a release that stores anything new. It needs the Docker engine.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from pydantic.json_schema import models_json_schema

from dshd import __version__
from dshd.agent.held_backup import HeldWork
from dshd.config.limits import Limits
from dshd.config.project import ProjectConfig
from dshd.config.settings import UserConfig
from dshd.evaluation.results import SuiteResult
from dshd.llm import DIALECTS
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.wire.api import SessionInfo, StoredGrant
from dshd.wire.events import PAYLOADS

RELEASED = Path(__file__).parent.parent / "tests/released"
STORED = (SessionInfo, HeldWork, StoredGrant, SuiteResult, UserConfig, ProjectConfig, Limits)
EXAMPLE = Path("/example")  # in a recording, the folder that held the home and the project
DONE = Reply("Done.")


def shapes():
    """The fields of each stored type: whether it is required, and the words that it may hold."""
    models = [*PAYLOADS.values(), *STORED]
    schemas = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    events = {model.__name__: name for name, model in PAYLOADS.items()}
    events["HeldWork"] = "Receipt"  # recordings know it by this name
    return {
        f"{events.get(name, name)}.{field}": [
            field in schema.get("required", ()),
            *(word for each in details.get("anyOf", [details]) for word in each.get("enum", ())),
        ]
        for name, schema in schemas.items()
        for field, details in schema.get("properties", {}).items()
    }


def reply(number, request):
    """Each turn has a subtask, odd text, an edit, and a call that needs an approval."""
    script = [
        Reply("Délégating \0\ud800.", [("task", {"prompt": "Look around."})]),
        Reply("All is well."),
        Reply(calls=[("bash", {"command": "echo é >> notes"}), ("bash", {"command": "uname"})]),
        DONE,
    ]
    return script[number % len(script)]


@contextmanager
def new_home(program, folder, env=None):
    """Gives a way to run the program, with `folder/home` as its home, in `folder/project`."""
    (folder / "home").mkdir()
    (folder / "project").mkdir()
    (folder / "home/policy.toml").write_text('[ask]\nrun = ["uname"]\n')
    env = os.environ | (env or {}) | {"DSHD_HOME": str(folder / "home")}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}

    def dshd(*words):
        return subprocess.run([program, *words], cwd=folder / "project", env=env, **pipes).stdout

    try:
        yield dshd
    finally:
        dshd("gc", "--older-than=0", "--force")
        dshd("daemon", "stop")


def record_log(program, folder):
    """A session in every dialect, as SQL."""
    with ScriptedModel(reply) as model, new_home(program, folder) as dshd:
        profile = '[profiles.{0}]\ndialect = "{0}"\nbase_url = "{1}"\nmodel = "m"\n'
        profiles = "".join(profile.format(dialect, model.url) for dialect in DIALECTS)
        (folder / "home/config.toml").write_text(profiles)
        for number, dialect in enumerate(DIALECTS):
            dshd("run", *["-c"][:number], "--model", dialect, "--test", "true", "Take a note.")
        dshd("undo")
        dshd("compact")
        return dumped(folder)


def dumped(folder):
    with closing(sqlite3.connect(folder / "home/log.db")) as log:
        (version,) = log.execute("PRAGMA user_version").fetchone()
        dump = "\n".join([*log.iterdump(), f"PRAGMA user_version = {version};\n"])
    dump = dump.replace(str(folder), str(EXAMPLE))
    return re.sub(r'(?<=")/[^"]*/policies(?=/)', "/policies", dump)  # where the presets are


def record_home(program, folder):
    """A home with config, trust, a grant and snapshots, and a project with work landed and held."""
    commands = ["uname && echo first >landed", "echo second >held"]
    script = [each for c in commands for each in (Reply(calls=[("bash", {"command": c})]), DONE)]
    with ScriptedModel(script) as model, new_home(program, folder, model.env) as dshd:
        (folder / "home/config.toml").write_text("[budget]\nmax_steps = 7\n")
        (folder / "project/.dshd").mkdir()
        (folder / "project/.dshd/config.toml").write_text('test = "test -e landed"\n')
        dshd("trust")
        session = dshd("run", "--detach", "Land a file.").strip()
        while not (asks := json.loads(dshd("approvals", "--json"))):
            time.sleep(0.2)
        dshd("approve", asks[0]["id"], "--for", "project")
        dshd("attach", session)
        dshd("run", "-c", "--apply", "never", "Hold a file.")
        dshd("daemon", "stop")
        return packed(folder)


def packed(folder):
    """The files by name, as Latin-1. The log is there as SQL."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (path for path in files if not path.name.startswith(("log.", "daemon.", "host-names")))
    contents = {str(path.relative_to(folder)): path.read_bytes().decode("latin-1") for path in kept}
    return moved(contents | {"log.sql": dumped(folder)}, folder, EXAMPLE)


def moved(files, old, new):
    """The files as they would be in another folder. Some are named by the digest of a path."""
    changes = [(str(old), str(new))]
    for path, length in [("project", 24), ("project/.dshd/config.toml", 64)]:
        changes.append([sha256(bytes(folder / path)).hexdigest()[:length] for folder in (old, new)])
    for before, after in changes:
        files = {name.replace(before, after): files[name].replace(before, after) for name in files}
    return files


def save(path, entries):
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    release, program = RELEASED / __version__, Path(sys.executable).with_name("dshd")
    release.mkdir(parents=True)
    save(release / "shapes.json", shapes())
    with tempfile.TemporaryDirectory() as scratch:
        (release / "log.sql").write_text(record_log(program, Path(scratch).resolve()))
    with tempfile.TemporaryDirectory() as scratch:
        save(release / "home.json", record_home(program, Path(scratch).resolve()))
