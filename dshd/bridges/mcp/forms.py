"""An ask as a form for the other agent's user, and what they make of it."""

from mcp import types
from mcp.server.session import ServerSession

from dshd.bridges.wording import SCOPES, Wording
from dshd.wire.events.policy import ApprovalAsked, Scope


def shows_forms(session: ServerSession) -> bool:
    able = session.client_capabilities.elicitation if session.client_capabilities else None
    return able is not None and (able.form is not None or able.url is None)


def form_for(ask: ApprovalAsked, wording: Wording) -> types.ElicitRequest:
    """All of the subject, never cut: what runs is what was shown."""
    scopes = _scopes(ask)
    choice = {"enum": scopes, "enumNames": [SCOPES[scope] for scope in scopes]}
    # Never without a field to fill in: a client may accept such a form without showing it.
    fields = {"scope": {"type": "string", "title": "For how long", **choice}}
    parts = (f"dshd: {ask.title}", ask.subject.rstrip("\n"), wording.grounds(ask))
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(
            mode="form",
            message=wording.visible("\n\n".join(filter(None, parts))),
            requested_schema={"type": "object", "properties": fields, "required": ["scope"]},
        )
    )


def scope_of(ask: ApprovalAsked, reply: object) -> Scope | None:
    """None is a no, as is anything but an accepted form with one of its choices."""
    if not isinstance(reply, types.ElicitResult) or reply.action != "accept":
        return None
    chosen = (reply.content or {}).get("scope")
    return next((scope for scope in _scopes(ask) if scope == chosen), None)


def _scopes(ask: ApprovalAsked) -> list[Scope]:
    return list(SCOPES) if ask.remembers else ["once"]
