"""Asking a running git about objects."""

import pytest

from dshd.workspace.snapshot_repo import SnapshotRepo
from dshd.workspace.trees import EMPTY


@pytest.mark.parametrize(("count", "length"), [(10, 100_000), (5000, 1)])
def test_no_names_that_a_sandbox_sends_can_fill_both_pipes(tmp_path, count, length):
    store = SnapshotRepo(tmp_path / "store")
    store.prepare()
    missing = [f"{EMPTY}:{'x' * length}"] * count

    *answers, last = store.describe([*missing, store.write(b"found")])

    assert (answers, last.size) == ([None] * count, 5)
