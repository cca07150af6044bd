"""Notices a model that does the same thing again and again, to no effect."""

from dshd.agent.endings import Halt

_TELL_AT = 3
_STOP_AT = 6

_WARNING = (
    f"You have made the same call {_TELL_AT} times with the same result. Repeating it will change "
    "nothing. Do something else, or finish and say what stands in your way."
)


class Repeats:
    def __init__(self) -> None:
        self._last: object = None
        self._count = 0

    def see(self, step: object) -> str | None:
        """Take what a step did and what came of it. Give a warning for the model, if one is due."""
        self._count = self._count + 1 if step == self._last else 1
        self._last = step
        if self._count >= _STOP_AT:
            raise Halt(
                "budget",
                f"The model did the same thing {_STOP_AT} times to no effect, and was stopped.",
                "Give it a hint with `dshd run -c`, or try another model.",
            )
        return _WARNING if self._count == _TELL_AT else None
