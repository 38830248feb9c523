"""A table in memory, whatever its format: its header, and each column's cells as text."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.text_files import folded
from dist_engine_ops.core.arrays import Array

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
FORMATS = (*PARQUET, ".csv", ".tsv", *JSON_LINES)  # Those that count in a folder. A file of another name is CSV.


@lru_cache(2**16)
def column_key(name: str) -> str:
    """The same for `Sepal Length` and `sepal_length`."""
    return folded(name.replace("_", " "))


class TextOptions(NamedTuple):
    """How to find a table in a text file."""

    wanted: list[str]  # The header is the row that names these columns, or most of them.
    encoding: str = "utf-8"
    separator: str | None = None
    # Whether a trained run knows a text in the column of that name. A row that starts so is no note.
    is_category: Callable[[str, str], bool] = lambda name, text: False
    # Leaves out the rows that are no samples. It is called for each file before several are joined.
    clean: Callable[["TableFile"], object] = lambda table: None


@dataclass
class Cells:
    """A column: its distinct texts, without spaces around them, and which of them each row holds."""

    name: str
    texts: list[str]
    codes: Array
    table: "TableFile"

    def error(self, code: int, cause: str) -> InputError:
        """About the first row that holds `texts[code]`."""
        place = self.table.place(int(np.argmax(self.codes == code)))
        return InputError(f"{place}: {self.texts[code][:80]!r} in column {self.name!r} {cause}")


def distinct_texts(written: list[str]) -> tuple[list[str], Array]:
    distinct: dict[str, int] = {}
    codes = np.array([distinct.setdefault(text.strip(), len(distinct)) for text in written], np.int32)
    return list(distinct), codes


def no_column(path: Location, header: list[str], name: str) -> InputError:
    names = list(filter(None, header))
    close = difflib.get_close_matches(name, names, 1)
    offer = f"Did you mean {close[0]!r}?" if close else f"Its header reads {', '.join(names)[:300]!r}."
    return InputError(f"{path} has no column {name!r}. {offer}")


class TableFile:
    def __init__(self, path: Location) -> None:
        self.path = path  # Or the first of several.
        self.separator: str | None = None  # None for Parquet and JSON Lines.
        self.header: list[str] = []
        self.rows: Array = np.arange(0)  # The records that are data.
        self.notes: list[str] = []

    def no_column(self, name: str) -> InputError:
        return no_column(self.path, self.header, name)

    def written(self, index: int) -> list[str]:
        """A column's cell for each row. A missing one is empty."""
        raise NotImplementedError

    def cells(self, index: int) -> Cells:
        return Cells(self.header[index], *distinct_texts(self.written(index)), self)

    def file_of(self, row: int) -> Location:
        return self.path

    def place(self, row: int) -> str:
        raise NotImplementedError
