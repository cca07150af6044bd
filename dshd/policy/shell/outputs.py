"""The files that a command's arguments tell it to write.

Only for programs that a policy allows because they read or test. What any other program writes is
judged when it lands.
"""

from collections.abc import Iterator, Sequence

from dshd.policy.effects import Word

_OPTIONS = {
    "git": ("--output",),
    "pytest": ("--junitxml", "--junit-xml", "--log-file", "--report-log"),
    "sort": ("-o", "--output"),
}


def named_outputs(name: str, words: Sequence[Word]) -> Iterator[Word]:
    if name == "tee":
        yield from (word for word in words if not word.shape.startswith("-"))
    elif options := _OPTIONS.get(name):
        for place, word in enumerate(words):
            option, joined, value = word.shape.partition("=")
            if option in options and joined:
                yield Word(word.source.removeprefix(f"{option}="), value, word.spread)
            elif option in options:
                yield from words[place + 1 : place + 2]
