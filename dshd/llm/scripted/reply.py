"""One entry of a script."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from dshd.wire.chunks import FinishReason
from dshd.wire.messages import Usage


@dataclass(frozen=True)
class Reply:
    text: str | Sequence[str] = ""  # a list is sent one chunk an item
    calls: Sequence[tuple[str, dict[str, Any] | str]] = ()  # a str is sent as it is
    _: KW_ONLY
    reasoning: str = ""
    call_ids: Sequence[str] = ()  # for the first calls; the others get unique ones
    usage: Usage | None = None
    finish: FinishReason = "stop"
    status: int = 200  # any other sends an error, with `text` as its message
    headers: Mapping[str, str] = field(default_factory=dict)
    raw: bytes | None = None  # the whole body, in place of all that the fields above would send
    cut: bool = False  # hang up after the text and calls, before the stream's end
    stall: bool = False  # pause at that same place, until `ScriptedModel.release`

    @property
    def pieces(self) -> Sequence[str]:
        if isinstance(self.text, str):
            return [self.text] if self.text else []
        return self.text

    def written_calls(self, number: int) -> list[tuple[str, str, str]]:
        """Each call's id, name and arguments, in the answer to request `number`."""
        ids = [f"call_{number}_{index}" for index in range(len(self.calls))]
        ids[: len(self.call_ids)] = self.call_ids
        return [
            (call_id, name, arguments if isinstance(arguments, str) else json.dumps(arguments))
            for call_id, (name, arguments) in zip(ids, self.calls, strict=False)
        ]
