"""Folds a reply's chunks into the reply."""

from collections.abc import Iterable
from dataclasses import dataclass

from dshd.llm.jsontext import Json, join_pieces
from dshd.wire.chunks import CallDelta, Chunk, Finish, FinishReason, ReasoningDelta, TextDelta
from dshd.wire.messages import Call, Usage


@dataclass(frozen=True, slots=True)
class Assembled:
    """A reply as it arrived. Call ids may be empty or repeated, and arguments need not be JSON."""

    text: str
    reasoning: str
    reasoning_field: str | None
    calls: tuple[Call, ...]
    echo: Json | None
    finish: FinishReason | None  # None for an interrupted stream
    usage: Usage | None


def assemble(chunks: Iterable[Chunk]) -> Assembled:
    """Folds the chunks of one attempt, finished or not."""
    text: list[str] = []
    reasoning: list[str] = []
    calls: dict[int, list[CallDelta]] = {}
    field = end = None
    for chunk in chunks:
        match chunk:
            case TextDelta():
                text.append(chunk.text)
            case ReasoningDelta():
                reasoning.append(chunk.text)
                field = field or chunk.field
            case CallDelta():
                calls.setdefault(chunk.index, []).append(chunk)
            case Finish():
                end = chunk
    return Assembled(
        text=join_pieces(text),
        reasoning=join_pieces(reasoning),
        reasoning_field=field,
        calls=tuple(_call(calls[index]) for index in sorted(calls)),
        echo=end.echo if end else None,
        finish=end.reason if end else None,
        usage=end.usage if end else None,
    )


def _call(pieces: list[CallDelta]) -> Call:
    return Call(
        id=next((piece.id for piece in pieces if piece.id), ""),
        name="".join(piece.name for piece in pieces),
        arguments=join_pieces([piece.arguments for piece in pieces]),
    )
