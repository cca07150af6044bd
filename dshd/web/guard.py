"""Who may use the page. Every user of the machine, and every site in a browser, can reach it."""

import secrets

from starlette.datastructures import Headers

from dshd.wire.errors import DshdError

_OPEN_THE_LINK = "Open the link that `dshd ui` printed."


class Refused(DshdError):
    def __init__(self, status: int, cause: str, cure: str = _OPEN_THE_LINK) -> None:
        super().__init__(cause, cure)
        self.status = status


class Guard:
    """The token travels in a link's fragment, which browsers never send, and then in a header."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._token = secrets.token_urlsafe(32)
        self._ticket: str | None = None

    @property
    def link(self) -> str:
        return self._link_with(self._token)

    def single_use_link(self) -> str:
        """For a browser's command line, which other users can read."""
        self._ticket = secrets.token_urlsafe(32)
        return self._link_with(self._ticket)

    def check_source(self, headers: Headers) -> None:
        """Refuse other sites, and other names that were pointed at this address."""
        host = headers.get("host", "")
        port = "" if self._port == 80 else f":{self._port}"
        if host not in (f"127.0.0.1{port}", f"localhost{port}"):
            raise Refused(403, "The page is not served under this host name.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Refused(403, "The request comes from another site.")

    def check_token(self, headers: Headers) -> None:
        if not _bears(headers, self._token):
            raise Refused(401, "This page's token is missing or out of date.")

    def admit(self, headers: Headers) -> str:
        """The token, for one who has it already or is the first with the single-use link."""
        if self._ticket and _bears(headers, self._ticket):
            self._ticket = None
        else:
            self.check_token(headers)
        return self._token

    def _link_with(self, secret: str) -> str:
        return f"http://127.0.0.1:{self._port}/#token={secret}"


def _bears(headers: Headers, secret: str) -> bool:
    given = headers.get("authorization", "")
    return secrets.compare_digest(given.encode(), f"Bearer {secret}".encode())
