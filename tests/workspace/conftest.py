import pytest

from tests.support import trees
from tests.workspace.rig import running


@pytest.fixture
async def rig(tmp_path):
    async with running(tmp_path) as rig:
        yield rig


@pytest.fixture
def root(tmp_path):
    files = {"a.txt": "1\n2\n3\n4\n5\n", "src/b.txt": "b\n", ".gitignore": "*.log\nbuild/\n"}
    return trees.repository(tmp_path / "project", files)


@pytest.fixture
def session(rig, root):
    return rig.session(root)
