"""How each harness is pointed at the scripted model, and how it is asked to run a command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(os.environ.get("PEERS") or Path(tempfile.gettempdir(), "dshd-peers"))
TASK = "go"
CONTEXT_WINDOW = 10_000_000  # so that no harness stops to compact

DSHD = Path(sys.executable).with_name("dshd")
DSH = PEERS / "dsh/bin/python"
CODEX = PEERS / "node_modules/.bin/codex"
PI = PEERS / "node_modules/.bin/pi"


@dataclass
class Lane:
    """What one run has to itself. A launch adds its settings to `env`."""

    url: str
    home: Path
    project: Path
    env: dict[str, str]

    def run(self, *argv: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv,
            cwd=self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )


Argv = list[str | Path]


@contextmanager
def dshd_cold(lane: Lane) -> Iterator[Argv]:
    lane.env |= {
        "DSHD_HOME": str(lane.home),
        "DSHD_BASE_URL": lane.url,
        "DSHD_MODEL": "m",
        "DSHD_API_KEY": "k",
        "DSHD_CONTEXT_WINDOW": str(CONTEXT_WINDOW),
    }
    try:
        yield [DSHD, "run", "--max-steps", "5000", TASK]
    finally:
        lane.run(DSHD, "gc", "--older-than=0", "--force")
        lane.run(DSHD, "daemon", "stop")


@contextmanager
def dshd(lane: Lane) -> Iterator[Argv]:
    """With a daemon that is running, and has seen the project."""
    with dshd_cold(lane) as argv:
        if (first := lane.run(DSHD, "exec", "--", "true")).returncode:
            sys.exit(f"dshd cannot run a command: {first.stderr}")
        time.sleep(1)
        yield argv


@contextmanager
def dsh(lane: Lane) -> Iterator[Argv]:
    lane.env["DSH_TELEMETRY_MODE"] = "DISABLED"
    settings = {"dsh_home": str(lane.home), "cwd": ".", "base_url": lane.url, "api_key": "k"}
    program = (
        "from deepseek_harness import DeepSeekHarness\n"
        f"with DeepSeekHarness(**{settings!r}) as harness: harness.run({TASK!r})"
    )
    yield [DSH, "-c", program]


@contextmanager
def codex(lane: Lane) -> Iterator[Argv]:
    lane.env["CODEX_HOME"] = str(lane.home)
    (lane.home / "config.toml").write_text(f"""
        model = "m"
        model_provider = "race"
        analytics.enabled = false

        [model_providers.race]
        name = "race"
        base_url = "{lane.url}/v1"
        wire_api = "responses"
    """)
    yield [CODEX, "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", TASK]


@contextmanager
def pi(lane: Lane) -> Iterator[Argv]:
    lane.env |= {"PI_CODING_AGENT_DIR": str(lane.home), "PI_OFFLINE": "1"}
    provider = {
        "api": "openai-completions",
        "baseUrl": f"{lane.url}/v1",
        "apiKey": "k",
        "models": [{"id": "m", "contextWindow": CONTEXT_WINDOW}],
    }
    (lane.home / "models.json").write_text(json.dumps({"providers": {"race": provider}}))
    yield [PI, "--provider", "race", "--model", "m", "-p", TASK]


@dataclass(frozen=True)
class Harness:
    program: Path
    launch: Callable[[Lane], AbstractContextManager[Argv]]
    call: Callable[[str], tuple[str, dict]] = lambda command: ("bash", {"command": command})


HARNESSES = {
    "dshd": Harness(DSHD, dshd),
    "dshd-cold": Harness(DSHD, dshd_cold),
    "dsh": Harness(DSH, dsh, lambda command: ("bash", {"command": command, "description": "run"})),
    "codex": Harness(CODEX, codex, lambda cmd: ("exec_command", {"cmd": cmd, "login": False})),
    "pi": Harness(PI, pi),
}
