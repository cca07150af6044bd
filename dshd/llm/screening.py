"""What a request from the sandbox may ask of the model's provider.

A provider can search, fetch and call servers on a request's behalf, and no `net` rule would see
that. So a request has only settings and tools that are known to stay with the model, and brings
all of its content along.
"""

import re
from collections.abc import Iterator
from typing import Any

from dshd.llm.jsontext import MOST_VALUES, Json, dumps, is_crowded, loads
from dshd.wire.errors import DshdError

# A gateway may take any other field for an order to search, or for where to send the key.
_EVERYWHERE = "model stream metadata temperature top_p tools tool_choice "
_OPENAI = (
    "parallel_tool_calls prompt_cache_key prompt_cache_options prompt_cache_retention reasoning "
    "safety_identifier store stream_options top_logprobs user "
)
_FIELDS = {
    "chat": _EVERYWHERE + _OPENAI + "messages cache_control chat_template_kwargs enable_thinking "
    "frequency_penalty logit_bias logprobs max_completion_tokens max_tokens presence_penalty "
    "reasoning_effort response_format seed stop thinking top_k usage verbosity",
    "messages": _EVERYWHERE + "messages cache_control compaction context_management diagnostics "
    "max_tokens output_config output_format stop_sequences system thinking top_k",
    "responses": _EVERYWHERE + _OPENAI + "input client_metadata context_management include "
    "instructions max_output_tokens text truncation",
}
# The kinds of tool that the client runs, and those that only group or find such tools.
_CLIENT_TOOLS = ("function", "custom", "apply_patch", "local_shell", "namespace", "tool_search")
_TOOL_PLACES = ("tools", "definition")
_TOOL_KEYS = {
    *("type", "name", "description", "parameters", "input_schema", "output_schema", "strict"),
    *("function", "custom", "format", "tools", "execution", "async", "allowed_callers"),
    *("defer_loading", "cache_control", "eager_input_streaming", "input_examples"),
}
# Providers take these as plain data, so a `url` or a `tools` in them means nothing.
_DATA = {
    *("parameters", "input_schema", "input_examples", "output_schema", "schema", "arguments"),
    *("action", "format", "grammar", "metadata", "client_metadata"),
}
# The only places in which a URL is known to be mere text. Anywhere else it may be fetched.
_PROSE = {
    *("text", "content", "input", "output", "instructions", "system", "description", "refusal"),
    *("thinking", "reasoning", "reasoning_content", "summary", "title", "cited_text"),
}
# Parsers of URLs pass over spaces and control characters.
_URL = re.compile(r"[\0- ]*+(?:h[\0- ]*t[\0- ]*t[\0- ]*p[\0- s]*:|[\w+.-]++:/)", re.IGNORECASE)
_ADDRESSES = ("url", "uri", "file_data")
_STORED = ("file_id", "file_ids")
_LARGEST_KEPT = 4 << 20  # bytes of a request; parsed, it takes several times that
_READS_STORED = "it reads what the provider has stored"


class NotRelayed(DshdError):
    def __init__(self, what: str, cure: str = "") -> None:
        super().__init__(f"A request to the model was refused: {what}.", cure)


class Screen:
    """Checks one agent's requests. Most of each is as in the one before, and has passed already."""

    def __init__(self, dialect: str, settings: Json) -> None:
        self._dialect, self._settings = dialect, settings
        self._passed: Json = {}

    def passed(self, body: bytes) -> bytes:
        """The request with `settings` in place of its own, or `NotRelayed`.

        It is written anew, so that the provider cannot read it otherwise than it was read here.
        """
        if is_crowded(body):
            raise NotRelayed(f"it has more than {MOST_VALUES:,} values")
        try:
            if not isinstance(request := loads(body), dict):
                raise ValueError
            self._check(request)
            if self._dialect == "chat" and request.get("stream"):  # or no tokens would be counted
                request["stream_options"] = {"include_usage": True}
            self._passed = request if len(body) <= _LARGEST_KEPT else {}
            return dumps(request | self._settings)
        except (ValueError, RecursionError):
            raise NotRelayed("its body is not a JSON object") from None

    def _check(self, request: Json) -> None:
        own = request.keys() - self._settings.keys()
        for name in own.difference(_FIELDS[self._dialect].split()):
            raise NotRelayed(
                f"dshd does not pass on `{name[:80]}`",
                "If it is needed, the user can give its value in the profile's `options`.",
            )
        news = {name: _changes(request[name], self._passed.get(name)) for name in own}
        for problem in _problems(news, self._dialect):
            raise NotRelayed(f"{problem}, which `net` rules could not see")


def _changes(value: Any, before: Any) -> Any:
    """Of a list, the items that are not what was in their place before."""
    if not (isinstance(value, list) and isinstance(before, list)):
        return value
    changed = [item for item, old in zip(value, before, strict=False) if item != old]
    return changed + value[len(before) :]


def _problems(request: Json, dialect: str) -> Iterator[str]:
    items = request.get("input")
    for item in items if isinstance(items, list) else ():
        if not (isinstance(item, dict) and (item.get("type") or item.get("role"))):
            yield _READS_STORED  # a bare id is a reference
    unread: list[tuple[str, Any]] = [("", request)]  # each value with the name that it stands under
    while unread:
        name, value = unread.pop()
        if isinstance(value, dict):
            if name in _TOOL_PLACES and (hosted := _hosted_part(value, dialect)):
                yield f"it has the provider run the tool `{hosted[:80]}`"
            for key, inner in value.items():
                name = key.casefold()  # as servers written in Go read it
                is_data = name in _DATA or (name == "input" and value.get("type") == "tool_use")
                if inner and not is_data and not (name in _PROSE and isinstance(inner, str)):
                    unread.append((name, inner))
        elif isinstance(value, list):
            unread += ((name, inner) for inner in value)
        elif problem := _problem(name, str(value)):
            yield problem


def _problem(name: str, text: str) -> str | None:
    if name in _TOOL_PLACES:
        return f"it has the provider run the tool `{text[:80]}`"
    if name in _STORED or (name, text) == ("type", "item_reference"):
        return _READS_STORED
    is_address = name.endswith(_ADDRESSES) or (":" in text and _URL.match(text))
    return "it has the provider fetch a URL" if is_address and text[:5] != "data:" else None


def _hosted_part(tool: Json, dialect: str) -> str | None:
    """What shows that a tool is not plainly the client's own."""
    kind = tool.get("type") or ("custom" if dialect == "messages" else None)
    if kind and kind not in _CLIENT_TOOLS:
        return str(kind)
    for key in tool.keys() - _TOOL_KEYS:
        return f"{key}: {tool[key]}"
    return None if kind else str(tool)
