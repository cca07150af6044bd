"""How much of the machine one sandbox may take: `[sandbox]` in the user's config."""

from pydantic import ByteSize, Field

from dshd.config.toml import Table

MIB = 1 << 20
GIB = 1 << 30


class Limits(Table):
    """Sizes are numbers of bytes, or text such as "4GiB"."""

    memory: ByteSize = Field(default=ByteSize(4 * GIB), ge=64 * MIB)
    cpus: float = Field(default=4, ge=0.1, le=1024)
    processes: int = Field(default=2048, ge=32, le=1_000_000)  # threads count too
    disk: ByteSize = Field(default=ByteSize(20 * GIB), ge=16 * MIB)
