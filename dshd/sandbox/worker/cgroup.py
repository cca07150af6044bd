"""What the kernel has counted against this container's limits."""

import os


class Counter:
    """One figure in the first of some cgroup files that exists. With no such file it stays 0."""

    def __init__(self, name: bytes, *files: str) -> None:
        paths = (f"/sys/fs/cgroup/{file}" for file in files)
        self._fd = next((os.open(p, os.O_RDONLY) for p in paths if os.path.exists(p)), None)
        self._name = name

    def read(self) -> int:
        words = [] if self._fd is None else os.pread(self._fd, 1024, 0).split()
        return int(words[words.index(self._name) + 1]) if self._name in words else 0


def memory_kills() -> Counter:
    return Counter(b"oom_kill", "memory.events", "memory/memory.oom_control")


def refused_forks() -> Counter:
    return Counter(b"max", "pids.events", "pids/pids.events")
