"""A pytest plugin that adds a JUnit report of dshd's own, beside any that the project writes.

It runs in the sandbox, on whatever Python and pytest the project has.
"""

import os
import time
from contextlib import suppress
from typing import Any

_PROBES = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def pytest_load_initial_conftests(early_config: Any, args: Any) -> None:
    """This comes before any of the project's code."""
    # The flag serves only where this plugin is not found.
    args[:] = [word for word in args if not str(word).startswith("--junitxml=" + _PROBES)]
    reports = os.environ.get("DSHD_REPORTS")
    if reports:  # the mark stays if the process is ended, which another run's report would hide
        mark = os.path.join(reports, f"{os.getpid()}.unfinished")
        with open(mark, "w") as file:
            file.write("pytest")
        early_config.add_cleanup(lambda: _remove(mark))


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def pytest_configure(config: Any) -> None:
    from _pytest.junitxml import LogXML

    reports = os.environ.pop("DSHD_REPORTS", None)
    if reports or hasattr(config, "workerinput"):  # which a worker of pytest-xdist has
        # A run that stops at the first failure cannot be compared with another.
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
    if reports:
        config.add_cleanup(lambda: os.environ.update(DSHD_REPORTS=reports))
        path = os.path.join(reports, f"{time.time_ns()}-{os.getpid()}.pytest")
        config.pluginmanager.register(LogXML(path, None, family="xunit1"))
