"""Lets a sandbox draw on the user's terminal, and do nothing else with it."""

import codecs
import re

# Moving the cursor, colours and modes. Not the window's controls, which end in "t", nor anything
# that carries a string: those can write the clipboard, set titles and send files.
_DRAWING = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,2}[@-hj-su-~]|[()][0-B]|[78=>DEHMc])"
_STRING = r"\x1b[\]PX^_k][^\x07\x1b]{0,4096}"
_PIECE = re.compile(rf"({_DRAWING})|{_STRING}(?:\x07|\x1b\\)|\x1b\[[0-?]*[it]|[\x05\x1b\x80-\x9f]")
_UNFINISHED = re.compile(rf"(?:{_STRING}\x1b?|\x1b(?:\[[0-?]{{0,64}}[ -/]{{0,2}}|[()])?)\Z")


class ScreenFilter:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""

    def feed(self, data: bytes) -> str:
        text = self._rest + self._decoder.decode(data)
        end = unfinished.start() if (unfinished := _UNFINISHED.search(text)) else len(text)
        self._rest = text[end:]
        return _PIECE.sub(lambda piece: piece[1] or "", text[:end])
