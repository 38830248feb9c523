"""A table's rows as series: in order of time, one step apart, with short gaps filled."""

from dataclasses import dataclass

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.data.labels import class_names, class_numbers, label_notes
from dist_engine.train.data.series.spacing import Spacing
from dist_engine.train.data.series.times import RowTimes
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array

JITTER = 0.3  # Of a step: how far a time may be from its place.
IGNORE_GAPS = "To take the rows as they come, whatever lies between them, set data.gaps: ignore"


def series_of(table: TableValues, name: str | None, notes: list[str]) -> tuple[list[str], Array]:
    """The names of the series in order, and each row's number among them."""
    if name is None:
        return [""], np.zeros(len(table.table.rows), int)
    cells = table.cells(name)
    if not (present := table.present(cells, labels=True)).all():
        raise cells.error(
            int(present.argmin()), "names no series. Mend the cell or, if it is a name, set data.missing."
        )
    names = class_names(zip(cells.texts, np.bincount(cells.codes).tolist(), strict=True), table.spelling)
    notes += label_notes(f"in column {name!r}", cells.texts, names, table.spelling)
    return names, np.array(class_numbers(cells.texts, names, table.spelling))[cells.codes]


@dataclass
class SeriesSteps:
    """Each array has an entry for each step. A stretch is a run of steps of one series, without a long gap."""

    rows: Array  # Of the table. A missing step repeats the row before it.
    since_row: Array  # The steps since that row: 0 unless the step is missing.
    since_start: Array  # The steps since its stretch began.

    def origins(self, window: int, horizon: int) -> Array:
        """The steps that can start a forecast: `window` steps lead up to each, and `horizon` known ones begin there."""
        origins = np.arange(window, len(self.rows) - horizon + 1)
        missing = np.concatenate([[0], np.cumsum(self.since_row > 0)])
        is_in_one_stretch = self.since_start[origins + horizon - 1] >= window + horizon - 1
        is_mostly_known = missing[origins] - missing[origins - window] <= window // 2
        return np.asarray(
            origins[is_in_one_stretch & is_mostly_known & (missing[origins + horizon] == missing[origins])]
        )


class OrderedRows:
    """Those that have targets, by series and time."""

    def __init__(self, table: TableValues, times: RowTimes, series: Array, known: Array, notes: list[str]) -> None:
        self.file = table.table
        self.times = times
        self.series = series
        self.notes = notes
        order = np.lexsort((times.universal, series))
        self._require_distinct_times(*self._pairs(order))
        self.rows = order[known[order]]
        self.earlier, self.later = self._pairs(self.rows)
        if not len(self.later):
            raise InputError(f"no series of {self.file.path} has two rows with a target")
        if (is_late := self.earlier > self.later).all():
            notes.append(f"{self.file.path.name} has the newest row first, and is read from its end")
        elif is_late.any():
            notes.append(f"sorted the rows by {times.name!r}, as {self._pair(is_late.argmax())} are out of order")

    def _pairs(self, rows: Array) -> tuple[Array, Array]:
        is_pair = np.diff(self.series[rows]) == 0
        return rows[:-1][is_pair], rows[1:][is_pair]

    def named(self, row: int) -> str:
        return f"{self.times.texts[row]!r} at {self.file.place(int(row))}"

    def _pair(self, index: int | np.intp) -> str:
        return f"{self.named(self.earlier[index])} and {self.named(self.later[index])}"

    def _require_distinct_times(self, earlier: Array, later: Array) -> None:
        if not (same := self.times.universal[earlier] == self.times.universal[later]).any():
            return
        first, second = (self.named(rows[same.argmax()]) for rows in (earlier, later))
        advice = "If the table holds several series, name the column that tells them apart in data.group."
        if self.times.are_dates and not self.times.have_zone:
            advice += " If clocks went back for daylight saving, set data.timezone, as to Europe/Berlin."
        raise InputError(f"{first} and {second} are the same time, and {same.sum():,} row(s) repeat one. {advice}")

    def timeline(self, spacing: Spacing, window: int, fills_gaps: bool) -> SeriesSteps:
        positions = spacing.positions(self.times)
        distances = positions[self.later] - positions[self.earlier]
        steps = np.rint(distances).astype(np.int64)
        if abs((usual := np.quantile(distances, 0.5, method="lower")) - 1) > JITTER:
            cause = f"most rows of {self.file.path} are {usual:.3g} steps apart, and the run's step is {spacing}"
            raise InputError(f"{cause}. See {self._pair((distances == usual).argmax())}.")
        is_long = (steps - 1 > window // 2) & fills_gaps
        is_uneven = (steps == 0) | (abs(distances - steps) > JITTER)
        if fills_gaps:
            if (is_uneven := is_uneven & ~is_long).any():
                raise InputError(
                    f"{self._pair(is_uneven.argmax())} are no whole steps of {spacing} apart. {IGNORE_GAPS}."
                )
            self._note_gaps(steps, is_long)
        elif (is_odd := is_uneven | (steps > 1)).any():
            example = self._pair(is_odd.argmax())
            self.notes.append(f"{is_odd.sum():,} pair(s) of rows count as {spacing} apart and are not, as {example}")
        continues = np.append(np.diff(self.series[self.rows]) == 0, False)  # For each row, into the next.
        lengths = np.ones(len(self.rows), np.int64)
        if fills_gaps:
            lengths[continues] = np.where(is_long, 1, steps)
        continues[np.flatnonzero(continues)[is_long]] = False
        firsts = np.cumsum(lengths) - lengths
        starts = np.maximum.accumulate(np.where(np.roll(continues, 1), 0, firsts))
        every = np.arange(lengths.sum())
        return SeriesSteps(self.rows.repeat(lengths), every - firsts.repeat(lengths), every - starts.repeat(lengths))

    def _note_gaps(self, steps: Array, is_long: Array) -> None:
        if (is_short := (steps > 1) & ~is_long).any():
            self.notes.append(
                f"{(steps - 1)[is_short].sum():,} step(s) are missing in {is_short.sum():,} short gap(s), the first "
                f"between {self._pair(is_short.argmax())}. As inputs they repeat the row before, and none is a target"
            )
        if is_long.any():
            first = self._pair(is_long.argmax())
            self.notes.append(f"no window spans the {is_long.sum():,} long gap(s), the first between {first}")
