from dshd.config.keys import make_default
from dshd.config.paths import Home


def test_a_linked_config_keeps_its_link_its_mode_and_its_comments(tmp_path):
    home, real = Home(tmp_path, tmp_path), tmp_path / "dotfiles.toml"
    real.write_text('model = "openai"  # mine\n')
    real.chmod(0o600)
    home.config_file.symlink_to(real)
    make_default(home, "deepseek", None)
    assert home.config_file.is_symlink()
    assert real.read_text() == 'model = "deepseek"  # mine\n'
    assert real.stat().st_mode & 0o777 == 0o600
