import pytest

from dshd.config.paths import Home
from dshd.config.trust import (
    CONFIG_FILE,
    POLICY_FILE,
    accept,
    read_project_file,
    record_file,
    revoke,
)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "config", tmp_path / "state")


@pytest.fixture
def root(tmp_path, home):
    """A project whose policy is trusted, and whose config, with the same bytes, is not."""
    root = tmp_path / "project"
    (root / ".dshd").mkdir(parents=True)
    for name in (POLICY_FILE, CONFIG_FILE):
        (root / name).write_bytes(b"# one")
    accept(home, root / POLICY_FILE, b"# one")
    return root


def test_trust_covers_one_file(home, root):
    assert read_project_file(home, root, POLICY_FILE) == (root / POLICY_FILE, b"# one", True)
    assert not read_project_file(home, root, CONFIG_FILE).trusted
    assert read_project_file(home, root.parent, POLICY_FILE) is None


def test_trust_covers_only_the_content_last_accepted(home, root):
    (root / POLICY_FILE).write_bytes(b"# two")
    assert not read_project_file(home, root, POLICY_FILE).trusted
    accept(home, root / POLICY_FILE, b"# two")
    (root / POLICY_FILE).write_bytes(b"# one")
    assert not read_project_file(home, root, POLICY_FILE).trusted


def test_a_link_to_the_project_shares_its_trust_but_another_project_does_not(home, root, tmp_path):
    (tmp_path / "link").symlink_to(root)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/.dshd").symlink_to(root / ".dshd")
    assert read_project_file(home, tmp_path / "link", POLICY_FILE).trusted
    assert not read_project_file(home, tmp_path / "other", POLICY_FILE).trusted


def test_a_record_of_another_version_trusts_nothing(home, root):
    record = record_file(home, root / POLICY_FILE)
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    assert not read_project_file(home, root, POLICY_FILE).trusted


def test_trust_can_be_revoked(home, root):
    revoke(home, root / POLICY_FILE)
    assert not read_project_file(home, root, POLICY_FILE).trusted
