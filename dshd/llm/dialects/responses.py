"""OpenAI's Responses API, used without any state on the server."""

from collections.abc import Iterator

from dshd.llm.deltas import Deltas
from dshd.llm.dialects.common import (
    arguments_text,
    as_text,
    bearer,
    data_url,
    finish_reason,
    gave_up,
    in_order,
    kept_block,
    plain_id,
    plain_name,
    usage_of,
)
from dshd.llm.errors import stream_error
from dshd.llm.jsontext import Json
from dshd.wire.chunks import Finish, FinishReason
from dshd.wire.events.loop import RequestHeader
from dshd.wire.messages import Call, Image, Message, Prompt, Reply, Result, Results, Route

_BETWEEN_MESSAGES = "\n\n"


class Responses:
    path = "/responses"

    def headers(self, route: Route, key: str | None) -> dict[str, str]:
        return bearer(key)

    def envelope(self, header: RequestHeader) -> tuple[Json, str]:
        route = header.route
        body: Json = {"model": route.model, "stream": True, "store": False}
        body["include"] = ["reasoning.encrypted_content"]
        if route.max_output_tokens:
            body["max_output_tokens"] = route.max_output_tokens
        if header.system:
            body["instructions"] = header.system
        if header.tools:
            # Strict mode, the default here, would make every optional argument required.
            body["tools"] = [
                {"type": "function", **tool.model_dump(), "strict": False} for tool in header.tools
            ]
        return body | route.options | {"input": []}, "input"

    def encode(self, message: Message, header: RequestHeader) -> list[Json]:
        is_whole = "whole-items" in header.route.traits
        match message:
            case Prompt():
                content = _content(message.text, message.images, is_whole)
                return [{"type": "message", "role": "user", "content": content}]
            case Reply():
                return list(_items(message, is_whole))
            case Results():
                return [_output(result) for result in message.results]

    def decoder(self, deltas: Deltas) -> "ResponsesDecoder":
        return ResponsesDecoder(deltas)


def _content(text: str, images: tuple[Image, ...], with_detail: bool = False) -> str | list[Json]:
    if not images:
        return text
    detail = {"detail": "auto"} if with_detail else {}
    pictures = [{"type": "input_image", "image_url": data_url(image)} | detail for image in images]
    return [{"type": "input_text", "text": text}, *pictures]


def _items(reply: Reply, is_whole: bool) -> Iterator[Json]:
    """Each item goes back with its own id and phase, since reasoning is tied to what follows it."""
    echo = reply.echo or {}
    messages, calls = iter(echo.get("messages", ())), iter(echo.get("calls", ()))
    phase = {"phase": echo["phase"]} if echo.get("phase") else {}
    for part in in_order(reply):
        if isinstance(part, str):
            yield _message(part, next(messages, phase), is_whole)
        elif isinstance(part, Call):
            yield {
                "type": "function_call",
                "call_id": plain_id(part.id),
                "name": plain_name(part),
                "arguments": arguments_text(part),
                **next(calls, {}),
            }
        else:
            yield part


def _message(text: str, labels: Json, is_whole: bool) -> Json:
    item = {"type": "message", "role": "assistant"}
    if not is_whole:
        return item | {"content": [{"type": "output_text", "text": text}]} | labels
    text = text.removeprefix(_BETWEEN_MESSAGES)
    if "id" not in labels:
        return item | {"content": text} | labels
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return item | {"content": content, "status": "completed"} | labels


def _output(result: Result) -> Json:
    output = _content(result.text, result.images)
    return {"type": "function_call_output", "call_id": plain_id(result.call_id), "output": output}


class ResponsesDecoder:
    """A server may stream an item's pieces, send it whole when it is done, or both."""

    def __init__(self, deltas: Deltas) -> None:
        self._deltas = deltas
        self._response: Json | None = None
        self._refused = False
        self._kept: list[Json] = []
        self._messages: list[Json] = []  # the id and phase of each
        self._call_ids: dict[int, Json] = {}
        self._calls: dict[object, int] = {}  # by each of the names that events know a call by
        self._streamed: set[int] = set()  # calls whose arguments came in pieces
        self._done: set[int] = set()
        self._text_done = 0  # the text's length when the last message was done

    def feed(self, event: Json) -> bool:
        match event.get("type"):
            case "response.output_text.delta":
                self._write(event["delta"])
            case "response.refusal.delta":
                self._write(event["delta"])
                self._refused = True
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._deltas.reasoning(event["delta"])
            case "response.function_call_arguments.delta":
                call = self._call_of(event, {})
                self._streamed.add(call)
                self._deltas.call(call, event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._call_of(event, event["item"])
            case "response.output_item.done":
                self._item_done(event, event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = {"status": event["type"].partition(".")[2]} | event["response"]
                return True
            case kind if kind == "error" or event.get("error"):
                raise stream_error(event)
        return False

    def finish(self, marked: bool) -> Finish | None:
        if (response := self._response) is None:
            return None
        if response.get("error"):
            raise stream_error(response["error"])
        reason: FinishReason = "refused" if self._refused else "stop"
        if response["status"] != "completed":
            why = (response.get("incomplete_details") or {}).get("reason") or response["status"]
            if (reason := finish_reason(why, calls=0)) == "stop":
                raise gave_up(why)
        counts = response.get("usage") or {}
        cache = counts.get("input_tokens_details") or {}
        usage = usage_of(
            counts.get("input_tokens"),
            counts.get("output_tokens"),
            cache.get("cached_tokens"),
            cache.get("cache_write_tokens"),
        )
        return Finish(reason=reason, usage=usage, echo=self._echo(response.get("output") or []))

    def _write(self, text: str) -> None:
        if text and self._deltas.text_length == self._text_done > 0:
            self._deltas.text(_BETWEEN_MESSAGES)
        self._deltas.text(text)

    def _echo(self, output: list[Json]) -> Json | None:
        sealed = {item.get("id"): item.get("encrypted_content") for item in output}
        blocks = []
        for kept in self._kept:
            if (item := kept["block"]) and (content := sealed.get(item.get("id"))):
                # Azure sends it only at the reply's end.
                item["encrypted_content"] = item.get("encrypted_content") or content
            if not item or item.get("encrypted_content") or item.get("content"):
                blocks.append(kept)
        messages = self._messages
        calls = [self._call_ids.get(call, {}) for call in range(self._deltas.calls)]
        if len(blocks) < len(self._kept):  # an id is refused without the reasoning that led to it
            messages, calls = [_labels(each, "phase") for each in messages], []
        echo = {"blocks": blocks, "messages": messages, "calls": calls}
        return {name: items for name, items in echo.items() if any(items)} or None

    def _call_of(self, event: Json, item: Json) -> int:
        """The index of the call that an event is about. An unknown call is opened."""
        given = event.get("output_index"), event.get("item_id", item.get("id")), item.get("call_id")
        names = [name for name in given if name not in (None, "")]
        if names and names[0] in self._calls and self._calls[names[0]] not in self._done:
            return self._calls[names[0]]
        call = self._deltas.open_call()
        self._deltas.call(call, call_id=item.get("call_id") or "", name=item["name"])
        self._calls |= dict.fromkeys(names, call)
        return call

    def _item_done(self, event: Json, item: Json) -> None:
        deltas = self._deltas
        match item["type"]:
            case "function_call":
                if (call := self._call_of(event, item)) not in self._streamed:
                    deltas.call(call, as_text(item.get("arguments") or ""))
                self._done.add(call)
                self._call_ids[call] = _labels(item, "id")
            case "message":
                text = "".join(part.get("text", "") for part in item.get("content") or ())
                if deltas.text_length == self._text_done:
                    self._write(text)
                if deltas.text_length > self._text_done and not text.isspace():
                    if self._messages:
                        self._keep(None)
                    self._messages.append(_labels(item, "id", "phase"))
                self._text_done = deltas.text_length
            case "reasoning":
                self._keep({name: value for name, value in item.items() if name != "status"})

    def _keep(self, block: Json | None) -> None:
        # Some servers report every item as done only at the end, so count done ones.
        self._kept.append(kept_block(block, self._text_done, len(self._done)))


def _labels(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if item.get(name)}
