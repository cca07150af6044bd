"""How an attempt fails, and whether to make another."""

import random
from typing import Literal

from dshd.wire.errors import DshdError

ErrorKind = Literal[
    "auth",  # the key is missing, wrong or not allowed
    "quota",  # the account cannot pay
    "rate-limit",
    "overflow",  # the prompt does not fit: compact, then try again
    "bad-request",
    "server",
    "unreachable",
    "silent",
    "truncated",  # the stream broke off, or was empty
    "bad-reply",  # what came is not this dialect
    "too-long",  # the reply passed a limit of dshd's
]

MAX_RETRY_AFTER = 600  # seconds
_ATTEMPTS: dict[ErrorKind, int] = {"unreachable": 4, "silent": 2, "bad-reply": 3, "rate-limit": 10}
_USUAL_ATTEMPTS = 7


class ModelError(DshdError):
    """One attempt failed. `retry_after` is the wait in seconds that the server asked for."""

    def __init__(
        self,
        kind: ErrorKind,
        cause: str,
        cure: str = "",
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(cause, cure)
        self.kind = kind
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after


def retry_delay(error: ModelError, attempt: int) -> float | None:
    """Seconds to wait after the `attempt`-th failure (from 1), or None to give up."""
    if not error.retryable or attempt >= _ATTEMPTS.get(error.kind, _USUAL_ATTEMPTS):
        return None
    if error.retry_after is not None:
        return error.retry_after if error.retry_after <= MAX_RETRY_AFTER else None
    first = 1.0 if error.kind == "rate-limit" else 0.5 if error.kind == "server" else 0.25
    jitter = random.uniform(0.75, 1)  # sessions that failed together do not return together
    return round(min(first * 2.0 ** (attempt - 1), 60) * jitter, 2)
