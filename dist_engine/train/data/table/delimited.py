"""The cells of a CSV or TSV file. DuckDB reads it; this finds the table among titles and notes."""

import csv
import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.limits import require_memory
from dist_engine.base.urls import Location
from dist_engine.train.data.table.files import TableFile, TextOptions, column_key
from dist_engine.train.data.table.text_parts import END, TextPart
from dist_engine.train.data.table.typed import arrow
from dist_engine.train.data.text_files import folded
from dist_engine_ops.core.arrays import Array

MARGIN = 100  # The most rows of titles above a table, or of notes below it.
MAX_COLUMNS = 50_000
ROW_BYTES = 32  # The least that loading takes for a row, beside its inputs.
SPARE_COLUMNS = 8  # For separators at the end of a row, and for cells that should not be there.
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


@contextmanager
def open_delimited(
    path: Location, options: TextOptions, part: TextPart | None, copy: Path, first_copy: Path
) -> Iterator["DelimitedTable"]:
    """`copy` holds the part, and `first_copy` the one with the header. With no part, `path` is a Parquet file."""
    duckdb = optional("duckdb", "tables")
    with (
        TemporaryDirectory() as scratch,
        duckdb.connect(config={**NO_DOWNLOADS, "threads": 1, "temp_directory": scratch}) as database,
    ):
        table = DelimitedTable(path, database, copy, options.is_category)
        try:
            if part is None:
                table.load_parquet()
            else:
                table.load_text(options, part, first_copy)
        except duckdb.Error as error:
            raise InputError(f"cannot read {path}: {brief(error)}") from None
        yield table


def brief(error: Exception) -> str:
    """Without DuckDB's advice, which names options of its own."""
    lines = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0].splitlines()
    return "; ".join(line.strip()[:200] for line in lines if line.strip()).partition("Error: ")[2] or lines[0]


class DelimitedTable(TableFile):
    def __init__(self, path: Location, database: Any, copy: Path, is_category: Callable[[str, str], bool]) -> None:
        super().__init__(path)
        self._database, self._copy = database, copy
        self.is_category = is_category
        self.empty_rows: Array = np.arange(0)  # Those that have cells, and nothing in them.
        self.lines_above = 0  # In the file, of this part.

    def load_parquet(self) -> None:
        """For runs of the first revision, which were fitted on DuckDB's text of each value."""
        source = "read_parquet(?, hive_partitioning=false)"
        path = [glob.escape(str(Path(self.path).absolute()))]
        self.header = [row[0] for row in self._database.execute(f"describe from {source}", path).fetchall()]
        (rows,) = self._database.execute(f"select count(*) from {source}", path).fetchone()
        require_memory(rows * (ROW_BYTES + 4 * len(self.header)), f"{self.path}, with {rows:,} rows,")
        casts = ", ".join(f"#{index + 1}::varchar as c{index}" for index in range(len(self.header)))
        self._database.execute("set TimeZone = 'UTC'")
        self._database.execute(f"create table cells as select {casts} from {source}", path)
        self.rows = np.arange(len(self._fetch("true")))

    def load_text(self, options: TextOptions, part: TextPart, first_copy: Path) -> None:
        self.lines_above = part.lines_above
        keys = set(map(column_key, options.wanted))
        self.separator, at, names = self._find_header(first_copy, keys, options.separator)
        self.header = names[: max(index for index, name in enumerate(names) if name) + 1]
        if keys.isdisjoint(map(column_key, names)):
            raise self.no_column(options.wanted[0])
        self._database.execute(f"create table cells as from {reader(len(names))}", [str(self._copy), self.separator])
        ended = self._fetch(f"c0 is not distinct from '{END}'")
        if not ended[-1]:
            # The row is cut short at that cell, or is absent if the cell is its first.
            self.rows = np.array([len(ended) - self._fetch(f"c{len(self.header) - 1} is null")[-1]])
            raise InputError(f"{self.place(0)} opens a quotation mark that is never closed")
        self._database.execute(f"delete from cells where rowid = {len(ended) - 1}")
        self._find_rows(-1 if part.number else at, len(names), part.is_last)

    def _find_header(self, copy: Path, wanted: set[str], given: str | None) -> tuple[str, int, list[str]]:
        """DuckDB's sniffer gives up on a title above quoted cells. The wanted names tell separator and header."""
        with copy.open(encoding="utf-8") as file:
            lines = list(islice(file, MARGIN))
        found = []
        for separator in given or SEPARATORS:
            width = min(max(line.count(separator) for line in lines), MAX_COLUMNS) + SPARE_COLUMNS
            query = f"from {reader(width, ignore_errors=True)} limit {MARGIN}"
            records = self._database.execute(query, [str(copy), separator]).fetchall()
            top = [[(cell or "").strip() for cell in record] for record in records if record[0] != END]
            filled = [sum(map(bool, names)) for names in top]
            for at in np.flatnonzero(filled).tolist():
                matches = len(wanted & set(map(column_key, top[at])))
                is_full = 2 * filled[at] > max(filled)
                found.append(((matches, is_full and filled[at] > 1, -at, filled[at]), separator, at, top[at]))
        if not found:
            raise InputError(f"{self.path} is empty, or its first row opens a quotation mark that is never closed")
        return max(found)[1:]

    def _find_rows(self, header_at: int, columns: int, is_last: bool) -> None:
        def filled(first: int, stop: int) -> Array:
            cells = "".join(f", c{index}" for index in range(first, stop))
            return self._fetch(f"regexp_matches(concat(''{cells}), '[^\\s\\pZ]')")

        width = len(self.header)
        short, remark = self._fetch(f"c{width - 1} is null"), self._fetch("coalesce(c0 like '#%', false)")
        has_text = filled(0, columns)
        is_below = np.arange(len(has_text)) > header_at
        self.rows = np.flatnonzero(is_below & has_text & ~(short & remark))
        self.empty_rows = np.flatnonzero(is_below & ~has_text & self._fetch("c0 = '' or c1 is not null"))
        if is_last:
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

    def written(self, index: int) -> list[str]:
        return list(self._fetch(f"coalesce(c{index}, '')")[self.rows])

    def arrow_columns(self) -> list[Any]:
        names = ", ".join(f"c{index}" for index in range(len(self.header)))
        with self._database.cursor() as cursor:
            cells = arrow().table(cursor.sql(f"select {names} from cells"))
        return list(cells.take(self.rows).columns)

    def place(self, row: int) -> str:
        line = self.line_of(int(self.rows[row]))
        return f"{self.path}:{line}" if line else f"{self.path}, row {row + 1} of the data"

    def line_of(self, record: int) -> int:
        """0 if the file has no lines."""
        return next(islice(self._record_lines(), record, None), 0)

    def lines(self) -> Array:
        """Of each row of data."""
        lines = np.fromiter(chain(self._record_lines(), repeat(0)), np.int64, self.rows.max(initial=0) + 1)
        return np.asarray(lines[self.rows])

    def _record_lines(self) -> Iterator[int]:
        """As an editor counts them. DuckDB keeps no count, and passes over empty lines."""
        if self.separator is not None:
            with self._copy.open(encoding="utf-8") as file, suppress(csv.Error):
                records = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
                above = 0
                for cells in records:
                    if cells:
                        yield self.lines_above + above + 1
                    above = records.line_num
