"""Labels and categories, which people spell in more than one way."""

import re
from collections import Counter
from collections.abc import Iterable

from dist_engine.train.data.text_files import folded

WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:[.,]0{0,2})?")
WRITTEN_BY_PROGRAM = re.compile(r"-?\d{1,9}\.(?:0{4,}|\d+e\+0\d)")  # As by %f, or by numpy.savetxt.


def label_key(text: str) -> str:
    """Letter case, spaces and a final full stop do not matter, and 1.0 is 1."""
    key = re.sub(r"(?<=\w)\.$", "", folded(text))
    if WRITTEN_BY_PROGRAM.fullmatch(key) and float(key).is_integer():
        return str(int(float(key)))
    return match[1] if (match := WHOLE_NUMBER.fullmatch(key)) else key


def class_names(counted: Iterable[tuple[str, int]]) -> list[str]:
    """The commonest spelling of each label. Numbers come first, by value, then words."""
    spellings: dict[str, Counter[str]] = {}
    for text, count in counted:
        key = label_key(text)
        spellings.setdefault(key, Counter())[key if WHOLE_NUMBER.fullmatch(key) else text] += count
    order = sorted(spellings, key=lambda key: (0, int(key), key) if WHOLE_NUMBER.fullmatch(key) else (1, 0, key))
    return [spellings[key].most_common(1)[0][0] for key in order]


def class_numbers(texts: Iterable[str], classes: list[str]) -> list[int]:
    """-1 for a label that is none of the classes."""
    numbers = {label_key(name): number for number, name in enumerate(classes)}
    return [numbers.get(label_key(text), -1) for text in texts]
