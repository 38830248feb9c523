"""Dates as people write them, as days since 1970. A time without a zone counts as UTC."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

Order = Literal["day_first", "month_first", "year_first"]
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
TIME = r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d[-+:.\d Z]*?) ?(?P<half>AM|PM|UTC)?)?"
YEAR = r"(?P<year>\d{4}|\d\d)"
ISO = re.compile(r"\d{4}-\d\d-\d\d")
EITHER_ORDER = re.compile(rf"(?!\d\.\d\d?\.\d\d$)(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2{YEAR}{TIME}", re.IGNORECASE)
ONE_ORDER = [
    re.compile(date + TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<day>\d\d?)\.?[- ](?P<month>[a-z]{{3,9}})\.?[- ]{YEAR}",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
WHOLE_MONTH = [
    re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d?)"),
    re.compile(r"(?P<month>[01]\d|\d(?=/)|[a-z]{3,9})[-/. ](?P<year>(?:19|20)\d\d)", re.IGNORECASE),
]


class Numbering(NamedTuple):
    """A way to write dates as numbers. It is known by the range that they lie in, which spans a century or so."""

    name: str
    lowest: float
    highest: float
    days: Callable[[float], float]


def compact_days(number: float) -> float:
    digits = f"{number:.0f}"
    return math.nan if number % 1 else days(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}", "day_first")


NUMBERINGS = {
    "excel": Numbering("Excel's serial dates", 1e4, 8e4, lambda number: number - 25569),
    "yyyymmdd": Numbering("dates written as YYYYMMDD", 1.8e7, 2.2e7, compact_days),
    "unix_s": Numbering("Unix times in seconds", 1e8, 5e9, lambda number: number / 86400),
    "unix_ms": Numbering("Unix times in milliseconds", 1e11, 5e12, lambda number: number / 86400e3),
}


def days(text: str, order: Order) -> float:
    """NaN if it is no date."""
    try:
        moment = datetime.fromisoformat(text if ISO.match(text) and not text[-2:].isalpha() else as_iso(text, order))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / 86400
    except ValueError:
        return math.nan


def as_iso(text: str, order: Order) -> str:
    match = next(filter(None, (form.fullmatch(text) for form in (EITHER_ORDER, *ONE_ORDER))), None)
    if match is None:
        raise ValueError(text)
    day, month, written_year = match["day"], match["month"], match["year"]
    if match.re is EITHER_ORDER and order == "month_first":
        day, month = month, day
    elif match.re is EITHER_ORDER and order == "year_first":
        day, written_year = written_year, day
    year = int(written_year)
    if len(written_year) <= 2:
        year += 1900 if year >= 69 else 2000  # As POSIX has it.
    number = int(month) if month.isdigit() else [name.startswith(month.lower()) for name in MONTHS].index(True) + 1
    hour = int(match["hour"] or 0)
    half = (match["half"] or "").upper()
    if half in ("AM", "PM"):
        hour = hour % 12 + 12 * (half == "PM")
    return f"{year:04}-{number:02}-{int(day):02}T{hour:02}{(match['rest'] or ':00').replace(' ', '')}"


def months(texts: Iterable[str]) -> list[float]:
    """The first day of each, if all are written as months are: 2024-01, 01/2024 or Jan 2024. Otherwise empty."""
    found = []
    for text in texts:
        if (match := next(filter(None, (form.fullmatch(text) for form in WHOLE_MONTH)), None)) is None:
            return []
        found.append(days(f"1-{match['month']}-{match['year']}", "day_first"))
    return found


def is_date(text: str, given: Order | None = None) -> bool:
    orders: list[Order] = ["day_first", "month_first", *([given] if given else [])]
    return any(not math.isnan(days(text, order)) for order in orders)


def has_short_year(text: str) -> bool:
    return any(len(match["year"]) == 2 for form in (EITHER_ORDER, ONE_ORDER[1]) if (match := form.fullmatch(text)))


def written(days: float) -> str:
    return f"{datetime.fromtimestamp(days * 86400, UTC):%Y-%m-%d}"


def shown_order(texts: Iterable[str]) -> Order | None:
    """That of most of the dates that can be read in only one way."""
    balance = 0
    for match in filter(None, map(EITHER_ORDER.fullmatch, texts)):
        balance += (int(match["day"]) > 12) - (int(match["month"]) > 12)
    return None if not balance else "day_first" if balance > 0 else "month_first"


def first_ambiguous(texts: Iterable[str]) -> str | None:
    matches = filter(None, map(EITHER_ORDER.fullmatch, texts))
    return next((match[0] for match in matches if int(match["day"]) != int(match["month"])), None)
