"""How a table's columns become a model's inputs. `Column` is stored with the run: add fields, and never change one."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding
from dist_engine.train.data.labels import label_key
from dist_engine.train.data.table.cell_dates import NUMBERINGS
from dist_engine.train.data.table.files import Cells
from dist_engine.train.data.table.values import ZERO_PADDED, TableValues
from dist_engine_ops.core.arrays import Array

FAR = 100  # Standard deviations. Such a value is most likely in another unit.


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
    origin: int = 0  # Subtracted from each number while it is exact, as a float has too few digits for some.
    numbering: str = ""  # How the training file wrote dates as numbers, if it did.

    @property
    def width(self) -> int:
        return len(self.categories) if self.kind == "category" else 1 + 2 * len(self.periods) + self.has_missing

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
        self.hot_width = 0

    def add(self, column: Column, values: Array) -> None:
        """`values` are numbers, days or category numbers."""
        if column.kind == "category":
            self._hot.append(np.where(values < 0, -1, values + self.hot_width).astype(np.int32))
            self.hot_width += len(column.categories)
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
        return model_input(self.dense[indices], self.hot[indices], self.hot_width)


def model_input(dense: Array, hot: Array, hot_width: int) -> Array:
    if not hot_width:
        return np.ascontiguousarray(dense, np.float32)
    one_hot = np.zeros((len(dense), hot_width + 1), np.float32)  # The last takes the unseen ones.
    np.put_along_axis(one_hot, hot, 1, 1)
    return np.concatenate([dense, one_hot[:, :-1]], 1, dtype=np.float32)


def stored_columns(encoding: Encoding) -> list[Column]:
    return [Column(**fields) for fields in encoding.inputs["columns"]]


def category_keys(table: TableValues, cells: Cells) -> list[str]:
    key = label_key(table.spelling)
    present = table.present(cells, labels=True)
    return [key(text) if there else "" for text, there in zip(cells.texts, present, strict=True)]


def category_numbers(column: Column, keys: list[str]) -> Array:
    known = {key: number for number, key in enumerate(column.categories)}
    return np.array([known.get(key, -1) for key in keys], np.int32)


def encode_columns(table: TableValues, columns: list[Column], revision: int) -> Features:
    """Another file, as the training file's columns were fitted."""
    features = Features(len(table.table.rows))
    for column in columns:
        cells = table.cells(column.name)
        if column.kind == "category":
            values, remarks = encoded_categories(table, cells, column, revision)
        else:
            values, remarks = encoded_quantities(table, cells, column)
        features.add(column, values)
        features.notes += [f"column {cells.name!r} {remark}" for remark in remarks]
    return features.finish()


def encoded_categories(table: TableValues, cells: Cells, column: Column, revision: int) -> tuple[Array, list[str]]:
    keys = category_keys(table, cells)
    numbers = category_numbers(column, keys)
    remarks = []
    padded = {key.lstrip("0"): number for number, key in enumerate(column.categories) if ZERO_PADDED.fullmatch(key)}
    stripped = [code for code in np.flatnonzero(numbers < 0) if keys[code] and keys[code] in padded]
    if stripped and revision != FIRST_REVISION:
        numbers[stripped] = [padded[keys[code]] for code in stripped]
        example = f"{cells.texts[stripped[0]]!r} as {column.categories[numbers[stripped[0]]]!r}"
        remarks.append(f"has lost zeros in front, as in a spreadsheet; taking {example}")
    if unknown := [cells.texts[code] for code in np.flatnonzero(numbers < 0)]:
        remarks.append(f"has categories that the model has no input for: {listed(unknown, 3)}")
    return numbers[cells.codes], remarks


def encoded_quantities(table: TableValues, cells: Cells, column: Column) -> tuple[Array, list[str]]:
    advice = "Mend the cell, or list its text in data.missing."
    remarks = []
    if column.kind == "number":
        values = table.numbers(cells, column.unit, advice, column.origin)
    else:
        numbering = table.numbering(cells) or column.numbering
        values = table.dates(cells, advice, numbering)
        if numbering != column.numbering:
            remarks.append(f"is taken as {NUMBERINGS[numbering].name}")
    if not column.has_missing and (gaps := np.count_nonzero(np.isnan(values))):
        remarks.append(f"has {gaps:,} missing, which count as the training mean")
    if (far := np.abs(values - column.mean) > FAR * column.scale).any():
        place = table.table.place(int(far.argmax()))
        remarks.append(f"has {far.sum():,} value(s) over {FAR} deviations from the training mean, as at {place}")
    return values, remarks


def laid_out(columns: list[Column]) -> list[dict[str, Any]]:
    """In the order in which the model takes them, each with the place and number of its inputs."""
    described = []
    start = 0
    for column in sorted(columns, key=lambda column: column.kind == "category"):
        described.append(asdict(column) | {"start": start, "width": column.width})
        start += column.width
    return described
