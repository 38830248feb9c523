"""Splitting a text in any script into tokens. docs/export.md specifies this, and stored runs depend on it."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

from dist_engine.train.data.encoding import FIRST_REVISION
from dist_engine.train.data.text_files import folded

# The first and last code points of the scripts that are written without spaces between words.
UNSPACED = [
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3005, 0x312F),  # Kana, Bopomofo
    (0x31F0, 0x31FF),
    (0x3400, 0xA4CF),  # Han, Yi
    (0xA980, 0xA9DF),  # Javanese
    (0xF900, 0xFAFF),
    (0x20000, 0x3FFFF),
]
ZERO_WIDTH_SPACE = "\u200b"
# A run of these is one token. Other punctuation is so common that it drowns the words, and makes classifiers worse.
OPERATORS = "!?#%$+<=>^|~"
# Over the letters that `role` gives: a word, an unspaced character and the next, operators, a flag, a symbol, a smiley.
TOKEN = re.compile(r"w[wm]*|um*(?=(um*)?)|o+|ff|[fsm]m*|[:;]-?[()]")


@cache
def role(character: str) -> str:
    """The first letter of word, unspaced, mark, operator, flag or symbol. Other characters stand for themselves."""
    category = unicodedata.category(character)
    if category[0] == "M":
        return "m"
    if category[0] in "LN" or character == "_":
        return "u" if any(first <= ord(character) <= last for first, last in UNSPACED) else "w"
    if "\U0001f1e6" <= character <= "\U0001f1ff":
        return "f"
    if character.isascii():
        return "o" if character in OPERATORS else character
    # A character that this Python does not know is most likely a new emoji.
    return "s" if category[0] == "S" or category in ("Cn", "Co") else character


@cache
def is_visible(character: str) -> bool:
    """Joiners, direction marks, soft hyphens and variation selectors change only how a text is drawn."""
    is_format = unicodedata.category(character) == "Cf" and character != ZERO_WIDTH_SPACE
    return not is_format and not "\ufe00" <= character <= "\ufe0f"


def tokens(text: str) -> list[str]:
    """A text of punctuation alone is split at its spaces."""
    parts = folded(text if text.isascii() else "".join(filter(is_visible, text))).split()
    return [token for part in parts for token in tokens_between_spaces(part)] or parts


@lru_cache(2**16)
def tokens_between_spaces(text: str) -> tuple[str, ...]:
    """Where no spaces show the words, each character and each pair of neighbours stands in for them."""
    found = []
    for match in TOKEN.finditer("".join(map(role, text))):
        found.append(text[match.start() : match.end()])
        if match[1]:
            found.append(text[match.start() : match.end(1)])
    return tuple(found)


def splitter(revision: int) -> Callable[[str], list[str]]:
    if revision == FIRST_REVISION:
        return lambda text: re.findall(r"\w+", folded(text))
    return tokens
