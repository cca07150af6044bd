"""Variables that sandboxes can use and never see: `[secrets.NAME]` in the user's config."""

import html
import json
import re
from typing import Annotated
from urllib.parse import quote, quote_plus

from pydantic import AfterValidator, Field

from dshd.config.toml import Table, matching

SECRET_NAME = re.compile(
    r"token(?!s|iz)|secret|passw(or)?d|credential|authorization|cookie|key$|(^|_)(pat|pass|dsn)$",
    re.I,
)

_Host = Annotated[
    str,
    matching(
        r"((\*\.(?=[\w-]+\.))?[\w-]+(\.[\w-]+)*|\[[\dA-Fa-f:.]+\])(:\d{1,5})?",
        "Write api.example.com or *.example.com, with an optional :port and no scheme or path",
    ),
]
_Method = Annotated[
    str, matching(r"[A-Za-z-]+", 'Name one method, such as "GET"'), AfterValidator(str.upper)
]
_Path = Annotated[
    str,
    matching(
        r"/[^*?#]*((?<=/)\*\*?)?",
        'Write how a path begins, such as "/repos/me/app", with no query and no wildcard inside',
    ),
    AfterValidator(lambda path: re.sub(r"/?\**$", "", path)),
]


class Secret(Table):
    """The requests that may carry a secret. Without `methods` or `paths`, any to its `hosts`."""

    hosts: tuple[_Host, ...] = Field(min_length=1)
    methods: tuple[_Method, ...] = Field((), min_length=1)
    paths: tuple[_Path, ...] = Field((), min_length=1)  # each with all that is below it


def spellings(text: str) -> set[str]:
    """`text` as it is, and as JSON, HTML and URLs have it."""
    in_json, data = json.dumps(text)[1:-1], text.encode(errors="surrogateescape")
    in_urls = {quote(data), quote(data, safe=""), quote_plus(data)}
    lower_hex = {re.sub("%..", lambda code: code[0].lower(), each) for each in in_urls}
    return {text, in_json, in_json.replace("/", r"\/"), html.escape(text), *in_urls, *lower_hex}
