"""A file that the sandbox cannot send stays as it last was, however far its index lags."""

import pytest

from dshd.config.limits import TreeLimits
from tests.support.trees import read, write


@pytest.mark.parametrize("author", ["user", "agent"])
async def test_a_file_that_grows_too_large_keeps_its_last_edit(rig, root, author):
    session = rig.session(root, limits=TreeLimits(max_file_size=1000))
    for _ in range(2):
        await session.turn({})
    if author == "user":
        write(root, {"a.txt": "edited"})
    else:
        await session.land({"a.txt": "edited"})

    await session.land({"a.txt": "x" * 2000, "src/b.txt": "new"})
    assert (read(root)["a.txt"], read(root)["src/b.txt"]) == ("edited", "new")

    await session.land({"a.txt": "small again"})
    assert read(root)["a.txt"] == "small again"
