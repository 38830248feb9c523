"""The column of a series' times, which may be dates in any zone or plain numbers."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.data.table import cell_dates
from dist_engine.train.data.table.fitting import DATE_NAME, words_of
from dist_engine.train.data.table.split_columns import table_times
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array

DAY = 86_400  # Seconds.
EPOCH = datetime(1970, 1, 1)
ZONE = re.compile(r".*\d:\d\d[\d:.]* ?(Z|UTC|[-+]\d\d(:?\d\d)?)", re.IGNORECASE)
COMPACT_MONTH = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])")
NEEDS_TIMES = "A series needs a date or a number in each row of data.time."


@dataclass
class RowTimes:
    """For each row of a table. Dates are days since 1970."""

    name: str
    texts: list[str]
    universal: Array
    local: Array  # As the clocks of `data.timezone` show them.
    are_dates: bool
    have_zone: bool


def times_of(table: TableValues, name: str, is_date: bool, timezone: str | None, series: Array) -> RowTimes:
    """`is_date` is the user's word on a column of numbers. `series` has each row's series."""
    cells = table.cells(name)
    texts = [text.strip() for text in table.table.written(table.index(name))]
    numbering = table.numbering(cells)
    if numbering == "excel" and not is_date and not DATE_NAME.fullmatch(words_of(name)):  # It may count the rows.
        numbering = ""
    are_dates = True
    if all(map(COMPACT_MONTH.fullmatch, texts)):
        values = np.array(cell_dates.months(f"{text[:4]}-{text[4:]}" for text in texts))
    elif numbering or is_date:
        values = table.dates(cells, NEEDS_TIMES, numbering)
    else:
        values = table_times(table, cells, NEEDS_TIMES)
        are_dates = table.kind(cells)[0] != "number" or bool(cell_dates.months(texts))
    if (missing := np.isnan(values)).any():
        raise InputError(f"{table.table.place(int(missing.argmax()))} has no {name!r}. {NEEDS_TIMES}")
    zoned = np.array([numbering.startswith("unix") or bool(ZONE.fullmatch(text)) for text in texts])
    if timezone is None:
        if zoned.any() and not zoned.all():
            places = (table.table.place(int(row)) for row in (zoned.argmax(), zoned.argmin()))
            raise InputError("the time at {} has a zone, and that at {} has none. Set data.timezone.".format(*places))
        return RowTimes(name, texts, values, values, are_dates, bool(zoned.any()))
    if not are_dates:
        raise InputError(f"data.timezone needs dates, and column {name!r} of {table.table.path} holds numbers")
    offsets = offsets_from_utc(values, zoned, series, ZoneInfo(timezone))
    return RowTimes(name, texts, values - offsets * ~zoned, values + offsets * zoned, True, True)


def moment_of(days: float) -> datetime:
    return EPOCH + timedelta(days)


def offsets_from_utc(values: Array, zoned: Array, series: Array, zone: ZoneInfo) -> Array:
    """In days. When clocks go back, an hour comes twice, and the order of the rows tells which is which."""
    is_newest_first = np.sign(np.diff(values)).sum() < 0
    offsets = np.zeros(len(values))
    seen = set()
    for row in range(len(values))[:: -1 if is_newest_first else 1]:
        moment = moment_of(values[row] + 0.5 / DAY)  # A rounded 02:00 must not fall before the change.
        if zoned[row]:
            moment = moment.replace(tzinfo=UTC).astimezone(zone)
        else:
            key = (series[row], values[row])
            moment = moment.replace(tzinfo=zone, fold=int(key in seen))
            seen.add(key)
        offsets[row] = (moment.utcoffset() or timedelta()) / timedelta(1)
    return offsets
