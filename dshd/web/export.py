"""A session's verdict, changes and timeline as one file, drawn by the page's own code."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Iterator
from pathlib import Path

from dshd.client.connection import Connection, session_path
from dshd.presentation.masking import Masker
from dshd.presentation.text import count, one_line
from dshd.web.assets import assets
from dshd.web.presenter import Presenter
from dshd.web.replies import Json, session_words, worded_report, worded_review
from dshd.wire.errors import DshdError
from dshd.wire.events.agent import MODEL_RULE

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)
# What is not drawn is not shared: it would tell where the project, policy, proxy and model are.
_LEFT_OUT_FIELDS = {
    "calls",
    "echo",
    "file",
    "proxy",
    "addresses",
    "endpoint",
    "seen",
    "hiding",
    "checkout",
}
_LEFT_OUT_TYPES = {
    "session/start",
    "inbox/queued",
    "request/header",
    "request/start",
    "assistant/chunk",  # their message has the same text, with no credential cut in two
}
_TITLE_WIDTH = 200
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>dshd session {name}</title>
<style>{style}</style>
<script type="application/json" id="log">{log}</script>
<script type="module">{script}</script>
<body class="shared"><noscript>This file needs JavaScript to draw its timeline.</noscript>
"""


def export_html(connection: Connection, name: str) -> tuple[bytes, str]:
    """The file, and a sentence that says how many credentials were masked in it."""
    info = connection.call("GET", session_path(name))
    masker = Masker(connection.env)
    logged = list(_drawn_events(connection, info["id"]))
    events, outcome, info = masker.mask([logged, _outcome(connection, info), info])
    masked = f"Masked {count(len(masker.masked), 'credential')}."
    about = f"{Path(info['project']).name} · dshd session {info['id']} · {masked}"
    shown = [*map(Presenter(info["id"]).present, events)]  # after masking, since words cut text
    report, standing = outcome.pop("report"), session_words(info, "")
    log = outcome | {
        "title": _title(events),
        "about": " · ".join(filter(None, [standing["cost"], about])),
        "standing": {name: standing[name] for name in ("state", "verdict", "particulars")},
        "verdict": report and worded_report(report)["verdict"],
        "events": shown,
    }
    style = "".join(assets()[name] for name in ("base.css", "timeline.css", "files.css"))
    script = "".join(_with_imports("shared.js", set()))
    page = _PAGE.format(
        policy=(
            f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
            "img-src data:; base-uri 'none'; form-action 'none'"
        ),
        name=html.escape(info["id"]),
        style=style,
        script=script,
        log=json.dumps(log, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode(), masked


def _outcome(connection: Connection, info: Json) -> Json:
    """The last turn's report, and all that the session changed, by whatever means."""
    report = None
    if info["reason"] and info["status"] == "idle":
        report = connection.call("GET", session_path(info["id"], "/report"))
    try:
        review = worded_review(connection.call("GET", session_path(info["id"], "/review")))
    except DshdError:  # its reason would name paths
        return {"report": report, "files": [], "problem": "The session's files could not be read."}
    return {"report": report, "files": [*map(_with_diff, review["files"])]}


def _with_diff(file: Json) -> Json:
    """Its hunks as one text, since a credential may span lines."""
    hunks = file.pop("hunks")
    lines = [
        line
        for hunk in hunks or ()
        for line in (f"@@ line {hunk['newStart']} @@ {hunk['heading']}", *hunk["lines"])
    ]
    nothing = "@@ Too large to include. @@" if hunks is None else "@@ No lines changed. @@"
    return file | {"diff": "\n".join(lines) or nothing}


def _title(events: list[Json]) -> str:
    """The session's own title will not do, since it may end with the start of a credential."""
    messages = (event["data"] for event in events if event["type"] == "user/message")
    task = next((message["text"] for message in messages if message["origin"] == "user"), "")
    return one_line(task.strip().partition("\n")[0], _TITLE_WIDTH) or "No task yet"


def _drawn_events(connection: Connection, name: str) -> Iterator[Json]:
    def trimmed(fields: Json) -> Json:
        kept = {key: value for key, value in fields.items() if key not in _LEFT_OUT_FIELDS}
        if "rule" in kept:
            kept.pop("line", None)  # of the policy's file
        return kept | {"options": {}} if "options" in kept else kept  # a turn must have some

    for _, line in connection.stream("GET", session_path(name, "/events")):
        event = json.loads(line, object_hook=trimmed)
        to_model = event["data"].get("ruling", {}).get("rule") == MODEL_RULE
        if event["type"] not in _LEFT_OUT_TYPES and not to_model:
            yield event


def _with_imports(module: str, seen: set[str]) -> Iterator[str]:
    """A module's text after that of all it imports. They share a scope, so no name may repeat."""
    if module not in seen:
        seen.add(module)
        text = assets()[module]
        for imported in _IMPORT.findall(text):
            yield from _with_imports(imported, seen)
        yield _IMPORT.sub("", text)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
