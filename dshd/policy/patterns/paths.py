"""`read` and `write` patterns, as in gitignore.

They are matched name by name with fnmatch. One regular expression for a whole pattern, as
gitignore libraries make, can backtrack for hours, and an untrusted project may supply rules.
"""

import glob
import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dshd.policy.patterns.base import Match

_WILD = re.compile(r"[*?\[\]]")


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def _extension(name: str) -> str:
    return "*." + name.rpartition(".")[2]


def _fits_widely(name: str, want: str) -> bool:
    """Names such as `[id]` are common in web projects, so brackets also match themselves."""
    return fnmatchcase(name, want) or ("[" in name and fnmatchcase(name, want.replace("[", "[[]")))


class ProjectPath:
    __slots__ = ("folded", "names")

    def __init__(self, relative: str) -> None:
        self.names = relative.split("/")
        self.folded = _fold(relative).split("/")

    def keys(self) -> Sequence[str]:
        return self.folded + [_extension(name) for name in self.folded if "." in name]

    def exact_pattern(self) -> str | None:
        path = "/".join(self.names)
        return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path) if path else None


class PathPattern:
    def __init__(self, text: str) -> None:
        self._text = text
        text = re.sub(
            r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", text
        )
        names = [name for name in text.split("/") if name not in ("", ".")]
        if "/" not in text.rstrip("/"):
            names.insert(0, "**")
        if names[-1:] == ["**"]:
            names[-1] = "*"  # what is inside, and not the folder's own name
        if text.endswith("/"):
            names.append("*")
        self._names = names
        self._folded = [_fold(name) for name in names]

    def __str__(self) -> str:
        return self._text

    def keys(self, wide: bool) -> Sequence[str]:
        names = self._folded + [_extension(name) for name in self._folded if "." in name]
        literal = [name for name in self._folded if not _WILD.search(name)]
        extensions = [name for name in names if name[:2] == "*." and name[2:].isalnum()]
        return (literal or extensions)[-1:]

    def match(self, subject: ProjectPath, wide: bool) -> Match:
        wanted, names = (self._folded, subject.folded) if wide else (self._names, subject.names)
        fits = _fits_widely if wide else fnmatchcase
        places: Sequence[int] = (0,)
        for want in wanted:
            if want == "**":
                places = range(places[0], len(names) + 1)
            else:
                places = [n + 1 for n in places if n < len(names) and fits(names[n], want)]
            if not places:
                return Match.NO
        return Match.YES  # names left over lie inside a folder that matched
