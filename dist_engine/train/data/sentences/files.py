"""The samples of a file of sentences: plain lines, or the rows of a TSV or CSV file."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from dist_engine.base.errors import InputError
from dist_engine.base.messages import nearest
from dist_engine.base.urls import Location
from dist_engine.train.data.files import format_of
from dist_engine.train.data.named_columns import LABEL_NAMES
from dist_engine.train.data.table.files import column_key
from dist_engine.train.data.text_files import folded, read_lines

TEXT_NAMES = ("text", "sentence", "message", "review")
MORE_TEXT_NAMES = (*TEXT_NAMES, "comment", "tweet", "body", "content", "texts", "sentences", "messages", "reviews")
COLUMN_NAME = re.compile(r"[^\W\d][\w.-]{0,30}", re.ASCII)
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".npy", ".npz", ".zip", ".tar", ".arrow")
TITLE_LINES = 10


class ColumnNames(NamedTuple):
    """Those that the config gives."""

    text: str | None = None
    label: str | None = None


class Header(NamedTuple):
    line: int  # 0 if the file has none.
    separator: str
    width: int
    label: int | None
    text: int


class FileRow(NamedTuple):
    line: int
    cells: list[str]


class Sentence(NamedTuple):
    label: str
    text: str
    line: int = 0


class SentenceFile:
    """`is_class` knows the labels of a trained run. With `tabs_only`, quotation marks and commas are only text."""

    def __init__(
        self, path: Location, encoding: str, names: ColumnNames, is_class: Callable[[str], bool], tabs_only: bool
    ) -> None:
        if format_of(path) in OTHER_FORMATS and not tabs_only:
            raise InputError(f"{path}: save the sentences as lines of text, TSV, CSV, Parquet or JSON Lines (.jsonl)")
        self.path = path
        self.names = names
        self.is_class = is_class
        self.tabs_only = tabs_only
        self.lines = read_lines(path, encoding)
        self.filled = [(number, line) for number, line in enumerate(self.lines, 1) if line.strip()]
        self.is_table = format_of(path) in (".csv", ".tsv")
        self.is_csv = format_of(path) == ".csv" and not all("\t" in line for _, line in self.filled)
        self.notes: list[str] = []
        self.header: Header | None = None  # With the samples' rows, once those have been read.
        self.rows: list[FileRow] = []

    def labelled(self) -> list[Sentence]:
        header = self._header(labelled=True)
        if header is None and any(self.names):
            raise self._no_header([self.names.label or "label", self.names.text or "text"])
        samples = self._samples(header) if header else self._pairs("," if self.is_csv else "\t")
        if not samples:
            raise InputError(f"{self.path} holds no samples")
        for label, text, number in samples:
            if not label or not text.strip():
                raise InputError(f"{self.path}:{number} has no {'text' if label else 'label'}")
        if not header and all("\t" in sample.text.strip() for sample in samples):
            raise InputError(
                f"{self.path} has more than two columns. Add a header that names two of them label and text."
            )
        return samples

    def unlabelled(self) -> list[Sentence]:
        """Labels may be there or not."""
        header = self._header(labelled=True) or self._header(labelled=False)
        if header is None and self.names.text and self.is_table:
            raise self._no_header([self.names.text])
        samples = self._samples(header) if header else self._without_header()
        gaps = (sample.line - 1 for sample in samples[1:] if not self.lines[sample.line - 2].strip(" \t,;"))
        if gap := next(gaps, None):
            self.notes.append(f"blank lines get no prediction, such as {self.path}:{gap}")
        return samples

    def _no_header(self, names: list[str]) -> InputError:
        first = self.filled[0][1][:100] if self.filled else ""
        return InputError(
            f"{self.path} has no header that names {' and '.join(map(repr, names))}. It starts {first!r}."
        )

    def column(self, name: str) -> list[str]:
        """A cell for each of the samples that have been read, as it is written."""
        if (header := self.header) is None or not header.line:
            raise InputError(f"{self.path} has no column {name!r}. Add a header that names it and the column `text`.")
        names = self.lines[header.line - 1].rstrip().split(header.separator)
        found = [index for index, key in enumerate(cell_keys(names)) if column_key(key) == column_key(name)]
        if not found:
            raise InputError(f"{self.path} has no column {name!r}. {nearest(name, cell_keys(names))}")
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        (index,) = found
        cells = [self._cell(row, header, index) for row in self.rows]
        keeps_quotes = header.separator == "\t" and names[index].startswith('"')  # See `_rows`.
        return [unquoted(cell) for cell in cells] if keeps_quotes else cells

    def _cell(self, row: FileRow, header: Header, index: int) -> str:
        if index == header.text == header.width - 1:
            return header.separator.join(row.cells[index:])
        if index > header.text and any(row.cells[header.width :]):  # A tab in the text would have moved it.
            raise InputError(f"{self.path}:{row.line} has more cells than the {header.width} of the header")
        return row.cells[index] if index < len(row.cells) else ""

    def _header(self, labelled: bool) -> Header | None:
        # The name of a text column alone is weak evidence, so titles may stand above it only in a table's file.
        has_titles = labelled or self.is_table
        for separator in "\t" if self.tabs_only else "\t,;":
            for at, (number, line) in enumerate(self.filled[: TITLE_LINES if has_titles else 1]):
                cells = line.rstrip().split(separator)
                names = [folded(cell).strip('"') for cell in cells]
                label = position(LABEL_NAMES, names, self.names.label)
                text = position(TEXT_NAMES if self.tabs_only else MORE_TEXT_NAMES, names, self.names.text)
                is_prose = separator != "\t" and not self.is_csv and f"{separator} " in line
                is_one_word = len(cells) == 1 and (at > 0 or not (self.is_table or names[0] in TEXT_NAMES[:2]))
                is_sample = label is None and (is_one_word or self.is_class(cells[0]))
                if text is not None and (label is not None or not labelled) and not is_prose and not is_sample:
                    if at > 0 or len(cells) == 1:
                        self.notes.append(f"took {self.path}:{number} for the header, and read what is below it")
                    if not self.names.text and sum(name in MORE_TEXT_NAMES or name == "title" for name in names) > 1:
                        self.notes.append(f"took the column {cells[text].strip()!r} of {self.path} for the text")
                    return Header(number, separator, len(names), label, text)
        return None

    def _samples(self, header: Header) -> list[Sentence]:
        rows = self._rows(header)
        if header.line and not self.tabs_only:
            names = cell_keys(self.lines[header.line - 1].rstrip().split(header.separator))
            if header.width > 1 and (again := {row.line for row in rows if cell_keys(row.cells) == names}):
                self.notes.append(f"left out the header where it comes again, as at {self.path}:{min(again)}")
                rows = [row for row in rows if row.line not in again]
        self.header = header
        self.rows = rows
        return [self._picked(row, header) for row in rows]

    def _picked(self, row: FileRow, header: Header) -> Sentence:
        if len(row.cells) <= max(header.label or 0, header.text):
            expected = (
                f"have the {header.width} cells of the header" if header.line else "be a label, a tab and the text"
            )
            raise InputError(f"{self.path}:{row.line} should {expected}")
        if header.separator != "\t" and len(row.cells) > header.width and header.text < header.width - 1:
            advice = f"Put quotation marks around a text that holds {header.separator!r}."
            raise InputError(f"{self.path}:{row.line} has more cells than the {header.width} of the header. {advice}")
        cells = [*row.cells[: header.width - 1], header.separator.join(row.cells[header.width - 1 :])]
        label = "" if header.label is None else cells[header.label].strip().strip('"')
        return Sentence(label, cells[header.text], row.line)

    def _rows(self, header: Header) -> list[FileRow]:
        """Many TSV files quote nothing, so there quotation marks count only if they make every row whole."""
        if header.separator != "\t":
            return self._quoted_rows(header.separator, header.line)
        plain = [FileRow(number, line.split("\t")) for number, line in self.filled if number > header.line]
        if not self.tabs_only and (header.width == 1 or widths(plain) != {header.width}):
            with suppress(InputError):
                if widths(quoted := self._quoted_rows("\t", header.line)) == {header.width}:
                    return quoted
        return plain

    def _quoted_rows(self, separator: str, above: int = 0) -> list[FileRow]:
        records = csv.reader((f"{line}\n" for line in self.lines[above:]), delimiter=separator, strict=True)
        rows = []
        number = above + 1
        try:
            for cells in records:
                if self.lines[number - 1].replace(separator, "").strip():
                    rows.append(FileRow(number, cells))
                number = above + records.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}:{number} is not a well-quoted row: {error}") from None
        return rows

    def _pairs(self, separator: str) -> list[Sentence]:
        """A label and a text in each row. A first row of two names, whose label is no other's, is a header."""
        samples = self._samples(Header(0, "\t" if self.tabs_only else separator, 2, 0, 1))
        if len(samples) < 2 or self.tabs_only:
            return samples
        first, *others = samples
        counts = Counter(folded(sample.label) for sample in others)
        others_are_labels = all(map(self.is_class, counts)) or min(counts.values()) > 1
        is_label = self.is_class(first.label) or folded(first.label) in counts
        if is_label or not others_are_labels or not are_names([first.label, first.text]):
            return samples
        self.notes.append(f"took {self.path}:{first.line} for a header: {first.label!r}, {first.text!r}")
        return others

    def _without_header(self) -> list[Sentence]:
        for separator in ",;" if self.is_csv else "\t":
            rows = self._rows(Header(0, separator, 2, 0, 1)) if separator == "\t" else self._rows_if_quoted(separator)
            if not rows or min(widths(rows)) < 2:
                continue
            if any(self.is_class(row.cells[0].strip().strip('"')) for row in rows):
                return self._pairs(separator)
            if len(widths(rows)) > 1:
                continue
            if (self.is_table and separator == "\t") or (len(rows) > 1 and (self.is_csv or starts_with_header(rows))):
                advice = (
                    "Name that column `text` in a header." + " For whole lines, name the file .txt." * self.is_table
                )
                raise InputError(f"{self.path} has several columns, and it is not clear which is the text. {advice}")
            if separator == "\t":
                self.notes.append(f"each line of {self.path} has a tab, and no label before it, so all of it is text")
        if not self.is_table:
            return [self._plain(number, line) for number, line in self.filled]
        samples = [self._plain(row.line, "\t".join(row.cells)) for row in self._rows(Header(0, "\t", 1, None, 0))]
        if len(samples) > 1 and are_names([samples[0].text]):
            doubt = f"{self.path}:{samples[0].line} may be a header: {samples[0].text!r}"
            are_words = 2 * sum(are_names([each.text]) for each in samples[1:]) >= len(samples) - 1
            if not are_words or folded(samples[0].text) in LABEL_NAMES:
                raise InputError(f"{doubt}. If so, change it to `text`. If it is a sample, add that line above it.")
            self.notes.append(f"{doubt}. It gets a prediction, unless you change it to `text`")
        return samples

    def _rows_if_quoted(self, separator: str) -> list[FileRow]:
        with suppress(InputError):
            return self._quoted_rows(separator)
        return []

    def _plain(self, number: int, line: str) -> Sentence:
        label, tab, text = line.partition("\t")
        return Sentence("", text if tab and self.is_class(label) else line, number)


def position(wanted: tuple[str, ...], names: list[str], given: str | None = None) -> int | None:
    if given is not None:
        return position((column_key(given),), list(map(column_key, names)))
    return next((names.index(name) for name in wanted if name in names), None)


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def widths(rows: list[FileRow]) -> set[int]:
    return {len(row.cells) for row in rows}


def cell_keys(cells: list[str]) -> list[str]:
    return [cell.strip('\ufeff" ').casefold() for cell in cells]


def starts_with_header(rows: list[FileRow]) -> bool:
    """It has only names, or text above a column of numbers."""
    columns = zip(*(row.cells for row in rows), strict=True)
    above_numbers = (not first.isdigit() and all(map(str.isdigit, others)) for first, *others in columns)
    return are_names(rows[0].cells) or any(above_numbers)


def are_names(cells: list[str]) -> bool:
    return all(COLUMN_NAME.fullmatch(cell) for cell in cell_keys(cells))
