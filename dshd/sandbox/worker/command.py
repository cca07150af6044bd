"""A command's life: start, timeout, stop, and the limits that end it."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from . import cgroup, processes
from .link import Request
from .loop import Loop

GRACE = 2.0  # from SIGTERM to SIGKILL
_GIVE_UP = 5.0  # on processes that are stuck in the kernel, with SIGKILL pending

Exit = dict[str, object]


class RunningCommand:
    def __init__(self, commands: "Commands", pid: int, tag: int, timeout: float | None) -> None:
        self.pid = pid
        self.tag = tag
        self.over_limit: str | None = None
        self.leaves_nothing = False  # when its first process exits, the others are stopped
        self.on_end: Callable[[Exit], None] = lambda _: None
        self._commands = commands
        self._loop = commands.loop
        self._memory_kills = commands.memory_kills.read()
        self._status: int | None = None
        self._why: str | None = None
        self._stopping_since: float | None = None
        if timeout is not None:
            self._loop.after(timeout, self._time_out)

    def _time_out(self) -> None:
        self.stop("timed_out")

    def stop(self, why: str | None = "stopped") -> None:
        """End all of the command's processes, even if its first has exited. `on_end` follows."""
        if self._stopping_since is None:
            self._stopping_since = self._loop.now()
            self._why = why if self._status is None else self._why
            started = self._commands.processes.of(self.tag)
            processes.send(started, signal.SIGTERM)
            processes.send(started, signal.SIGCONT)
            self._loop.after(0.002, self._sweep)

    def _sweep(self) -> None:
        waited = self._loop.now() - (self._stopping_since or 0)
        if waited > _GIVE_UP or not self._commands.processes.of(self.tag):
            self._stopping_since = None
            self._end()
            return
        if waited > GRACE:
            self._commands.processes.kill(self.tag)
        self._loop.after(0.02, self._sweep)

    def exited(self, status: int) -> None:
        self._status = status
        if self.leaves_nothing:
            self.stop(why=None)
        elif self._stopping_since is None:
            self._end()

    def _end(self) -> None:
        self._loop.cancel(self._time_out)
        code = -signal.SIGKILL if self._status is None else os.waitstatus_to_exitcode(self._status)
        exit_code = code if code >= 0 else 128 - code
        on_end, self.on_end = self.on_end, lambda _: None
        on_end(
            {
                "exit_code": exit_code,
                "signal": None if code >= 0 else -code,
                "timed_out": self._why == "timed_out",
                "stopped": self._why == "stopped",
                "memory_killed": self._commands.memory_kills.read() > self._memory_kills,
                "over_limit": "disk" if exit_code == 128 + signal.SIGXFSZ else self.over_limit,
            }
        )


class Commands:
    """The commands that are running. As the first process, the worker also reaps their orphans."""

    def __init__(self, loop: Loop, most_processes: int, *, counting: bool) -> None:
        """When `counting`, the worker enforces `most_processes` itself, for the kernel does not."""
        self.loop = loop
        self.processes = processes.Processes()
        self.memory_kills = cgroup.Counter(
            b"oom_kill", "memory.events", "memory/memory.oom_control"
        )
        self._refused_forks = cgroup.Counter(b"max", "pids.events", "pids/pids.events")
        self._refused_so_far = self._refused_forks.read()
        self._most_processes = most_processes
        self._alive = cgroup.Counter(None, "pids.current", "pids/pids.current")
        self.counts = counting and self._alive.read() > 0
        self._env = dict(os.environ)
        self.network_env: dict[str, str] = {}
        self._running: dict[int, RunningCommand] = {}
        self._last_start, self._has_spared = 0.0, False

        self._signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        loop.watch(self._signals, self._reap)
        self._keep_checking()

    def start(self, request: Request, fds: Sequence[int]) -> RunningCommand:
        env = self._env | self.network_env | request["env"]
        give_up = time.monotonic() + GRACE
        while True:
            try:
                pid, tag = self.processes.start(request["argv"], request["cwd"], env, fds)
                break
            except BlockingIOError:  # no pid is free
                if time.monotonic() > give_up:
                    raise
                self._reap()
                time.sleep(0.02)
        self._last_start = self.loop.now()
        command = self._running[pid] = RunningCommand(self, pid, tag, request["timeout"])
        return command

    def _reap(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._signals, 1 << 16)
        self._check_processes()
        for _ in range(256):
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if command := self._running.pop(pid, None):
                command.exited(status)
        self.loop.after(0, self._reap)

    def _keep_checking(self) -> None:
        self._check_processes()
        if self.counts and self._alive.read() > self._most_processes:
            self._kill_largest()
        # A fork bomb must be seen before it has taken all the memory.
        self.loop.after(0.02 if self.counts else 0.25, self._keep_checking)

    def _check_processes(self) -> None:
        """When the pids have run out, kill whatever took them, or nothing else could start."""
        if self._refused_forks.read() == self._refused_so_far:
            return
        self._kill_largest()
        self._refused_so_far = self._refused_forks.read()

    def _kill_largest(self) -> None:
        tag, threads = self.processes.largest()
        if threads >= self._most_processes // 4:
            self.processes.kill(tag)
            self._end_over_limit("processes", [c for c in self._running.values() if c.tag == tag])

    def kill_all_for_disk(self, grew_after: float) -> None:
        """Measuring takes time, so the writer may have ended, and a later command be innocent.

        That gets one more chance: if the disk goes on growing, this is called again.
        """
        self._has_spared = self._last_start > grew_after and not self._has_spared
        if self._has_spared:
            return
        processes.send([-1], signal.SIGKILL)
        self._end_over_limit("disk", list(self._running.values()))

    def _end_over_limit(self, limit: str, commands: Sequence[RunningCommand]) -> None:
        for command in commands:
            command.over_limit = limit
            command.stop(why=None)
