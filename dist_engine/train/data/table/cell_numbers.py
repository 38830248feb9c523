"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5; $12, 12% or 12 kg; (12) or 12- for -12."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Literal

import numpy as np

from dist_engine_ops.core.arrays import Array

Mark = Literal["point", "comma"]
EVIDENCE = 100  # Cells that show their decimal mark. That many decide for a column.
SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
RAISED_DIGIT = re.compile(r"\d[\u00b2\u00b3\u00b9\u2070-\u2089]")  # A power or a footnote, which NFKC makes a digit.
CURRENCY = r"(?:[A-Z]{0,2}[$¢£¤¥\u20a0-\u20c0]|USD |EUR |GBP |CHF )"
UNIT = re.compile(
    rf"[-+(]?({CURRENCY}?) ?-?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)? ?([^\d\s().,:+-][^\d()]{{0,7}})?[-)]?"
)


def pattern(decimal: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{other} '])(?:\d{{2,3}}(?P=group))*\d{{3}}"  # India's groups are of two.
    return re.compile(rf"[-+]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


PATTERNS = {"point": pattern(".", ","), "comma": pattern(",", ".")}
TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
NOT_PLAIN = {"point": re.compile(r"[^-+0-9eE.;]"), "comma": re.compile(r"[^-+0-9eE,;]")}


def tidied(text: str) -> str:
    return text if text.isascii() or RAISED_DIGIT.search(text) else unicodedata.normalize("NFKC", text).translate(SIGNS)


def common_unit(texts: Iterable[str]) -> str:
    """The currency sign, percent sign or unit that most of the numbers have; empty if most have none."""
    matches = filter(None, map(UNIT.fullmatch, map(tidied, texts)))
    units = Counter((match[1] or match[2] or "").strip() for match in matches)
    return units.most_common(1)[0][0] if units else ""


def number(text: str, mark: Mark, unit: str, origin: int = 0) -> float:
    """NaN if it is none. The unit may be left out, except that 0.5 among percentages could be either 0.5% or 50%."""
    text = tidied(text)
    if unit == "%" and unit not in text and text != "0":
        return math.nan
    if unit:
        text = re.sub(rf"^([-+(]?){re.escape(unit)} ?| ?{re.escape(unit)}([-)]?)$", r"\1\2", text, count=1)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    if not PATTERNS[mark].fullmatch(text):
        return math.nan
    plain = text.translate(TO_PLAIN[mark])
    return float(Decimal(plain) - origin) if origin and "e" not in plain.lower() else float(plain) - origin


def numbers(texts: list[str], mark: Mark, unit: str, origin: int = 0) -> Array:
    """Less `origin`, which is subtracted before any digit is lost."""
    if not unit and not origin and not NOT_PLAIN[mark].search(joined := ";".join(texts)):
        with suppress(ValueError):  # Plain numbers, which is the usual case, go many times faster.
            return np.array(joined.replace(",", ".").split(";"), float).reshape(len(texts))
    return np.array([number(text, mark, unit, origin) for text in texts], float)


def readings(text: str, unit: str) -> list[Mark]:
    """The decimal marks with which this is a number."""
    marks: list[Mark] = ["point", "comma"]
    return [mark for mark in marks if not math.isnan(number(text, mark, unit))]


def with_marks(texts: Iterable[str]) -> Iterable[str]:
    return (text for text in texts if "." in text or "," in text)


def shown_mark(texts: Iterable[str], unit: str) -> Mark | None:
    """The decimal mark of most of the numbers that can be read in only one way."""
    shown = (marks[0] for text in with_marks(texts) if len(marks := readings(text, unit)) == 1)
    counts = Counter(islice(shown, EVIDENCE))
    return counts.most_common(1)[0][0] if counts else None


def first_ambiguous(texts: Iterable[str], unit: str) -> str | None:
    """Such as 1.234, which is a thousand times more with a decimal comma."""
    return next((text for text in with_marks(texts) if len(readings(text, unit)) == 2), None)
