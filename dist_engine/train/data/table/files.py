"""The cells of a CSV, TSV or Parquet file, as text. DuckDB reads it; this finds the table among titles and notes."""

import csv
import difflib
import glob
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.limits import require_memory
from dist_engine.train.data.text_files import folded, read_with
from dist_engine_ops.core.arrays import Array

MARGIN = 100  # The most rows of titles above a table, or of notes below it.
MAX_COLUMNS = 50_000
ROW_BYTES = 32  # The least that loading takes for a row, beside its inputs.
SPARE_COLUMNS = 8  # For separators at the end of a row, and for cells that should not be there.
END = "\x03"  # Added as a last row. DuckDB says nothing when an open quotation mark swallows the rest of a file.
SEPARATORS = ",;\t|"
NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Cells stay text, and only those that a short row lacks are NULL. Nothing is skipped unseen.
AS_WRITTEN = (
    "header=false, auto_detect=false, null_padding=true, nullstr=chr(1), skip=0, comment='', quote='\"', escape='\"', "
    "parallel=false, hive_partitioning=false"
)
TOTAL = re.compile(r"(grand |sub)?totals?:?|(sum|mean|average):?")


def reader(width: int, ignore_errors: bool = False) -> str:
    """SQL that takes a path and a separator."""
    columns = {f"c{index}": "varchar" for index in range(width)}
    return f"read_csv(?, delim=?, columns={columns}, ignore_errors={ignore_errors}, {AS_WRITTEN})"


def column_key(name: str) -> str:
    """The same for `Sepal Length` and `sepal_length`."""
    return folded(name.replace("_", " "))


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


@contextmanager
def open_table(
    path: Path, wanted: Sequence[str], encoding: str, separator: str | None, is_category: Callable[[str, str], bool]
) -> Iterator["TableFile"]:
    """The header is the row that names the `wanted` columns, or most of them.

    `is_category` says whether a trained run knows a text in the column of that name. A row that starts so is no note.
    """
    duckdb = optional("duckdb", "tables")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".npy", ".npz", ".gz", ".zip"):
        raise InputError(f"{path}: save the table as a CSV, TSV or Parquet file")
    with (
        TemporaryDirectory() as scratch,
        duckdb.connect(config={**NO_DOWNLOADS, "threads": 1, "temp_directory": scratch}) as database,
    ):
        table = TableFile(path, database, Path(scratch, "table.csv"), is_category)
        try:
            if path.suffix.lower() in (".parquet", ".pq"):
                table.load_parquet()
            else:
                table.load_text(wanted, encoding, separator)
        except duckdb.Error as error:
            raise InputError(f"cannot read {path}: {brief(error)}") from None
        if not len(table.rows):
            raise InputError(f"{path} has a header and no rows")
        yield table


def brief(error: Exception) -> str:
    """Without DuckDB's advice, which names options of its own."""
    lines = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0].splitlines()
    return "; ".join(line.strip()[:200] for line in lines if line.strip()).partition("Error: ")[2] or lines[0]


class TableFile:
    def __init__(self, path: Path, database: Any, copy: Path, is_category: Callable[[str, str], bool]) -> None:
        self.path, self._database, self._copy = path, database, copy
        self.is_category = is_category
        self.separator: str | None = None  # None for Parquet.
        self.header: list[str] = []
        self.rows: Array = np.arange(0)  # The records that are data.
        self.empty_rows: Array = np.arange(0)  # Those that have cells, and nothing in them.
        self.notes: list[str] = []

    def load_parquet(self) -> None:
        source = "read_parquet(?, hive_partitioning=false)"
        path = [glob.escape(str(self.path.absolute()))]
        self.header = [row[0] for row in self._database.execute(f"describe from {source}", path).fetchall()]
        (rows,) = self._database.execute(f"select count(*) from {source}", path).fetchone()
        require_memory(rows * (ROW_BYTES + 4 * len(self.header)), f"{self.path}, with {rows:,} rows,")
        casts = ", ".join(f"#{index + 1}::varchar as c{index}" for index in range(len(self.header)))
        self._database.execute("set TimeZone = 'UTC'")
        self._database.execute(f"create table cells as select {casts} from {source}", path)
        self.rows = np.arange(len(self._fetch("true")))

    def load_text(self, wanted: Sequence[str], encoding: str, separator: str | None) -> None:
        read_with(self._write_copy, self.path, encoding)
        self.separator, at, names = self._find_header(keys := set(map(column_key, wanted)), separator)
        self.header = names[: max(index for index, name in enumerate(names) if name) + 1]
        if keys.isdisjoint(map(column_key, names)):
            raise self.no_column(wanted[0])
        self._database.execute(f"create table cells as from {reader(len(names))}", [str(self._copy), self.separator])
        ended = self._fetch(f"c0 is not distinct from '{END}'")
        if not ended[-1]:
            # The row is cut short at that cell, or is absent if the cell is its first.
            self.rows = np.array([len(ended) - self._fetch(f"c{len(self.header) - 1} is null")[-1]])
            raise InputError(f"{self.place(0)} opens a quotation mark that is never closed")
        self._database.execute(f"delete from cells where rowid = {len(ended) - 1}")
        self._find_rows(at, len(names))

    def _write_copy(self, source: IO[str]) -> None:
        """DuckDB takes few encodings, and one kind of line end in a file."""
        with self._copy.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(source, copy)
            copy.write(f"\n{END}\n")

    def _find_header(self, wanted: set[str], given: str | None) -> tuple[str, int, list[str]]:
        """DuckDB's sniffer gives up on a title above quoted cells. The wanted names tell separator and header."""
        with self._copy.open(encoding="utf-8") as file:
            lines = list(islice(file, MARGIN))
        found = []
        for separator in given or SEPARATORS:
            width = min(max(line.count(separator) for line in lines), MAX_COLUMNS) + SPARE_COLUMNS
            query = f"from {reader(width, ignore_errors=True)} limit {MARGIN}"
            records = self._database.execute(query, [str(self._copy), separator]).fetchall()
            top = [[(cell or "").strip() for cell in record] for record in records if record[0] != END]
            filled = [sum(map(bool, names)) for names in top]
            for at in np.flatnonzero(filled).tolist():
                matches = len(wanted & set(map(column_key, top[at])))
                is_full = 2 * filled[at] > max(filled)
                found.append(((matches, is_full and filled[at] > 1, -at, filled[at]), separator, at, top[at]))
        if not found:
            raise InputError(f"{self.path} is empty, or its first row opens a quotation mark that is never closed")
        return max(found)[1:]

    def _find_rows(self, header_at: int, columns: int) -> None:
        def filled(first: int, stop: int) -> Array:
            cells = "".join(f", c{index}" for index in range(first, stop))
            return self._fetch(f"regexp_matches(concat(''{cells}), '[^\\s\\pZ]')")

        width = len(self.header)
        short, remark = self._fetch(f"c{width - 1} is null"), self._fetch("coalesce(c0 like '#%', false)")
        has_text = filled(0, columns)
        is_below = np.arange(len(has_text)) > header_at
        self.rows = np.flatnonzero(is_below & has_text & ~(short & remark))
        self.empty_rows = np.flatnonzero(is_below & ~has_text & self._fetch("c0 = '' or c1 is not null"))
        self._drop_notes()
        among = np.flatnonzero(short & remark)
        if len(self.rows) and len(among := among[(among > self.rows[0]) & (among < self.rows[-1])]):
            first = f"{self.path}:{self.line_of(int(among[0]))}"
            self.notes.append(f"left out {len(among):,} short row(s) that start with #, the first at {first}")
        for wrong, cause in ((short, "fewer"), (filled(width, columns), "more")):
            if wrong[self.rows].any():
                advice = f"Put quotation marks around a cell that holds {self.separator!r}." * (cause == "more")
                place = self.place(int(wrong[self.rows].argmax()))
                raise InputError(f"{place} has {cause} cells than the {width} of the header. {advice}".strip())

    def _drop_notes(self) -> None:
        """Below the data: remarks, and rows of totals. Their first cell is text that no other row starts with."""
        for _ in range(min(MARGIN, len(self.rows) - 1) * (len(self.header) > 1)):
            row = self._database.execute(f"from cells where rowid = {self.rows[-1]}").fetchone()
            first = row[0].strip()
            written = sum(cell is not None for cell in row)
            alone = len(self.header) > 2 and not any(cell.strip() for cell in row[1:written])
            remark = (alone or written <= len(self.header) / 2) and re.search(r"[^\W\d_]{2}", first)
            repeats = self._database.execute("select count(*) from cells where c0 = ?", row[:1]).fetchone()[0]
            if repeats > 1 or self.is_category(self.header[0], first) or not (remark or TOTAL.fullmatch(folded(first))):
                return
            self.notes.append(f"left out the row {first[:40]!r} at the end of {self.path.name}: it is not data")
            self.rows = self.rows[:-1]

    def _fetch(self, expression: str) -> Array:
        values: Array = self._database.execute(f"select {expression} as x from cells").fetchnumpy()["x"]
        return values

    def header_rows(self) -> Array:
        """For each row of data, whether it says what the header says, as in files that were joined."""
        same = " and ".join(f"trim(c{index}, ' \ufeff') = ?" for index in range(len(self.header)))
        found = self._database.execute(f"select rowid from cells where {same}", self.header).fetchnumpy()["rowid"]
        return np.isin(self.rows, found)

    def texts_of(self, row: int) -> list[str]:
        record = self._database.execute(f"from cells where rowid = {self.rows[row]}").fetchone()
        return [(cell or "").strip() for cell in record[: len(self.header)]]

    def no_column(self, name: str) -> InputError:
        names = list(filter(None, self.header))
        close = difflib.get_close_matches(name, names, 1)
        offer = f"Did you mean {close[0]!r}?" if close else f"Its header reads {', '.join(names)[:300]!r}."
        return InputError(f"{self.path} has no column {name!r}. {offer}")

    def written(self, index: int) -> list[str]:
        return list(self._fetch(f"coalesce(c{index}, '')")[self.rows])

    def cells(self, index: int) -> Cells:
        distinct: dict[str, int] = {}
        codes = np.array([distinct.setdefault(text.strip(), len(distinct)) for text in self.written(index)], np.int32)
        return Cells(self.header[index], list(distinct), codes, self)

    def place(self, row: int) -> str:
        line = self.line_of(int(self.rows[row]))
        return f"{self.path}:{line}" if line else f"{self.path}, row {row + 1} of the data"

    def line_of(self, record: int) -> int:
        """As an editor counts them; 0 if there are none. DuckDB keeps no count, and passes over empty lines."""
        if self.separator is not None:
            with self._copy.open(encoding="utf-8") as file, suppress(csv.Error):
                records = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
                for _ in islice(filter(None, records), record):
                    pass
                empty = list(takewhile(lambda line: line == "\n", file))
                return records.line_num + len(empty) + 1
        return 0
