"""How a table's columns become a model's inputs. `Column` is stored with the run: add fields, and never change one."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.train.data.labels import label_key
from dist_engine.train.data.table.files import Cells, column_key
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array

MAX_CATEGORIES = 1000  # Rarer ones count as unseen.
IDENTIFIER = re.compile(r"(.* )?(id|uuid)|index|idx|row( ?(no|number))?|no\.?|#|unnamed: \d+|index level \d+")
MEND = "Mend the cell, list its text in data.missing, or name the column in data.categorical or data.ignore."


@dataclass
class Column:
    name: str
    kind: Literal["number", "date", "category"]
    unit: str = ""
    mean: float = 0.0
    scale: float = 1.0
    has_missing: bool = False  # If so, one more input says where.
    periods: list[float] = field(default_factory=list)  # In days. A date's place in each gives a sine and a cosine.
    categories: list[str] = field(default_factory=list)  # The empty one stands for a missing value.

    def dense(self, values: Array) -> list[Array]:
        """The inputs for numbers or dates. A missing one counts as the mean."""
        missing = np.isnan(values)
        angles = [2 * np.pi * values / period for period in self.periods]
        parts = [(values - self.mean) / self.scale, *map(np.sin, angles), *map(np.cos, angles)]
        return [np.where(missing, 0, part).astype(np.float32) for part in parts] + [missing] * self.has_missing


class Features:
    """Numbers, then a one-hot vector for each category. Those are made a batch at a time, as they can be wide."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.notes = list[str]()
        self._dense: list[Array] = []
        self._hot: list[Array] = []  # For each row, which of the one-hot inputs is 1; -1 if none.
        self._hot_width = 0

    def add(self, column: Column, values: Array) -> None:
        """`values` are numbers, days or category numbers."""
        if column.kind == "category":
            self._hot.append(np.where(values < 0, -1, values + self._hot_width).astype(np.int32))
            self._hot_width += len(column.categories)
        else:
            self._dense += column.dense(values)

    def finish(self) -> "Features":
        self.dense, self.hot = (
            np.stack(parts, 1) if parts else np.zeros((self.rows, 0), np.int32) for parts in (self._dense, self._hot)
        )
        self._dense = []
        self._hot = []
        return self

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, indices: Array) -> Array:
        one_hot = np.zeros((len(indices), self._hot_width + 1), np.float32)  # The last takes the unseen ones.
        np.put_along_axis(one_hot, self.hot[indices], 1, 1)
        return np.concatenate([self.dense[indices], one_hot[:, :-1]], 1, dtype=np.float32)


def category_keys(table: TableValues, cells: Cells) -> list[str]:
    return [
        label_key(text) if there else ""
        for text, there in zip(cells.texts, table.present(cells, labels=True), strict=True)
    ]


def category_numbers(column: Column, keys: list[str]) -> Array:
    known = {key: number for number, key in enumerate(column.categories)}
    return np.array([known.get(key, -1) for key in keys], np.int32)


def fit_column(table: TableValues, cells: Cells, rows: Array, asked: str | None) -> tuple[Column, Array] | str:
    """The column as fitted on the training `rows`, with its values in all rows; or why it is left out."""
    kind, unit = ("text", "") if asked == "categorical" else table.kind(cells)
    if kind == "text" and asked != "numeric":
        return fit_category(table, cells, rows, asked is not None)
    values = table.dates(cells, MEND) if kind == "date" else table.numbers(cells, unit, MEND)
    seen = values[rows][~np.isnan(values[rows])]
    has_missing = len(seen) < len(rows)
    if not len(seen) or (np.ptp(seen) == 0 and not has_missing):
        return "never changes"
    named_so = IDENTIFIER.fullmatch(column_key(re.sub("(?<=[a-z])(?=I[dD]$)", " ", cells.name)))
    if named_so and not asked and len(np.unique(seen)) > len(seen) / 2 and not (seen % 1).any():
        return "is an identifier"
    column = Column(cells.name, "number", unit, float(seen.mean()), deviation(seen), has_missing)
    if kind == "date":
        column.kind = "date"
        column.periods = [365.2425, 7.0] + [1.0] * bool(np.ptp(seen % 1) > 1e-6)
    return column, values


def deviation(values: Array) -> float:
    return float(values.std()) if np.ptp(values) else 1.0


def fit_category(table: TableValues, cells: Cells, rows: Array, asked: bool) -> tuple[Column, Array] | str:
    keys = category_keys(table, cells)
    counts = Counter[str]()
    for key, count in zip(keys, np.bincount(cells.codes[rows], minlength=len(keys)).tolist(), strict=True):
        counts[key] += count
    counts = +counts
    distinct = len(counts.keys() - {""})
    filled = counts.total() - counts[""]
    if len(counts) < 2:
        return "never changes"
    if not asked and distinct > max(filled / 2, 10):
        return "is an identifier or free text"
    commonest = sorted(counts, key=lambda key: (-counts[key], key))[:MAX_CATEGORIES]
    column = Column(cells.name, "category", categories=sorted(commonest))
    return column, category_numbers(column, keys)[cells.codes]


def encode_columns(table: TableValues, columns: list[Column]) -> Features:
    """Another file, as the training file's columns were fitted."""
    features = Features(len(table.table.rows))
    advice = "Mend the cell, or list its text in data.missing."
    for column in columns:
        cells = table.cells(column.name)
        if column.kind == "category":
            numbers = category_numbers(column, keys := category_keys(table, cells))
            if unseen := [cells.texts[code] for code in np.flatnonzero(numbers < 0) if keys[code]]:
                features.notes.append(
                    f"column {cells.name!r} has categories that training did not: {listed(unseen, 3)}"
                )
            features.add(column, numbers[cells.codes])
        else:
            is_date = column.kind == "date"
            values = table.dates(cells, advice) if is_date else table.numbers(cells, column.unit, advice)
            if not column.has_missing and (gaps := np.count_nonzero(np.isnan(values))):
                features.notes.append(f"column {cells.name!r} has {gaps:,} missing, which count as the training mean")
            features.add(column, values)
    return features.finish()
