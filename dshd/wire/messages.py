"""What is sent to a model, in no provider's dialect."""

from dataclasses import dataclass
from typing import Any

from dshd.wire.base import Wire


class Price(Wire):
    """Dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None


class Route(Wire):
    """Where requests go and with what settings. It is logged, so it never holds a key."""

    provider: str
    dialect: str
    base_url: str
    model: str
    context_window: int
    max_output_tokens: int | None = None
    takes_images: bool | None = None  # if not known, only those that a person attaches are sent
    silence_timeout: float = 300  # seconds
    options: dict[str, Any] = {}  # further top-level fields of the request body
    price: Price | None = None


class ToolSpec(Wire):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class Image(Wire):
    media_type: str
    data: str  # base64


class Call(Wire):
    id: str
    name: str
    arguments: str


class Usage(Wire):
    input_tokens: int = 0  # cache hits included, whatever the provider's habit
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
        )

    def cost(self, price: Price) -> float:
        cached_price = price.input if price.cached is None else price.cached
        return (
            (self.input_tokens - self.cached_tokens) * price.input
            + self.cached_tokens * cached_price
            + self.output_tokens * price.output
        ) / 1e6


# The messages below are derived from the log and ready to send: their text is valid Unicode
# without NUL, their calls' ids are unique, and their calls' arguments are JSON objects.


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    reasoning_field: str | None = None  # the name that the reasoning arrived under
    echo: dict[str, Any] | None = None  # what the provider wants back verbatim
    route: Route | None = None  # who wrote it: an echo is of use only there


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Results:
    """One result for each call of the reply before it, in the same order."""

    results: tuple[Result, ...]


Message = Prompt | Reply | Results
