import pytest

pytest_plugins = ["tests.support.engine"]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}
