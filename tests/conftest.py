import pytest

pytest_plugins = [
    "tests.support.engine",
    "tests.support.harness",
    "tests.support.cli",
    "tests.support.images",
]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}
