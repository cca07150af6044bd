"""What a client chooses for the turns that it wakes."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from dshd.wire.base import Wire

ApplyMode = Literal["auto", "verified", "never"]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
AskMode = Literal["wait", "deny"]


class Options(Wire):
    """The flags of `dshd run`. They are logged, so they never hold a key."""

    policy: str | None = None  # a preset's name or an absolute path
    image: str | None = None
    model: str | None = None
    test: str | None = None
    apply: ApplyMode = "auto"
    ask: AskMode = "deny"
    allow_net: tuple[str, ...] = ()
    trust: bool = False
    loop: str = "default"
    repair: int = Field(default=2, ge=0)
    max_steps: PositiveInt | None = None  # a limit not set here comes from the user's config
    max_tokens: PositiveInt | None = None
    max_cost: Amount | None = None
    max_seconds: Amount | None = None

    def continuing(self, earlier: "Options") -> "Options":
        """These options, keeping what defines the session unless they name something else."""
        kept = ("policy", "image", "model", "test")
        return self.model_copy(
            update={name: getattr(self, name) or getattr(earlier, name) for name in kept}
        )


class Settings(Wire):
    """What comes with a command that wakes a session. Without `options`, the last ones hold."""

    options: Options | None = None
    env: dict[str, str] = Field(repr=False)  # holds keys: it stays in the daemon's memory
