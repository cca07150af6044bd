"""Decisions by policy and by people."""

from typing import Literal

from dshd.wire.base import Wire
from dshd.wire.events.base import Payload

Kind = Literal["run", "read", "write", "net", "tool"]
Verdict = Literal["allow", "ask", "deny"]
Scope = Literal["once", "session", "project"]
Closing = Literal["approved", "denied", "unattended", "timeout", "cancelled", "restart"]


class Ruling(Wire):
    """One effect, its verdict, and the rule that gave it. With no `rule`, the default did."""

    kind: Kind
    target: str
    verdict: Verdict
    rule: str | None = None
    file: str | None = None
    line: int | None = None
    why: str | None = None


class PolicyDecision(Payload):
    """The verdict on the `tool/call` that it cites. `policy` is the hash of the rules in force."""

    type = "policy/decision"
    call_id: str | None = None
    verdict: Verdict
    rulings: tuple[Ruling, ...]
    policy: str


class ApprovalAsked(Payload):
    """A person must decide. `subject` is the exact command, host, diff or question."""

    type = "approval/asked"
    id: str
    call_id: str | None = None
    title: str
    subject: str
    rulings: tuple[Ruling, ...] = ()


class ApprovalDecided(Payload):
    """The ask that this cites is closed. Only `approved` is a yes."""

    type = "approval/decided"
    id: str
    closing: Closing
    scope: Scope = "once"
    why: str | None = None
