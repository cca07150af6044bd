import pytest


@pytest.fixture(autouse=True)
def containers_on_demand(monkeypatch):
    """Most tests of the loop never use their sandbox, so none is started ahead of need."""

    async def not_yet(workspace):
        pass

    monkeypatch.setattr("dshd.workspace.Workspace.warm_up", not_yet)
    monkeypatch.setattr("dshd.environment.Environment.keep_ready", lambda environment: None)
