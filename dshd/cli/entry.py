"""Where the `dshd` program starts."""

import sys
from contextlib import suppress

from dshd.client.launch import reach_daemon
from dshd.config.paths import Home
from dshd.config.startup import hurry
from dshd.wire.errors import DshdError


def run() -> None:
    hurry()
    try:
        if sys.argv[1:2] == ["run"] and {"-h", "--help"}.isdisjoint(sys.argv):
            _start_daemon_early()
        from dshd.cli.main import main
    except KeyboardInterrupt:
        sys.exit(130)
    main()


def _start_daemon_early() -> None:
    """The daemon takes far longer to load than this command, so the two load side by side."""
    with suppress(DshdError, OSError):  # the request will meet it again, and report it
        reach_daemon(Home.find()).close()
