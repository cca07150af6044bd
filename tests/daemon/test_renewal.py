"""A daemon that has grown starts afresh once it is idle, and no client can tell."""

import subprocess
import sys

from dshd.llm.scripted import Reply
from tests.support.cli import wait_for

EAGER_DAEMON = """
import sys
import dshd.daemon.memory as memory
from dshd.daemon.__main__ import main
memory.INTERVAL_SECONDS, memory.MOST_IDLE_GROWTH = 0.05, -(10**9)
with open(sys.argv[1], "a") as starts:
    starts.write("x")
main()
"""


def test_it_keeps_its_pid_and_socket_and_never_while_a_session_is_open(own_dshd, model, tmp_path):
    starts, client = tmp_path / "starts", own_dshd.client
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
            model.release()
            wait_for(lambda: client.session(session).status == "idle")
            assert (client.report(session).reason, starts.read_text()) == ("completed", before)
        finally:
            own_dshd("daemon", "stop")
    assert daemon.returncode == 0
