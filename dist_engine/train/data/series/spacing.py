"""The step from one row of a series to the next. `Spacing` is stored with the run: add fields, and never change one."""

from dataclasses import dataclass
from datetime import UTC
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from dist_engine.train.data.series.times import DAY, RowTimes, moment_of
from dist_engine_ops.core.arrays import Array

YEAR = 365.2425  # Days.
MONTH = YEAR / 12
CYCLES = (1.0, 7.0, YEAR)
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60}


@dataclass
class Spacing:
    unit: Literal["number", "second", "weekday", "month"]
    size: float = 1
    weekdays: str = ""  # Those that have rows, where the others never do.
    at_month_end: bool = False

    @classmethod
    def of(cls, times: RowTimes, earlier: Array, later: Array) -> "Spacing":
        """`earlier` and `later` are the pairs of rows that follow each other."""
        distances = times.universal[later] - times.universal[earlier]
        usual = float(np.quantile(distances, 0.5, method="lower"))
        if not times.are_dates:
            return cls("number", float(f"{usual:.9g}"))
        dates = dates_of(times.local)
        months = round(usual / MONTH)
        if months and abs(usual / MONTH - months) < 0.1 and np.ptp(distances[abs(distances - usual) < 4]) > 0.9:
            return cls("month", months, at_month_end=bool((month_of(dates + 1) != month_of(dates)).all()))
        weekdays = [name for name in WEEKDAYS if np.is_busday(dates, name).any()]
        if abs(usual - 1) < 0.1 and len(weekdays) < 7 and np.ptp(times.local) >= 14:
            return cls("weekday", weekdays=" ".join(weekdays))
        seconds = usual * DAY
        return cls("second", round(seconds, 0 if seconds > 10 else 6))

    @property
    def days(self) -> float:
        """The mean length of a step between dates."""
        if self.unit == "weekday":
            return 7 / len(self.weekdays.split())
        return self.size * MONTH if self.unit == "month" else self.size / DAY

    def __str__(self) -> str:
        if self.unit == "weekday":
            return f"1 day of {self.weekdays}"
        size, unit = self.size, str(self.unit)
        if unit == "second":
            size, unit = next(((size / each, name) for name, each in UNITS.items() if not size % each), (size, unit))
        return f"{size:g}" if unit == "number" else f"{size:g} {unit}{'s' * (size != 1)}"

    def positions(self, times: RowTimes) -> Array:
        """In steps. They are only near whole numbers, as months differ in length, and days when clocks change."""
        if self.unit == "weekday":
            return np.busday_count("1970-01-01", dates_of(times.local), self.weekdays).astype(float)
        return times.universal / (self.size if self.unit == "number" else self.days)

    def advanced(self, times: Array, steps: Array) -> Array:
        if self.unit in ("number", "second"):
            return np.asarray(times + steps * (self.size if self.unit == "number" else self.days))
        dates = dates_of(times)
        if self.unit == "weekday":
            later = np.busday_offset(dates, steps, "backward", self.weekdays)
        else:
            month = month_of(dates) + steps * int(self.size)
            last_day = (month + 1).astype(dates.dtype) - 1
            later = last_day if self.at_month_end else np.minimum(month + (dates - month_of(dates)), last_day)
        return np.asarray(times + np.where(steps > 0, (later - dates).astype(int), 0))

    def following(self, times: RowTimes, row: int, count: int, timezone: str | None) -> list[object]:
        """The times of the `count` steps after a row, as they are written in a forecast."""
        steps = np.arange(1, count + 1)
        if self.unit == "number":
            numbers = self.advanced(times.universal[row], steps).tolist()
            return [int(each) if each.is_integer() else float(f"{each:.15g}") for each in numbers]
        is_within_day = self.days < 1
        days = self.advanced((times.universal if is_within_day else times.local)[row], steps)
        digits = 0 if self.days * DAY > 10 else 6
        moments = [moment_of(round(each * DAY, digits) / DAY) for each in days.tolist()]
        if not is_within_day and all(each.time() == each.min.time() for each in moments):
            return [each.date().isoformat() for each in moments]
        if times.have_zone:
            zone = ZoneInfo(timezone) if timezone else UTC
            moments = [each.replace(tzinfo=UTC if is_within_day else zone).astimezone(zone) for each in moments]
        return [each.isoformat(" ") for each in moments]

    def cycles(self, span: float) -> list[float]:
        """Of the day, the week and the year, in days: those that the steps show, and that come twice in `span`."""
        return [] if self.unit == "number" else [cycle for cycle in CYCLES if 2.5 * self.days <= cycle <= span / 2]

    def periods(self) -> list[int]:
        """One row, and the rows in a day, a week and a year."""
        cycles = () if self.unit == "number" else CYCLES
        return sorted({1, *(round(cycle / self.days) for cycle in cycles if cycle >= self.days)})


def dates_of(days: Array) -> Array:
    return np.floor(days + 0.5 / DAY).astype("datetime64[D]")


def month_of(dates: Array) -> Array:
    return dates.astype("datetime64[M]")
