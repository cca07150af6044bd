"""Masks credentials in a log that is about to be shared.

A credential is known by its place (a private key's block, a URL's password, the value of a name
such as `API_TOKEN`) or by its shape (an issuer's prefix, or a long random string). One that was
known by its place is masked wherever else it stands too.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from dshd.presentation.randomness import is_random

MASK = "[masked]"

Span = tuple[int, int]
Places = Callable[[str, str], list[Span]]  # of the credentials in a field, by its name and text

# The body's lines may have a diff's signs or line numbers before them, and its end may be cut off.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"
    r"(?=(?s:.){0,200}?[A-Za-z0-9+/]{20})((?:(?!-----)[\w\s+/=:,|>\\\"'-])++)"
)
_SECRET_WORD = (
    r"(?:(?i:pass(?:word|wd|phrase)|secret|token|credentials?|[_.-](?:pass|pwd|auth)|key-data"
    r"|(?:api|access|account|secret|private|signing|encryption|master|license)[_.-]?key)"
    r"|\b[Pp]wd)(?i:_base|_?\d+)?"
)
_SECRET_NAME = re.compile(f"{_SECRET_WORD}$")
# These are as often the key of a map, a pattern or a setting, so the value must look the part.
_KEY_NAME = re.compile(r"[A-Z]_(?:KEY|PAT)$|(?:SECRET|TOKEN|PASSWORD|_KEY)_(?!NAME|ID)[A-Z]+$")
_WORD = r"(?![$%<{])([^\s\"']+)"  # not a variable or a placeholder
# Formats that give a credential a fixed place. The one group that matches is the credential.
_PLACES = tuple(
    map(
        re.compile,
        (
            r"://[^\s/:@\"']*+:(?![$%<{]|\d++/)(?:([^\s/\"']+)|([^\s@\"']{1,128}))@(?=[\w\[])",
            r"://([A-Za-z\d]{20,})@",
            r"[?&](?i:sig|key|(?:x-\w+-)?signature)=([\w%+/=-]{12,})",
            r"\w:(?![$%<{])([^\s:\"']{1,128})@(?:tcp|unix)\(",  # Go's MySQL address
            r"(?i:authorization[\"']?[:=] *[\"']?(?:basic|token) |bearer (?![a-z]{,15}\b[^\w-]))"
            r"([\w.~+/=-]{8,})",
            r"(?i:authorization): *(?:[A-Za-z]+ )?(?=[A-Za-z]*\d)([\w.~+/=-]{20,})",
            r"(?i:\bcookie): *([\w.-]+=[^\r\n\"']+)",
            r"\bcurl\b[^\n]{0,500}? (?:-u ?|--user[ =])[\"']?[^\s:]*+:" + _WORD,
            r"\b(?:(?:mysql|mariadb)\w*+[^\n;|&]{0,200}? -p|sshpass -p ?)[\"']?" + _WORD,
            r"\bmachine \S++\s++login \S++\s++password " + _WORD,  # .netrc
            r"(?m)(?:^|\t)[\w.*-]++:(?:\d{4,5}|\*):[a-z_*][\w*-]*+:[\w*-]++:(\S+)\r?$",  # .pgpass
            r'"auth": *"([\w+/=]{8,})"',  # Docker's config.json
            rf"<[\w.-]{{,40}}{_SECRET_WORD}>(?![$%{{])([^\s<]+)</",
            rf"\bname: \w{{,60}}{_SECRET_WORD}\r?\n[\s\d+]*+value: [\"']?{_WORD}",  # Kubernetes
        ),
    )
)
_AFTER_A_SETTING = re.compile(r"(?:; ?|\w=[^\s,]* )\Z")  # as in a connection string
_NAME = re.compile(r"(?<![\w.-])([\w.-]++)(?:[\"']\]?)?((?:: \w+)? *=>? *|:[ \t]*| )(?=\S)")
_VALUE = re.compile(r"""[br]?(["'])((?:\\.|(?!\1).){0,4096}+)\1|([^\s"'`]{1,4096})""")
_PLACEHOLDER = re.compile(
    r"[$%<{(\[=~/]|\*\*|\.\.?/|\w+://|(?i:true|false|null|none|nil|yes|no)$|.{,3}$"
)
_EXPRESSION = re.compile(
    r"[&*!]*[A-Za-z_][\w.:]*[(\[<]|[A-Za-z_]\w*\.[A-Za-z_]"  # a call, an index or an attribute
    r"|(?:[A-Za-z_.:?!&*]+|[A-Z]\w+(?:Key|Token)|\d{,3})[,;:)\]}]*$"  # a variable, type or number
)
_PLAIN_WORD = re.compile(r"(?!string$|boolean$|number$|object$|undefined$|unknown$)[a-z]{6,}")
_ISSUED = re.compile(
    r"\b(?:(?:gh[pousr]|github_pat|[sr]k_(?:live|test)|whsec|npm|hf|gsk|shp[a-z]{2}|do[por]_v1)_"
    r"|(?:sk|glpat|xox[a-z]|xapp|xai|pypi)-|AIza|SG\.|ya29\.)(?=[\w.-]{,64}[A-Z\d])"
    r"(?=[\w.-]{,64}[A-Za-z\d]{16})[\w-]++(?:\.[\w-]{16,})*"
    r"|\b(?:AKIA|ASIA)[A-Z\d]{16}\b"
    r"|(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+",
    re.ASCII,
)
# A digest in base64 follows its algorithm's name. One in hex never looks random to `is_random`.
_LONG_WORD = re.compile(r"(?i:(sha-?\d+|md5|h1)[-:=])?([A-Za-z0-9+/_-]{24,}={0,2})")
_LONGEST_TOKEN = 256  # a longer string is encoded data


class Masker:
    """Masks a log, whole or part by part. It remembers the credentials of the parts before."""

    def __init__(self, env: Mapping[str, str]) -> None:
        """The values of the variables in `env` that have a secret's name are masked too."""
        self.masked: set[str] = set()
        self._known = {value for name, value in env.items() if _is_secret_field(name, value)}

    def mask(self, log: Any) -> Any:
        """A copy of a JSON value without its credentials."""
        places = cache(lambda name, text: [*_by_place(name, text)])  # most texts of a log repeat
        _map_text(partial(self._learn, places), log)
        # A password such as "postgres" is also an ordinary word, which must stay readable.
        distinctive = (text for text in self._known if len(text) >= (12 if text.isalpha() else 6))
        longest_first = sorted(distinctive, key=len, reverse=True)
        repeats = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        return _map_text(cache(partial(self._hide, places, repeats)), log)

    def _learn(self, places: Places, name: str, text: str) -> str:
        self._known.update(text[start:end] for start, end in places(name, text))
        return text

    def _hide(self, places: Places, repeats: re.Pattern[str], name: str, text: str) -> str:
        spans = [*places(name, text), *_by_shape(text)]
        spans += (found.span() for found in repeats.finditer(text))
        parts: list[str] = []
        done = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:
                parts += text[done:start], MASK
                self.masked.add(text[start:end])
            done = max(done, end)
        return "".join([*parts, text[done:]])


def _map_text(change: Callable[[str, str], str], value: Any, name: str = "") -> Any:
    """Apply `change` to each string, with its field's name. A call's arguments are nested JSON."""
    match value:
        case {"mediaType": _, "data": _}:  # an image
            return value
        case dict():
            return {key: _map_text(change, item, key) for key, item in value.items()}
        case list():
            return [_map_text(change, item, name) for item in value]
        case str() if name != "callId":
            if name == "arguments":
                with suppress(ValueError, RecursionError):
                    return json.dumps(_map_text(change, json.loads(value)))
            return change(name, value)
    return value


def _is_secret_field(name: str, value: str) -> bool:
    if _KEY_NAME.search(name) and re.fullmatch(r"(?=.*\d)[\w+/=-]{12,}", value):
        return True
    return bool(_SECRET_NAME.search(name)) and not _PLACEHOLDER.match(value)


def _by_place(field: str, text: str) -> Iterator[Span]:
    if _is_secret_field(field, text):
        yield 0, len(text)
    for found in _PRIVATE_KEY.finditer(text):
        yield found.start(1) + found[1].startswith("\n"), found.start(1) + len(found[1].rstrip())
    for place in _PLACES:
        yield from (found.span(found.lastindex or 0) for found in place.finditer(text))
    for named in _NAME.finditer(text):
        if _SECRET_NAME.search(named[1]) or _KEY_NAME.search(named[1]):
            yield from _assigned(named, in_command=field == "command")


def _assigned(named: re.Match[str], *, in_command: bool) -> Iterator[Span]:
    """The value after a secret's name, if it is written out there and is not code."""
    text, name, sign = named.string, named[1], named[2]
    found = _VALUE.match(text, named.end())
    if not found or (sign == " " and not name.startswith("--")):
        return
    value, start = found[2] or found[3] or "", found.start(2 if found[1] else 3)
    before = text[max(named.start() - 100, 0) : named.start()]
    is_bare = sign == "=" and not found[1]
    in_list = is_bare and (before.endswith(("?", "&")) or bool(_AFTER_A_SETTING.search(before)))
    # As `env` and .npmrc have it, with no quotes around spaces or signs.
    is_line = is_bare and (name.isupper() or name[0] == "_") and before[-1:] in "\n\t+:"
    if is_line and not in_command and (end := text.find("\n", start, start + 4096)) > 0:
        value = text[start:end].rstrip()
    elif in_list:
        value = re.split("&" if before[-1] in "?&" else r";(?=[\w ]+=|$)", value)[0]
    # A lexer's tokens are short words, and counts are numbers.
    is_word = name.lower().endswith("token") and re.fullmatch(r"[a-z_]{,11}|\d{,9}", value)
    if not _is_secret_field(name, value) or value.startswith("-") or is_word:
        return
    is_literal = (
        "-" in name or in_list or is_line or (sign == "=" and name.isupper() and "(" not in value)
    )
    ends_line = text[found.end() : found.end() + 1] in "\r\n" and not sign.startswith(" =")
    in_config = ends_line and _PLAIN_WORD.fullmatch(value) and value not in name.lower()
    if found[1] or is_literal or in_config or not _EXPRESSION.match(value):
        yield start, start + len(value if found[1] else value.rstrip(",;]"))


def _by_shape(text: str) -> Iterator[Span]:
    yield from (found.span() for found in _ISSUED.finditer(text))
    for found in _LONG_WORD.finditer(text):
        if not found[1] and len(found[2]) <= _LONGEST_TOKEN and is_random(found[2]):
            yield found.span(2)
