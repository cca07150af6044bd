"""The ways that a turn ends."""

import logging

from dshd.wire.errors import DshdError, first_of
from dshd.wire.events.loop import EndKind, EndReason

COMPLETED = EndReason(kind="completed")
ABORTED = EndReason(kind="aborted", message="The turn was cancelled.")

_logger = logging.getLogger(__name__)


class Halt(DshdError):
    """The turn cannot go on, though nothing is broken."""

    def __init__(self, kind: EndKind, cause: str, cure: str = "") -> None:
        super().__init__(cause, cure)
        self.kind = kind


def reason_for(error: BaseException) -> EndReason:
    error = first_of(error)
    if isinstance(error, DshdError):
        return EndReason(
            kind=error.kind if isinstance(error, Halt) else "error", message=str(error)
        )
    _logger.error("A turn failed", exc_info=error)
    return EndReason(
        kind="error",
        message=f"dshd itself failed: {error!r}. The session can go on; see daemon.log.",
    )
