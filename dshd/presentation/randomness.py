"""Tells a random token from a long name or path.

There are two guesses at how a word's characters were chosen: evenly from an alphabet, or as
programmers write. A word is random if the first makes it far likelier than the second.
"""

import math
import re
import string
from itertools import pairwise

_MARGIN = 6  # bits, since names are far more common than tokens
_HEX = re.compile(
    r"(?<![A-Za-z\d])(?:0x)?(?:[0-9a-f]{4,}|[0-9A-F]{4,})(?![A-Za-z\d])|[0-9a-f]{16,}"
)

# In names, the chance that one kind of character follows another.
_NEXT_KIND = {
    "lower": {"lower": 0.80, "upper": 0.06, "digit": 0.02, "sign": 0.12},
    "upper": {"lower": 0.40, "upper": 0.48, "digit": 0.03, "sign": 0.09},
    "digit": {"lower": 0.07, "upper": 0.07, "digit": 0.50, "sign": 0.36},
    "sign": {"lower": 0.55, "upper": 0.30, "digit": 0.10, "sign": 0.05},
}
# And the chance of each character among those of its kind.
_CHANCES = {
    "e": 0.12,
    "sta": 0.08,
    "inroc": 0.062,
    "lpdum": 0.038,
    "gbkhf": 0.018,
    "yvxw": 0.01,
    "zqj": 0.003,
    string.digits: 0.1,
    "_/-": 0.32,
    "+": 0.04,
}
_CHANCE = {each: chance for characters, chance in _CHANCES.items() for each in characters}


def is_random(word: str) -> bool:
    """For a word of base64's characters. Hex does not count, since as a rule it is a hash."""
    word = _HEX.sub("", word.rstrip("="))
    word = word.lower() if word.isupper() else word
    kinds = [*map(_kind, word)]
    is_mixed = "upper" in kinds
    if not is_mixed and ("sign" in kinds or "digit" not in kinds):
        return False  # tokens in a single case are of letters and digits
    as_name = sum(math.log2(_NEXT_KIND[a][b]) for a, b in pairwise(["sign", *kinds]))
    as_name += sum(math.log2(_CHANCE[each]) for each in word.lower())
    return -len(word) * math.log2(64 if is_mixed else 36) - as_name > _MARGIN


def _kind(character: str) -> str:
    if character.isalpha():
        return "upper" if character.isupper() else "lower"
    return "digit" if character.isdigit() else "sign"
