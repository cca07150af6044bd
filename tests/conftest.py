import signal

import pytest

# A shell starts a background job with Ctrl-C ignored, which commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = [
    "tests.support.engine",
    "tests.support.harness",
    "tests.support.cli",
    "tests.support.images",
    "tests.support.cluster",
]


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("large"):  # its downloads may be slow
            item.add_marker(pytest.mark.timeout(1200))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}
