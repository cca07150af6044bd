"""A daemon that has grown starts afresh once it is idle, and no client can tell."""

import subprocess
import sys

from dshd.llm.scripted import Reply
from tests.support.cli import wait_for

EAGER_DAEMON = """
import sys
import dshd.agent.sessions as sessions
import dshd.daemon.memory as memory
from dshd.daemon.__main__ import main
memory.INTERVAL_SECONDS, memory.MOST_IDLE_GROWTH = 0.05, -(10**9)
sessions._IDLE_SECONDS = 0.5
with open(sys.argv[1], "a") as starts:
    starts.write("x")
main()
"""


def test_it_keeps_its_pid_and_socket_and_waits_until_no_session_is_open(own_dshd, model, tmp_path):
    starts, client = tmp_path / "starts", own_dshd.client
    own_dshd.home.joinpath("config.toml").write_text("spare_sandboxes = 0")
    command = [sys.executable, "-c", EAGER_DAEMON, starts]
    with subprocess.Popen(command, env=own_dshd.env) as daemon:
        try:
            wait_for(client.daemon_runs)
            while len(starts.read_text()) < 3:
                assert client.call("GET", "/daemon")["pid"] == daemon.pid
            model.script = [Reply("Done.", stall=True)]
            session = client.send("go").session
            model.wait_for_stall()
            before = starts.read_text()
            own_dshd("ls")  # long enough for several looks
            assert starts.read_text() == before
            model.release()
            wait_for(lambda: starts.read_text() != before)  # once the session has been let go
            assert client.report(session).reason == "completed"
        finally:
            own_dshd("daemon", "stop")
    assert daemon.returncode == 0
