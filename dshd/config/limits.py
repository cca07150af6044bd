"""How much a sandbox and a project may take: `[sandbox]` and `[workspace]` in the user's config."""

import re
from typing import Annotated

from pydantic import BeforeValidator, ByteSize, Field, PositiveInt

from dshd.config.toml import Table

MIB = 1 << 20
GIB = 1 << 30


def _check_size(value: object) -> object:
    # pydantic stops reading at the first odd character, so "1,5GB" would be one byte.
    if not re.fullmatch(r"(?i)\s*\d*\.?\d+\s*([kmgt]i?b|b)?\s*", str(value)):
        raise ValueError('Write a number of bytes, or a size such as "500MB" or "1.5GiB"')
    return value


Size = Annotated[ByteSize, BeforeValidator(_check_size)]


class Limits(Table):
    memory: Size = Field(default=ByteSize(4 * GIB), ge=64 * MIB)
    cpus: float = Field(default=4, ge=0.1, le=1024)
    processes: int = Field(default=2048, ge=32, le=1_000_000)  # threads count too
    disk: Size = Field(default=ByteSize(20 * GIB), ge=16 * MIB)


class TreeLimits(Table):
    max_files: PositiveInt = 500_000
    max_size: Size = ByteSize(5 * 10**9)
    max_file_size: Size = ByteSize(100 * 10**6)  # a larger file needs `include` to name it
