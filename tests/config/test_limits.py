from pathlib import Path

import pytest

from dshd.config.settings import UserConfig
from dshd.config.toml import BadFile, parse_toml

KEYS = ["sandbox.memory", "sandbox.disk", "workspace.max_size", "workspace.max_file_size"]


def size(key, written):
    config = parse_toml(f"{key} = {written}".encode(), UserConfig, Path("config.toml"))
    table, name = key.split(".")
    return getattr(getattr(config, table), name)


@pytest.mark.parametrize("key", KEYS)
def test_a_size_is_a_number_with_or_without_a_unit(key):
    assert {size(key, each) for each in ('"1.5GB"', '" 1500 mb"', "1_500_000_000")} == {15 * 10**8}


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("written", ['"1,5GB"', '"1,000 MB"', '"1GB 500MB"', '"4G"', '""', "true"])
def test_a_size_that_could_be_read_only_in_part_is_refused(key, written):
    with pytest.raises(BadFile, match=r'config\.toml:1: .* such as "500MB"'):
        size(key, written)


def test_a_sandbox_has_a_least_size():
    with pytest.raises(BadFile, match="greater than"):
        size("sandbox.memory", '"1MB"')
