"""The tools that a client may call for itself."""

from dshd.client.typed import TypedConnection
from dshd.wire.tools import OfferedTool


class Tools(TypedConnection):
    def tools(self) -> list[OfferedTool]:
        """What `call_tool` can run, as the model is told of it."""
        return self._list(OfferedTool, "/tools")
