"""Commands' output without its colours and cursor movements.

They are taken out afterwards, since turning them off could change what a project's tests see.
"""

import re

# JUnit reports spell the escape character out. A preview may end in the middle of a code.
_STYLING = re.compile(r"(?:\x1b|#x1B)(?:\[[0-?]*[A-Za-z]|\(B)|\x1b(?:\[[0-?]*)?\Z")


def unstyled(text: str) -> str:
    return _STYLING.sub("", text)
