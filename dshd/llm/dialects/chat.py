"""OpenAI's chat completions, which nearly every server speaks, each in its own way."""

import re

from dshd.llm.deltas import Deltas
from dshd.llm.dialects.chat_decoder import ChatDecoder
from dshd.llm.dialects.common import (
    arguments_text,
    bearer,
    data_url,
    is_provider,
    plain_id,
    plain_name,
)
from dshd.llm.jsontext import Json
from dshd.wire.events.loop import RequestHeader
from dshd.wire.messages import Image, Message, Prompt, Reply, Results, Route


class Chat:
    path = "/chat/completions"

    def headers(self, route: Route, key: str | None) -> dict[str, str]:
        return bearer(key)

    def envelope(self, header: RequestHeader) -> tuple[Json, str]:
        route = header.route
        is_openai = is_provider(route, "openai")
        body: Json = {"model": route.model, "stream": True}
        body["stream_options"] = {"include_usage": True}
        if route.max_output_tokens:
            body["max_completion_tokens" if is_openai else "max_tokens"] = route.max_output_tokens
        if header.tools:
            body["tools"] = [
                {"type": "function", "function": tool.model_dump()} for tool in header.tools
            ]
            if is_openai and _cannot_reason_with_tools(route.model):
                body["reasoning_effort"] = "none"
        system = [{"role": "system", "content": header.system}] if header.system else []
        return body | route.options | {"messages": system}, "messages"

    def encode(self, message: Message, header: RequestHeader) -> list[Json]:
        match message:
            case Prompt():
                return [_user(message.text, message.images)]
            case Reply():
                return [_assistant(message, header.route)] if message.text or message.calls else []
            case Results():
                return _results(message, header.route)

    def decoder(self, deltas: Deltas) -> ChatDecoder:
        return ChatDecoder(deltas)


def _cannot_reason_with_tools(model: str) -> bool:
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 4)


def _call_id(call_id: str, route: Route) -> str:
    # Elsewhere an id stays as it is, for some models read the tool's name from it.
    return plain_id(call_id) if is_provider(route, "openai") else call_id


def _user(text: str, images: tuple[Image, ...]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts]}


def _assistant(reply: Reply, route: Route) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if is_provider(route, "deepseek"):
        message["reasoning_content"] = ""  # it insists on the field, even with nothing in it
    if reply.reasoning_field:
        message[reply.reasoning_field] = reply.reasoning
    echo = reply.echo or {}
    if details := echo.get("reasoning_details"):
        message["reasoning_details"] = details
    for index, call in enumerate(reply.calls):
        function = {"name": plain_name(call), "arguments": arguments_text(call)}
        item = {"id": _call_id(call.id, route), "type": "function", "function": function}
        if extra := echo.get("extra_content", {}).get(str(index)):
            item["extra_content"] = extra
        message.setdefault("tool_calls", []).append(item)
    return message


def _results(message: Results, route: Route) -> list[Json]:
    items: list[Json] = [
        {"role": "tool", "tool_call_id": _call_id(result.call_id, route), "content": result.text}
        for result in message.results
    ]
    # A tool message holds only text, so images follow as the user's.
    return items + [
        _user(f"The result of call {_call_id(result.call_id, route)}:", result.images)
        for result in message.results
        if result.images
    ]
