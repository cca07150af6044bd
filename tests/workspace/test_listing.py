"""A listing that is used again misses no file."""

import time

from dshd.workspace import Projects, Scope
from dshd.workspace.portable import listing
from tests.support.trees import write
from tests.workspace.rig import nothing


def test_a_file_that_was_away_while_git_looked_is_in_the_next_listing(tmp_path, root, monkeypatch):
    host, real = Projects(tmp_path / "state")[root].host, listing.Listing
    host.listing()
    write(root, {"src/new": "1"})

    def while_it_is_saved(*args):
        time.sleep(0.02)  # a tick of the disk's clock
        write(root, {"src/new": None})
        found = real(*args)
        write(root, {"src/new": "2"})
        return found

    with monkeypatch.context() as patch:
        patch.setattr(listing, "Listing", while_it_is_saved)
        assert "src/new" not in host.listing().paths

    assert "src/new" in host.listing().paths


def test_a_folder_that_had_only_an_included_file_is_not_taken_for_ignored(tmp_path, root):
    project, scope = Projects(tmp_path / "state")[root], Scope(nothing, include=("kept.log",))
    write(root, {"conf/deep/kept.log": "1"})
    for _ in range(3):
        project.host.scan(scope, None)

    write(root, {"conf/deep/new.py": "2", "conf/deep/other.log": "3"})
    scan = project.host.scan(scope, None)

    assert {"conf/deep/kept.log", "conf/deep/new.py"} <= project.store.entries(scan.tree).keys()
    assert scan.omitted == {"conf/deep/other.log": "ignored"}
