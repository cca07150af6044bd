"""The two ways in which analysis gives up."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_WRAPPED_WORDS = 20_000
_ADVICE = "Put it in a script file, and run that."
TOO_LONG = f"The command line is over 1 MB. {_ADVICE}"
TOO_DEEP = f"The command line is nested over {MAX_DEPTH} deep. {_ADVICE}"


class TooBig(Exception):
    """The line is refused, whatever the policy."""


class NotUnderstood(Exception):
    """Bash might read this otherwise than we do. The message is a sentence."""


def is_too_long(line: str) -> bool:
    return len(line) > MAX_BYTES or len(line.encode(errors="replace")) > MAX_BYTES


def is_small(line: str) -> bool:
    """Whether the line is within the limits at a glance."""
    return not is_too_long(line) and line.count("(") + line.count("{") <= MAX_DEPTH


class Budget:
    """Shared by all the code that one line holds, however it is nested or quoted."""

    def __init__(self) -> None:
        self._depth = 0
        self._characters = 4 * MAX_BYTES  # code in quotes is read once for each level
        self._wrapped_words = MAX_WRAPPED_WORDS

    def spend_words(self, count: int) -> None:
        """Each wrapper, such as `env` or `eval`, has all the words after it read once more."""
        self._wrapped_words -= count
        if self._wrapped_words < 0:
            raise TooBig(
                f"The command line passes over {MAX_WRAPPED_WORDS:,} words through programs that "
                f"run other commands. {_ADVICE}"
            )

    def spend_text(self, text: str) -> None:
        self._characters -= len(text)
        if self._characters < 0:
            raise TooBig(f"The command line holds too much code within code. {_ADVICE}")

    def check_depth(self, further: int = 0) -> None:
        if self._depth + further > MAX_DEPTH:
            raise TooBig(TOO_DEEP)

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self._depth += 1
        try:
            self.check_depth()
            yield
        finally:
            self._depth -= 1
