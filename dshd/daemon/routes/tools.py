"""The tools that a client may call for itself."""

from dshd.daemon.http import new_router
from dshd.tools.builtin import SANDBOX_TOOLS
from dshd.tools.toolbox import Toolbox
from dshd.wire.tools import OfferedTool

router = new_router()


@router.get("/tools")
async def tools() -> list[OfferedTool]:
    """What `POST /sessions/{session}/calls` can run, as the model is told of it."""
    toolbox = Toolbox(SANDBOX_TOOLS)
    return [
        OfferedTool(**dict(spec), only_reads=toolbox.only_reads(spec.name))
        for spec in toolbox.specs
    ]
