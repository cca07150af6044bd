"""The part of the daemon's API that the page may use. Nothing else gets through."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from dshd.web.guard import Refused

_SESSION = "/sessions/[0-9a-f]+"  # an id: never `new` or `latest`


@dataclass(frozen=True)
class Route:
    method: str
    path: str  # a regular expression
    fields: tuple[str, ...] = ()  # all that the page may put in the body
    wakes: bool = False

    def body_for_daemon(self, sent: bytes, env: Mapping[str, str]) -> str | None:
        """A turn gets the environment of `dshd ui`, and keeps its session's own options."""
        if self.method == "GET":
            return None
        try:
            body = json.loads(sent)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict) or not body.keys() <= set(self.fields):
            allowed = ", ".join(self.fields) or "none"
            raise Refused(
                400, "The body is not one that the page sends.", f"Its fields are: {allowed}."
            )
        return json.dumps(body | {"settings": {"env": env}} if self.wakes else body)


_ROUTES = (
    Route("GET", "/sessions"),
    Route("GET", f"{_SESSION}(/(tail|events|changes|patch))?"),
    Route("GET", "/approvals"),
    Route("POST", "/approvals/[0-9a-f]+", ("approve", "scope", "why")),
    Route("POST", f"{_SESSION}/inbox", ("lane", "text"), wakes=True),
    Route("POST", f"{_SESSION}/cancel", ("callId",)),
    Route("POST", f"{_SESSION}/apply", ("paths",)),
    Route("POST", f"{_SESSION}/undo"),
)


def find_route(method: str, path: str) -> Route:
    for route in _ROUTES:
        if route.method == method and re.fullmatch(route.path, path):
            return route
    raise Refused(404, "The page has no such route.", "The whole API is on the daemon's socket.")
