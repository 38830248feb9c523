"""`series`: a table in order of time, from whose last `window` rows the next `horizon` targets are forecast."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from pydantic import AfterValidator, model_validator

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.urls import Location
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, setting
from dist_engine.train.data.encoding import Encoding, InputDescription
from dist_engine.train.data.files import DataFiles, Files
from dist_engine.train.data.holdout import SplitColumn, choose_latest
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.series.generated import GENERATED, generated_file
from dist_engine.train.data.series.spacing import Spacing
from dist_engine.train.data.series.timeline import IGNORE_GAPS, OrderedRows, SeriesSteps, series_of
from dist_engine.train.data.series.times import times_of
from dist_engine.train.data.series.windows import ForecastSplit, StepInputs, Windows, WindowSplit
from dist_engine.train.data.source import TRAIN, loss_name, reading
from dist_engine.train.data.splits import Data, Split, held_out_count
from dist_engine.train.data.table.columns import Column, encode_columns, laid_out, stored_columns
from dist_engine.train.data.table.files import column_key
from dist_engine.train.data.table.fitting import Fitter, may_be_serial_dates
from dist_engine.train.data.table.rows import leave_out_headers
from dist_engine.train.data.table.source import NAMED, Table, kind_notes, labelled_rows
from dist_engine.train.data.table.targets import as_learned, decide_targets, fit_scales, target_values
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array


def known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("should be a time zone that this host knows, such as Europe/Berlin") from None


@dataclass
class SeriesFile:
    table: TableValues
    names: list[str]  # Of its series.
    y: Array  # For each row, in the user's units.
    ordered: OrderedRows
    spacing: Spacing
    timeline: SeriesSteps

    def spans(self, rows: Array) -> dict[str, tuple[float, float]]:
        """The first and the last time of each series among `rows`, which are in order."""
        series, times = self.ordered.series[rows], self.ordered.times.universal[rows]
        numbers, firsts, counts = np.unique(series, return_index=True, return_counts=True)
        ends = zip(numbers, times[firsts], times[firsts + counts - 1], strict=True)
        return {self.names[number]: (first, last) for number, first, last in ends}


class Series(Table):
    train: DataFiles | None = setting(None, TRAIN)  # type: ignore[assignment]
    time: str = setting(..., "The column of dates or numbers that orders the rows.")
    window: Count = setting(..., "The past rows that the model sees.")
    horizon: Count = setting(1, "The rows that it forecasts.")
    group: str | None = setting(None, "The column that names each row's series, if there are several.")
    period: Count | None = setting(None, "The rows of one period, which the baseline repeats.")
    gaps: Literal["fill", "ignore"] = setting(
        "fill", "`ignore` takes the rows as one step apart, whatever their times."
    )
    timezone: Annotated[str, AfterValidator(known_zone)] | None = setting(None, "The local time, as Europe/Berlin.")

    @model_validator(mode="before")
    @classmethod
    def split_is_by_time(cls, keys: Any) -> Any:
        if keys.get("split") is not None or keys.get("split_by") is not None:
            raise ValueError("a series is always split by its time. Leave out split and split_by")
        if keys.get("shuffle_mb") is not None:
            raise ValueError("the rows of a series are held in memory, and shuffle_mb has no effect. Leave it out")
        return keys

    @model_validator(mode="after")
    def keys_agree(self) -> Self:
        if self.period is not None and self.period > self.window:
            raise ValueError(f"a period of {self.period} rows does not fit into a window of {self.window}")
        if len(set(map(column_key, self.own_columns))) < len(self.own_columns):
            raise ValueError("target, time and group must name different columns")
        for role in ("ignore", "categorical", "numeric", "dates"):
            allowed = {"dates": [self.time], "numeric": self.target}.get(role, []) + [self.group or ""] * (
                role != "dates"
            )
            for name in getattr(self, role) or ():
                if column_key(name) in set(map(column_key, self.own_columns)) - set(map(column_key, allowed)):
                    raise ValueError(f"{role} does not apply to {name!r}, which is a target, the time or the group")
        return self

    @property
    def own_columns(self) -> list[str]:
        return [*self.target, self.time, *filter(None, [self.group])]

    def needed_columns(self, encoding: Encoding) -> list[str]:
        others = [name for name in super().needed_columns(encoding) if column_key(name) != column_key(self.group or "")]
        return [*self.own_columns, *others]

    def model_defaults(self, model: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        if loss_name(document) in ("cross_entropy", "binary_cross_entropy"):
            raise document.error(("loss",), "the targets of a series are quantities, and not classes")
        return self.reload(document, scanner, Encoding(revision=revision))

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        return scanner.group.on_first_rank(lambda: self.loaded(document, encoding))

    def loaded(self, document: Document, encoding: Encoding) -> Data:
        """An empty `encoding` is fitted."""
        with reading(document, "train"), self.training_table(encoding) as table:
            if not encoding.inputs:
                encoding, _ = decide_targets(table, list(map(table.cells, self.target)), "mse", None, encoding.revision)
            data, spans = self.split_by_time(self.arranged(table, encoding), encoding)
        data.notes = [GENERATED] * (self.train is None) + data.notes
        if self.valid is not None:
            with reading(document, "valid"), self.reopened(self.valid, encoding, True) as table:
                file = self.arranged(table, encoding)
                data.valid = self.samples(file, encoding)
                self.require_other_times(file, data.valid, spans)
            data.notes += data.valid.notes
        return data

    @contextmanager
    def training_table(self, encoding: Encoding) -> Iterator[TableValues]:
        with ExitStack() as stack:
            path = self.train or stack.enter_context(generated_file())
            if encoding.inputs:
                yield stack.enter_context(self.reopened(path, encoding, True))
            else:
                leave_out_headers(table := stack.enter_context(self.opened(path, self.own_columns)))
                yield table

    def arranged(self, table: TableValues, encoding: Encoding) -> SeriesFile:
        notes = table.table.notes
        names, series = series_of(table, self.group, notes)
        is_date = column_key(self.time) in map(column_key, self.dates or ())
        times = times_of(table, self.time, is_date, self.timezone, series)
        y = target_values(table, list(map(table.cells, self.target)), encoding)
        known = np.zeros(len(y), bool)
        known[labelled_rows(y, table, notes)] = True
        ordered = OrderedRows(table, times, series, known, notes)
        stored = encoding.inputs.get("step")
        spacing = Spacing(**stored) if stored else Spacing.of(times, ordered.earlier, ordered.later)
        if times.are_dates == (spacing.unit == "number"):
            kinds = ("numbers", "dates")[:: -1 if times.are_dates else 1]
            raise InputError(f"{table.table.path}: column {self.time!r} holds {kinds[0]}, and in training {kinds[1]}")
        return SeriesFile(
            table, names, y, ordered, spacing, ordered.timeline(spacing, self.window, self.gaps == "fill")
        )

    def split_by_time(self, file: SeriesFile, encoding: Encoding) -> tuple[Data, dict[str, tuple[float, float]]]:
        """Also the times that each series has in training."""
        rows, times = file.ordered.rows, file.ordered.times
        is_held = np.zeros(len(file.y), bool)
        notes = list[str]()
        if count := held_out_count(len(rows), self.valid_fraction or 0):
            column = SplitColumn(self.time, times.universal, is_held, times.texts.__getitem__, file.table.table.place)
            is_held[rows], how = choose_latest(column, rows, count)
            notes.append(f"held out {is_held.sum():,} of {len(rows):,} rows for validation, {how}")
        trained = rows[~is_held[rows]]
        if "columns" not in encoding.inputs:
            notes = self.fit(file, trained, encoding) + notes
        whole = self.samples(file, encoding)
        origins = whole.rows_of(np.arange(len(whole)))
        first, last = (is_held[file.timeline.rows[origins + shift]] for shift in (0, self.horizon - 1))
        if last.all():
            raise self.no_windows(f"the {len(trained):,} training rows", "Lower data.valid_fraction, or the sizes")
        if count and not first.any():
            raise self.no_windows(f"the {is_held.sum():,} rows that are held out", "Raise data.valid_fraction")
        train = replace(whole, rows=origins[~last])
        valid = replace(whole, rows=origins[first]) if count else None
        train.period = encoding.inputs["period"] = self.period or encoding.inputs["period"] or best_period(train, file)
        if valid is not None:
            valid.period = train.period
        notes += [
            f"{len(train):,} training windows of {self.window:,} rows, each to forecast {self.horizon:,}",
            f"the baseline's period is {train.period:,} row(s)" + ". To change it, set data.period" * (not self.period),
        ]
        data = Data(train, valid, {"targets": len(self.target)}, encoding=encoding, notes=whole.notes + notes)
        return data, file.spans(trained)

    def fit(self, file: SeriesFile, rows: Array, encoding: Encoding) -> list[str]:
        """On the training `rows`. Returns notes."""
        table, times = file.table, file.ordered.times
        notes = fit_scales(file.y[rows], encoding)
        # The encoding describes the model's outputs, of which each step of the horizon has its own.
        encoding.targets = [f"{name}+{step}" for step in range(1, self.horizon + 1) for name in encoding.targets or ()]
        encoding.target_mean = (encoding.target_mean or []) * self.horizon
        encoding.target_scale = (encoding.target_scale or []) * self.horizon
        asked = self.asked(table) | dict.fromkeys(map(column_key, [*self.target, self.time]), "ignore")
        if self.group is not None:
            asked.setdefault(column_key(self.group), "ignore")
        fitter = Fitter(table, np.sort(rows), encoding.revision)
        names = (table.table.header[places[0]] for key, places in sorted(table.columns.items()) if key)
        wanted = (name for name in names if asked.get(column_key(name)) != "ignore")
        fitted = (fitter.fit(table.cells(name), asked.get(column_key(name))) for name in wanted)
        columns: list[Column] = sorted((each[0] for each in fitted if each), key=lambda each: each.kind == "category")
        encoding.inputs |= {
            "columns": [asdict(column) for column in columns],
            "separator": table.table.separator,
            "decimal": table.usual_decimal,
            "date_order": table.usual_order,
            "step": asdict(file.spacing),
            "cycles": file.spacing.cycles(float(np.ptp(times.local[rows]))),
            "period": self.period,
        }
        notes.append(f"{len(file.names):,} series of {listed(self.target)}; a step of {self.time!r} is {file.spacing}")
        if times.have_zone and self.timezone is None:
            notes.append("times are taken in UTC. For local hours and days, set data.timezone")
        if not times.are_dates and may_be_serial_dates(times.universal):
            notes.append(f"{self.time!r} may hold Excel's serial dates. If so, name it in data.dates")
        if unnamed := table.columns.get(""):
            notes.append(f"left out {len(unnamed)} column(s) without a name")
        notes += [f"{remark}: {listed(each, NAMED)}" for remark, each in fitter.remarks.items()] + fitter.notes[:NAMED]
        return notes + (kind_notes(columns, f"{len(file.ordered.rows):,} rows") if columns else [])

    def windows(self, file: SeriesFile, encoding: Encoding) -> tuple[Windows, list[str]]:
        timeline = file.timeline
        columns = encode_columns(file.table, stored_columns(encoding), encoding.revision)
        width = len(self.target)
        mean, scale = ((each or [])[:width] for each in (encoding.target_mean, encoding.target_scale))
        targets = as_learned(file.y[timeline.rows], Encoding(target_mean=mean, target_scale=scale))
        days = file.spacing.advanced(file.ordered.times.local[timeline.rows], timeline.since_row)
        steps = StepInputs(targets, days, encoding.inputs["cycles"], columns, timeline.rows)
        return Windows(steps, self.window), file.table.table.notes + columns.notes

    def samples(self, file: SeriesFile, encoding: Encoding) -> WindowSplit:
        if not len(origins := file.timeline.origins(self.window, self.horizon)):
            rows = f"the {len(file.ordered.rows):,} rows of {file.table.table.path}"
            raise self.no_windows(rows, IGNORE_GAPS if self.gaps == "fill" else "Give it more rows")
        windows, notes = self.windows(file, encoding)
        used = file.ordered.series[file.timeline.rows[origins]]
        if unused := [file.names[number] for number in np.setdiff1d(file.ordered.series, used)]:
            notes.append(f"left out {len(unused):,} series with too few rows for a window: {listed(unused)}")
        return replace(WindowSplit.of(windows, self.horizon, origins, encoding.inputs["period"]), notes=notes)

    def no_windows(self, rows: str, advice: str) -> InputError:
        needs = f"{self.horizon:,} in a row to forecast, after a window of {self.window:,} with no long gap"
        return InputError(f"{rows} give no sample: it takes {needs}. {advice}.")

    def require_other_times(self, file: SeriesFile, valid: Split, spans: Mapping[str, tuple[float, float]]) -> None:
        """Only the first window of a validation file, which is never scored, may repeat training rows."""
        origins = valid.rows_of(np.arange(len(valid)))
        rows = file.timeline.rows[np.concatenate([origins, origins + self.horizon - 1])]
        bounds = np.array([spans.get(name, (np.inf, -np.inf)) for name in file.names])[file.ordered.series[rows]]
        times = file.ordered.times.universal[rows]
        if (is_trained := (bounds[:, 0] <= times) & (times <= bounds[:, 1])).any():
            raise InputError(
                f"{file.ordered.named(rows[is_trained.argmax()])} would be scored, and lies in the training period. "
                f"Only the first {self.window:,} rows may. If it is another series, name it in a column for data.group."
            )

    def read(self, path: Files, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        with self.reopened(path, encoding, True) as table:
            file = self.arranged(table, encoding)
            return self.samples(file, encoding) if labelled else self.last_windows(file, encoding)

    def last_windows(self, file: SeriesFile, encoding: Encoding) -> ForecastSplit:
        timeline = file.timeline
        series = file.ordered.series[timeline.rows]
        ends = np.searchsorted(series, np.arange(len(file.names)), "right")
        keys: dict[str, list[Any]] = {name: [] for name in (self.group, self.time) if name}
        for number, (name, end) in enumerate(zip(file.names, ends, strict=True)):
            steps = timeline.since_start[end - 1] + 1 if series[end - 1] == number else 0
            known = np.count_nonzero(timeline.since_row[end - min(steps, self.window) : end] == 0)
            if steps < self.window or 2 * known < self.window:
                subject = f"the series {name!r} of " * bool(self.group) + str(file.table.table.path)
                needs = f"a forecast needs the last {self.window:,} steps, with a target in half of them or more"
                raise InputError(f"{subject} ends with {known:,} row(s) since its start or a long gap, and {needs}")
            row = timeline.rows[end - 1]
            keys[self.time] += file.spacing.following(file.ordered.times, row, self.horizon, self.timezone)
            if self.group is not None:
                keys[self.group] += [name] * self.horizon
        windows, notes = self.windows(file, encoding)
        if self.gaps == "ignore":
            notes.append(f"the times of the forecast assume steps of {file.spacing}")
        return ForecastSplit(windows, np.zeros(len(series) + 1), ends, notes, self.target, keys)

    def columns(self, path: Location, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        raise InputError(f"a forecast is of rows that {path} does not have. It names each one's time and series.")

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        columns = laid_out(stored_columns(encoding))
        for column in columns:
            column["start"] += len(self.target) + 2 * len(encoding.inputs["cycles"])
        keys = {key: getattr(self, key) for key in ("target", "time", "group", "window", "horizon", "gaps", "timezone")}
        return super().recipe(encoding) | keys | {"columns": columns}


def best_period(train: WindowSplit, file: SeriesFile) -> int:
    """The one that forecasts the training data best, so that the baseline is no easier to beat than it need be."""

    def error(period: int) -> float:
        return float(sum(np.square(block).sum() for block in replace(train, period=period).errors_of_last_period()))

    return min((period for period in file.spacing.periods() if period <= train.x.length), key=error)
