"""Labels and categories, which people spell in more than one way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field

from dist_engine.base.messages import listed
from dist_engine.train.data.splits import Split
from dist_engine.train.data.target_summary import widened
from dist_engine.train.data.text_files import folded

WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:[.,]0{0,2})?")
WRITTEN_BY_PROGRAM = re.compile(r"-?\d{1,9}\.(?:0{4,}|\d+e\+0\d)")  # As by %f, or by numpy.savetxt.
KEEP_APART = "To keep them apart, set data.spelling: exact"

Spelling = Annotated[
    Literal["exact"] | None, Field(description="`exact` keeps apart labels that differ by letter case or the like.")
]
Meaning = TypeVar("Meaning")


def loose_key(text: str) -> str:
    """Letter case, spaces and a final full stop do not matter, and 1.0 is 1."""
    key = re.sub(r"(?<=\w)\.$", "", folded(text))
    if WRITTEN_BY_PROGRAM.fullmatch(key) and float(key).is_integer():
        return str(int(float(key)))
    return match[1] if (match := WHOLE_NUMBER.fullmatch(key)) else key


def exact_key(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def label_key(spelling: Spelling) -> Callable[[str], str]:
    """The function that gives the same text for all spellings of a label."""
    return exact_key if spelling == "exact" else loose_key


def class_names(counted: Iterable[tuple[str, int]], spelling: Spelling = None) -> list[str]:
    """The commonest spelling of each label. Numbers come first, by value, then words."""
    spellings: dict[str, Counter[str]] = {}
    for text, count in counted:
        key = label_key(spelling)(text)
        spellings.setdefault(key, Counter())[key if WHOLE_NUMBER.fullmatch(key) else text] += count
    return sorted((counts.most_common(1)[0][0] for counts in spellings.values()), key=class_order)


def class_order(name: str) -> tuple[int, int, str, str]:
    key = loose_key(name)
    return (0, int(key), key, name) if WHOLE_NUMBER.fullmatch(key) else (1, 0, key, name)


def class_numbers(texts: Iterable[str], classes: list[str], spelling: Spelling = None) -> list[int]:
    """-1 for a label that is none of the classes."""
    key = label_key(spelling)
    numbers = {key(name): number for number, name in enumerate(classes)}
    return [numbers.get(key(text), -1) for text in texts]


def merge_notes(subject: str, meanings: Iterable[tuple[str, Meaning]], advice: str = KEEP_APART) -> list[str]:
    """A note that names the texts that are written differently and were given one meaning, if there are any."""
    spellings: dict[Meaning, set[str]] = {}
    for text, meaning in meanings:
        spellings.setdefault(meaning, set()).add(exact_key(text))
    merged = sorted(" = ".join(map(repr, sorted(texts)[:6])) for texts in spellings.values() if len(texts) > 1)
    if not merged:
        return []
    more = f" and {len(merged) - 8:,} more" * (len(merged) > 8)
    return [f"merged {subject}: {', '.join(merged[:8])}{more}. {advice}".removesuffix(". ")]


def label_notes(subject: str, labels: Iterable[str], classes: list[str], spelling: Spelling) -> list[str]:
    """Names the `labels` of a file that are not spelt as their classes are."""
    texts = list({*labels, *classes})
    numbered = zip(texts, class_numbers(texts, classes, spelling), strict=True)
    return merge_notes(subject, ((text, number) for text, number in numbered if number >= 0))


def untrained_notes(train: Split, classes: list[str]) -> list[str]:
    """Holding out a fraction can take every sample of a rare class."""
    counts = widened(train.summary.counts, len(classes))
    if absent := [classes[number] for number in np.flatnonzero(counts == 0)]:
        return [f"the model cannot learn {listed(absent)}: all such samples are held out for validation"]
    return []
