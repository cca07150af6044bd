import pytest

from dshd.llm import ModelClient


@pytest.fixture
async def client():
    async with ModelClient() as client:
        yield client
