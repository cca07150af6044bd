import pytest

from dshd.config.paths import Home
from dshd.policy import load_policy


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return Home(tmp_path / "home", tmp_path / "home")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project/.dshd").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def policy_of(home, root, tmp_path):
    """Loads a text as the file that `--policy` names."""

    def load(text, **options):
        path = tmp_path / "chosen.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_policy(home, root, str(path), **options)

    return load
