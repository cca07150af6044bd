"""Asks, answers and grants as the API carries them."""

from dshd.wire.base import Wire
from dshd.wire.events.policy import ApprovalAsked, Kind, Scope


class OpenAsk(ApprovalAsked):
    session: str
    project: str
    time: int


class Answer(Wire):
    approve: bool
    scope: Scope = "once"
    why: str | None = None  # reaches the model; for a question, it is the answer


class StoredGrant(Wire):
    id: str
    kind: Kind
    pattern: str
    project: str
    session: str | None = None  # without one, it holds for the whole project
