"""A tool as the API lists it."""

from dshd.wire.messages import ToolSpec


class OfferedTool(ToolSpec):
    only_reads: bool
