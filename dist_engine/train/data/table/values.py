"""What a table's cells mean: numbers, dates or text. A bad or ambiguous cell is refused with its row."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.data.labels import Spelling
from dist_engine.train.data.table import cell_dates, cell_numbers
from dist_engine.train.data.table.cell_dates import Order
from dist_engine.train.data.table.cell_numbers import Mark
from dist_engine.train.data.table.files import Cells, TableFile, column_key
from dist_engine_ops.core.arrays import Array

Kind = Literal["number", "date", "text"]
NO_LABEL = ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?"]
NO_VALUE = [*NO_LABEL, "none", "nil", "missing", "-", "--", "\u2013", "\u2014", "."]  # The rest could be real labels.
SAMPLE = 200  # Distinct texts, from which a column's kind and unit are told.
LARGEST = 1e100  # Far beyond any measurement. Its square is still finite.
DIGITS = re.compile(r"-?\d+(?:[.,]0+)?")  # pandas adds .0 to whole numbers in a column that has a gap.
ZERO_PADDED = re.compile(r"0\d+")


def sample(texts: list[str]) -> list[str]:
    return texts[:: len(texts) // SAMPLE + 1]


def missing_spellings(given: list[str] | None, usual: list[str]) -> set[str]:
    return {"", *(text.strip().casefold() for text in (usual if given is None else given))}


class TableValues:
    """`decimal` and `date_order` are the user's word. `usual` ones, the training file's, hold where this shows none."""

    def __init__(
        self,
        table: TableFile,
        decimal: Mark | None,
        date_order: Order | None,
        missing: list[str] | None,
        spelling: Spelling,
    ) -> None:
        self.table = table
        self.date_order = date_order
        self.spelling = spelling
        self.decimal: Mark | None = "point" if table.separator is None else decimal
        self.usual_decimal: Mark | None = None
        self.usual_order: Order | None = None
        self.no_value = missing_spellings(missing, NO_VALUE)
        self._no_label = missing_spellings(missing, NO_LABEL)
        self.columns: dict[str, list[int]] = {}
        for index, name in enumerate(table.header):
            self.columns.setdefault(column_key(name), []).append(index)

    @cached_property
    def missing_numbers(self) -> list[float]:
        """Those that `data.missing` lists, such as -9999."""
        numbers = cell_numbers.numbers(sorted(self.no_value), "point", "")
        return list(numbers[np.isfinite(numbers)])

    def index(self, name: str) -> int:
        if not (found := self.columns.get(column_key(name), [])):
            raise self.table.no_column(name)
        if len(found) > 1:
            places = f"columns {found[0] + 1} and {found[1] + 1}"
            raise InputError(f"{self.table.path}: {places} are both named {name!r}. Rename one of them.")
        return found[0]

    def cells(self, name: str) -> Cells:
        return self.table.cells(self.index(name))

    def present(self, cells: Cells, labels: bool = False) -> Array:
        """For each distinct text, whether it is a value and not a way to say that there is none."""
        missing = self._no_label if labels else self.no_value
        return np.array([text.casefold() not in missing for text in cells.texts], bool)

    def _present_texts(self, cells: Cells) -> tuple[Array, list[str]]:
        codes = np.flatnonzero(self.present(cells))
        return codes, cells.texts if len(codes) == len(cells.texts) else [cells.texts[code] for code in codes]

    def kind(self, cells: Cells) -> tuple[Kind, str]:
        """With its unit. Half of the cells decide, so that a few bad ones are refused and do not change the kind."""
        codes, texts = self._present_texts(cells)
        texts = sample(texts)
        counts = np.bincount(cells.codes)[codes[:: len(codes) // SAMPLE + 1]]

        def prevails(fits: Iterable[object]) -> bool:
            mask = np.array([bool(each) for each in fits], bool)
            return bool(mask.any() and (2 * counts[mask].sum() >= counts.sum() or mask.mean() > 0.5))

        if prevails(cell_dates.is_date(text, self.date_order) for text in texts):
            return "date", ""
        for unit in (cell_numbers.common_unit(texts), ""):
            # Letters make a unit only after many different numbers: 1A, 2A and 3B are names.
            believable = not unit.isalpha() or len(texts) > 10 or all(text.endswith(unit) for text in texts)
            if believable and prevails(cell_numbers.readings(text, unit) for text in texts):
                return "number", unit
        return "text", ""

    def holds_digits(self, cells: Cells) -> bool:
        return all(DIGITS.fullmatch(text) or text.casefold() in self.no_value for text in cells.texts)

    def is_zero_padded(self, cells: Cells) -> bool:
        return self.holds_digits(cells) and any(map(ZERO_PADDED.fullmatch, cells.texts))

    def numbering(self, cells: Cells) -> str:
        """The way of writing dates as numbers that fits every cell; empty if none does."""
        texts = [text.replace(",", ".") for text in self._present_texts(cells)[1]]
        if texts and all(re.fullmatch(r"\d+\.?\d*", text) for text in texts):
            values = list(map(float, texts))
            for key, form in cell_dates.NUMBERINGS.items():
                if all(form.lowest <= value <= form.highest and not math.isnan(form.days(value)) for value in values):
                    return key
        return ""

    def numbers(self, cells: Cells, unit: str, advice: str = "", origin: int = 0) -> Array:
        """One for each row, less `origin`; NaN where it is missing."""
        codes, texts = self._present_texts(cells)
        mark = self.decimal or cell_numbers.shown_mark(texts, unit)
        if mark is None and (doubtful := cell_numbers.first_ambiguous(texts, unit)):
            mark = self._other_columns_mark or self.usual_decimal
            if mark is None and not (self.table.separator == "," and not any("," in text for text in texts)):
                cause = "has either a decimal mark or a thousands separator. Set data.decimal to point or comma."
                raise cells.error(cells.texts.index(doubtful), cause)
        self.usual_decimal = self.usual_decimal or mark
        expected = f"a number{f' in {unit}' * bool(unit)}{' with a decimal comma' * (mark == 'comma')}"
        values = cell_numbers.numbers(texts, mark or "point", unit, origin)
        return by_row(cells, codes, values, f"is not {expected}. {advice}")

    def dates(self, cells: Cells, advice: str = "", numbering: str = "") -> Array:
        """Days since 1970 for each row; NaN where it is missing. `numbering` applies if the cells are numbers."""
        codes, texts = self._present_texts(cells)
        if numbering and self.kind(cells) == ("number", ""):
            form = cell_dates.NUMBERINGS[numbering]
            numbers = cell_numbers.numbers([text.replace(",", ".") for text in texts], "point", "")
            values = np.array([form.days(number) for number in numbers.tolist()])
            return by_row(cells, codes, values, f"is none of the {form.name}. {advice}")
        order = self.date_order or cell_dates.shown_order(texts)
        if order is None and (doubtful := cell_dates.first_ambiguous(texts)):
            shown = {cell_dates.shown_order(others) for others in self._all_texts()} - {None}
            if (order := shown.pop() if len(shown) == 1 else self.usual_order) is None:
                cause = "could start with the day or the month. Set data.date_order to day_first or month_first."
                raise cells.error(cells.texts.index(doubtful), cause)
        self.usual_order = self.usual_order or order
        values = np.array([cell_dates.days(text, order or "day_first") for text in texts])
        dates = by_row(cells, codes, values, f"is not a date{f' in the order {order}' * bool(order)}. {advice}")
        if any(map(cell_dates.has_short_year, sample(texts))):
            span = f"{cell_dates.written(values.min())} to {cell_dates.written(values.max())}"
            other = ". If the year comes first, set data.date_order: year_first" * (self.date_order is None)
            note = f"column {cells.name!r} has years of two digits, and is read as {span}{other}"
            if note not in self.table.notes:  # A column may be read both for the split and as an input.
                self.table.notes.append(note)
        return dates

    def _all_texts(self) -> Iterator[list[str]]:
        return (self.table.cells(index).texts for index in range(len(self.table.header)))

    @cached_property
    def _other_columns_mark(self) -> Mark | None:
        shown: set[Mark | None] = set()
        for index in range(len(self.table.header)):
            kind, unit = self.kind(cells := self.table.cells(index))
            if kind == "number":
                shown.add(cell_numbers.shown_mark(cells.texts, unit))
        shown.discard(None)
        return shown.pop() if len(shown) == 1 else None


def by_row(cells: Cells, codes: Array, values: Array, complaint: str) -> Array:
    if (bad := ~(np.abs(values) < LARGEST)).any():
        raise cells.error(int(codes[bad.argmax()]), complaint.strip())
    by_code = np.full(len(cells.texts), math.nan)
    by_code[codes] = values
    return by_code[cells.codes]
