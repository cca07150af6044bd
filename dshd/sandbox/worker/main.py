"""Sets the worker up, and serves calls until the channel closes."""

import ctypes
import json
import resource
import signal
import sys
from io import BufferedReader
from typing import cast

from . import cgroup, disk, files
from .capture import OutputFiles
from .command import Commands
from .frames import WINDOW
from .link import Handler, Request, ServedCall, WorkerLink
from .loop import Loop
from .running import CommandRunner
from .sockets import Sockets
from .streams import widen

_PR_SET_DUMPABLE = 4
_OUTPUT_BUDGET = 1 << 30
_OPEN_FILES = 65_536  # engines give from a thousand to a billion, and results should not differ


def main() -> None:
    limits = json.loads(sys.argv[1])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, most_files), most_files))
    loop = Loop()
    commands = Commands(loop, limits["processes"], counting="count_processes" in limits)
    counted = {"processes": limits["processes"]} if commands.counts else {}
    runner = CommandRunner(commands, OutputFiles(min(limits["disk"] // 4, _OUTPUT_BUDGET)))
    sockets, watch = Sockets(loop, commands.network_env), disk.DiskWatch()

    # The kernel shields a first process from every signal that it has no handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Commands run as the same user. This closes the worker's memory and channel to them.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0)):
        sys.exit("prctl(PR_SET_DUMPABLE) was refused")

    def disk_full(call: ServedCall, request: Request) -> None:
        commands.kill_all_for_disk(watch.grew_after)
        call.reply()

    handlers: dict[str, Handler] = {
        "hello": lambda call, _: call.reply(**cgroup.limits() | counted),
        "run": runner.run,
        "spawn": runner.spawn,
        "start_job": runner.start_job,
        "job_output": runner.job_output,
        "kill_job": runner.kill_job,
        "read": files.Reader,
        "write": files.Writer,
        "listen": sockets.listen,
        "accept": sockets.accept,
        "dial": sockets.dial,
        "disk": watch.wait,
        "unlinked": disk.unlinked,
        "disk_full": disk_full,
    }
    widen(0, WINDOW)  # a download then wakes the worker less often
    # Reading this program may have taken in the first call too.
    WorkerLink(loop, handlers).feed(cast(BufferedReader, sys.stdin.buffer).read1())
    loop.run()
