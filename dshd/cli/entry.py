"""Where the `dshd` program starts and ends, whatever state its standard streams are in."""

import atexit
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn, TextIO

from dshd.client.launch import start_daemon_early
from dshd.config.startup import tune_garbage_collector
from dshd.wire.errors import first_of


def run() -> None:
    tune_garbage_collector()
    _prepare_streams()
    try:
        _run_command()
    except* OSError as group:  # from task groups too, as in `dshd mcp`
        _fail(first_of(group))


def _run_command() -> None:
    try:
        if sys.argv[1:2] == ["run"] and {"-h", "--help"}.isdisjoint(sys.argv):
            start_daemon_early()
        from dshd.cli.main import main

        main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        sys.stdout.flush()  # now, while a failure can still be explained
        sys.stderr.flush()


def _prepare_streams() -> None:
    """Stand in for closed streams, whose numbers would go to the next files that are opened."""
    if sys.stdin is None or os.path.samestat(os.fstat(0), os.stat(os.devnull)):
        empty, writer = os.pipe()  # asyncio cannot wait on /dev/null, so `dshd acp` would hang
        os.close(writer)
        sys.stdin = os.fdopen(os.dup2(empty, 0), closefd=False)
    sys.stdout = sys.stdout or _null_output(1)
    sys.stderr = sys.stderr or _null_output(2)
    for descriptor in range(3):
        os.set_inheritable(descriptor, True)
        if not os.get_blocking(descriptor):  # then a full pipe would fail, instead of waiting
            os.set_blocking(descriptor, True)
            atexit.register(os.set_blocking, descriptor, False)  # the parent shares this flag
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _fail(error: BaseException) -> NoReturn:
    """Exit after a failed read or write. A reader that has left, like `head`, needs no message."""
    from dshd.cli.terminal import complain

    if not isinstance(error, BrokenPipeError):
        with suppress(OSError):
            complain(f"A read or write failed: {error}. Check the redirections and the disk.")
    for descriptor in (1, 2):
        _null_output(descriptor)  # or Python would try the same write again as it exits
    sys.exit(1)


def _null_output(descriptor: int) -> TextIO:
    """Point a descriptor at /dev/null."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return os.fdopen(descriptor, "w", errors="replace", closefd=False)
