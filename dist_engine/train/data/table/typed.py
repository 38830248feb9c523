"""A table that Arrow holds. Numbers and dates keep their types, and become text only where text is asked for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.urls import Location
from dist_engine.train.data.table.files import Cells, TableFile, distinct_texts
from dist_engine.train.data.table.values import LARGEST, Kind, TableValues
from dist_engine_ops.core.arrays import Array

# The last two columns of every table here. They say where a row is from: a file's number, and a line or a row in it.
FILE, LINE = "\x01file", "\x01line"
SECONDS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
ZERO_FRACTION = re.compile(r"(:\d\d)(?:\.0+|(\.\d*[1-9])0*)(?=Z?$)")


def arrow(module: str = "") -> Any:
    return optional(f"pyarrow.{module}".rstrip("."), "tables")


def kind_of_type(kind: Any) -> Kind | None:
    """None for a column that has only nulls, which fits any other."""
    types = arrow().types
    if types.is_dictionary(kind):
        return kind_of_type(kind.value_type)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_duration(kind):
        return "number"
    if types.is_timestamp(kind) or types.is_date(kind):
        return "date"
    return None if types.is_null(kind) else "text"


def plain(column: Any) -> Any:
    """In a type that Arrow's functions take, and that joins with the same column of another file."""
    pa = arrow()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return plain(column.cast(kind.value_type))
    if pa.types.is_duration(kind):
        return arrow("compute").divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), SECONDS[kind.unit])
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp(kind.unit, kind.tz and "UTC"))
    if pa.types.is_date(kind):
        return column.cast(pa.timestamp("ms"))
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if kind_of_type(kind) != "text":
        return column
    if not pa.types.is_fixed_size_binary(kind):  # Such as DuckDB's intervals, which only look like text.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Lists, structures and other bytes.
            return column.cast(pa.large_string())
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.large_string())


def with_origins(names: Sequence[str], columns: Sequence[Any], file: int, lines: Array) -> Any:
    columns = [*map(plain, columns), np.full(len(lines), file, np.int32), lines]
    return arrow().Table.from_arrays(columns, [*names, FILE, LINE])


def joined(tables: Sequence[Any]) -> Any:
    """A column that one of them lacks is missing there."""
    pa = arrow()
    try:
        table = pa.concat_tables(tables, promote_options="permissive") if len(tables) > 1 else tables[0]
    except pa.ArrowException as error:
        raise InputError(f"the files' columns do not fit together: {error}") from None
    names = table.column_names
    return table.select(sorted(range(len(names)), key=lambda index: names[index] in (FILE, LINE)))


def as_texts(values: Any) -> list[str]:
    texts: list[str] = values.cast(arrow().large_string()).fill_null("").to_pylist()
    if kind_of_type(values.type) != "date":
        return texts
    texts = [ZERO_FRACTION.sub(r"\1\2", text) for text in texts]
    are_days = all(text.endswith("00:00:00") for text in texts if text)
    return [text.removesuffix(" 00:00:00") for text in texts] if are_days else texts


class TypedCells(Cells):
    def __init__(self, name: str, values: Any, table: "TypedTable") -> None:
        self.name = name
        self.values = values
        self.table = table
        self.kind = kind_of_type(values.type) or "text"

    @cached_property
    def _distinct(self) -> tuple[list[str], Array]:
        values = self.values.cast(arrow().large_string()) if arrow().types.is_null(self.values.type) else self.values
        encoded = values.dictionary_encode(null_encoding="encode")
        texts, codes = distinct_texts(as_texts(encoded.dictionary))
        return texts, codes[encoded.indices.to_numpy()]

    @property
    def texts(self) -> list[str]:  # type: ignore[override]
        return self._distinct[0]

    @property
    def codes(self) -> Array:  # type: ignore[override]
        return self._distinct[1]


class TypedTable(TableFile):
    """`files` are those that FILE counts. `has_lines` says that they are text."""

    def __init__(self, table: Any, files: Sequence[Location], has_lines: bool, separator: str | None) -> None:
        super().__init__(files[table[FILE][0].as_py() if len(table) else 0])
        self.table = table
        self.header = [name.strip() for name in table.column_names[:-2]]
        self.rows = np.arange(len(table))
        self.separator = separator
        self._files = files
        self._has_lines = has_lines

    def written(self, index: int) -> list[str]:
        return as_texts(self.table.column(index))

    def cells(self, index: int) -> TypedCells:
        return TypedCells(self.header[index], self.table.column(index).combine_chunks(), self)

    def file_of(self, row: int) -> Location:
        return self._files[int(self.table[FILE][row].as_py())]

    def place(self, row: int) -> str:
        file = self.file_of(row)
        line = self.table[LINE][row].as_py()
        return f"{file}:{line}" if self._has_lines else f"{file}, row {line} of the data"


class TypedValues(TableValues):
    """The same answers as from the cells' text, many times faster. Whatever is odd is left to the text's reader."""

    def kind(self, cells: Cells) -> tuple[Kind, str]:
        return (kind, "") if (kind := kind_of(cells)) != "text" else super().kind(cells)

    def holds_digits(self, cells: Cells) -> bool:
        if kind_of(cells) == "number":
            return not np.nan_to_num(self.numbers(cells, "") % 1).any()
        return super().holds_digits(cells)

    def is_zero_padded(self, cells: Cells) -> bool:
        return kind_of(cells) == "text" and super().is_zero_padded(cells)

    def numbering(self, cells: Cells) -> str:
        return "" if kind_of(cells) == "date" else super().numbering(cells)

    def numbers(self, cells: Cells, unit: str, advice: str = "", origin: int = 0) -> Array:
        if isinstance(cells, TypedCells) and cells.kind != "date" and not unit and not origin:
            with suppress(arrow().ArrowInvalid):
                values = self._stored_numbers(cells) if cells.kind == "number" else self._parsed_numbers(cells)
                if values is not None and not (np.abs(values) >= LARGEST).any():
                    return values
        return super().numbers(cells, unit, advice, origin)

    def _stored_numbers(self, cells: TypedCells) -> Array:
        stored = cells.values
        values: Array = stored.cast(arrow().float64(), safe=False).to_numpy(zero_copy_only=False)
        if marks := self.missing_numbers:
            precision = np.float32 if arrow().types.is_float32(stored.type) else np.float64
            return np.where(np.isin(values, np.array(marks, precision)), np.nan, values)
        return values

    def _parsed_numbers(self, cells: TypedCells) -> Array | None:
        """None if the decimal mark is still open."""
        pa, compute = arrow(), arrow("compute")
        texts = cells.values.cast(pa.large_string())
        mark = self.decimal or self.usual_decimal
        if mark != "point" and compute.any(compute.match_substring(texts, ".")).as_py():
            if mark is not None or self.table.separator != ",":
                return None
        elif mark == "comma":
            texts = compute.replace_substring(texts, ",", ".")
        is_missing = compute.is_in(compute.ascii_lower(texts), pa.array(sorted(self.no_value), pa.large_string()))
        numbers = compute.if_else(is_missing, None, texts).cast(pa.float64())
        values: Array = numbers.to_numpy(zero_copy_only=False)
        return values if np.count_nonzero(np.isnan(values)) == numbers.null_count else None

    def dates(self, cells: Cells, advice: str = "", numbering: str = "") -> Array:
        if not isinstance(cells, TypedCells) or cells.kind != "date":
            return super().dates(cells, advice, numbering)
        ticks = cells.values.cast(arrow().int64()).cast(arrow().float64(), safe=False)
        days: Array = ticks.to_numpy(zero_copy_only=False) / SECONDS[cells.values.type.unit] / 86400
        return days


def kind_of(cells: Cells) -> Kind:
    return cells.kind if isinstance(cells, TypedCells) else "text"
