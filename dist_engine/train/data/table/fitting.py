"""Deciding each column's kind, and fitting its scale or categories on the training rows."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.train.data.encoding import FIRST_REVISION
from dist_engine.train.data.labels import merge_notes
from dist_engine.train.data.table import cell_dates
from dist_engine.train.data.table.columns import Column, category_keys, category_numbers
from dist_engine.train.data.table.files import Cells, column_key
from dist_engine.train.data.table.spread import (
    EXACT_INTEGERS,
    SWAMPED,
    deviation,
    ends_with_total,
    is_nearly_constant,
    is_rounding_noise,
    swamping_value,
)
from dist_engine.train.data.table.values import Kind, TableValues
from dist_engine_ops.core.arrays import Array

# Beyond the commonest, a category gets an input only if there are rows enough to learn from, or if the user asks.
COMMONEST, ROWS_TO_LEARN, MAX_CATEGORIES = 1000, 3, 10_000
IDENTIFIER = re.compile(r"(.* )?(id|uuid)|index|idx|row( ?(no|number))?|no\.?|#|unnamed: \d+|index level \d+")
CODE_NAME = re.compile(
    r"(.* )?(id|uuid|(?<!of )code|zip|zipcode|postcode|postalcode|plz|sku|fips)|id .*"
    r"|(user|customer|store|shop|item|product|movie)id"
)
DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|dob|birthday|datum|fecha)( .*)?|\w+ed (at|on)")
RECENT_SERIAL_DATES = (36_526, 51_136)  # The years 2000 to 2039.
MEND = "Mend the cell, list its text in data.missing, or name the column in data.categorical or data.ignore."

Fitted = tuple[Column, Array]  # With its values in all rows.


def words_of(name: str) -> str:
    """The same for `StoreID`, `store-id` and `store_id`."""
    return column_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", " ", name))


def may_be_serial_dates(values: Array) -> bool:
    return bool(RECENT_SERIAL_DATES[0] <= values.min() and values.max() < RECENT_SERIAL_DATES[1])


@dataclass
class Fitter:
    table: TableValues
    rows: Array  # Those for training.
    revision: int
    remarks: dict[str, list[str]] = field(default_factory=dict)  # With the names of the columns that each is about.
    notes: list[str] = field(default_factory=list)

    @property
    def looks_closely(self) -> bool:
        """The first revision takes numbers at face value, and keeps only the commonest categories."""
        return self.revision != FIRST_REVISION

    def remark(self, text: str, cells: Cells) -> None:
        self.remarks.setdefault(text, []).append(cells.name)

    def leave_out(self, reason: str, cells: Cells) -> None:
        self.remark(f"left out, as it {reason}", cells)

    def fit(self, cells: Cells, asked: str | None) -> Fitted | None:
        """`asked` is the key of the config that names the column. None if it is left out."""
        kind: Kind
        kind, unit = ("text", "") if asked == "categorical" else self.table.kind(cells)
        if kind == "date" or asked == "dates":
            if asked == "numeric":
                self.remark("taken as dates in spite of data.numeric", cells)
            return self.fit_date(cells, self.table.numbering(cells), asked)
        if kind == "text" and asked != "numeric":
            return self.fit_category(cells, asked)
        may_be_no_quantity = self.looks_closely and not asked and not unit
        if may_be_no_quantity and self.is_code(cells):
            self.remark("taken as codes and not as quantities", cells)
            return self.fit_category(cells, asked)
        if may_be_no_quantity and DATE_NAME.fullmatch(words_of(cells.name)) and (form := self.table.numbering(cells)):
            self.remark(f"taken as {cell_dates.NUMBERINGS[form].name}", cells)
            return self.fit_date(cells, form, asked)
        return self.fit_number(cells, unit, asked)

    def is_code(self, cells: Cells) -> bool:
        """Whole numbers that repeat, under a name such as store_id or with zeros in front."""
        is_named = CODE_NAME.fullmatch(words_of(cells.name)) and self.table.holds_digits(cells)
        if not is_named and not self.table.is_zero_padded(cells):
            return False
        filled = cells.codes[self.rows][self.table.present(cells)[cells.codes[self.rows]]]
        return 1 < len(np.unique(filled)) <= len(filled) / 2

    def seen(self, values: Array) -> Array:
        return np.asarray(values[self.rows][~np.isnan(values[self.rows])])

    def fit_number(self, cells: Cells, unit: str, asked: str | None) -> Fitted | None:
        values = self.table.numbers(cells, unit, MEND)
        origin = 0
        is_large = np.abs(self.seen(values)).max(initial=0) >= EXACT_INTEGERS
        if self.looks_closely and is_large and self.table.holds_digits(cells):
            origin = int(np.median(self.seen(values)))
            values = self.table.numbers(cells, unit, MEND, origin)
        if (column := self.scaled(cells, values, asked)) is None:
            return None
        column.unit = unit
        column.origin = origin
        if ends_with_total(values):
            place = self.table.table.place(len(values) - 1)
            self.remark(f"{place} is taken for a sample. Delete it if it is a total, as it holds the sum of", cells)
        seen = self.seen(values)
        if self.looks_closely and not asked:
            if is_rounding_noise(seen):
                if not column.has_missing:
                    self.leave_out("varies only by rounding", cells)
                    return None
                column.scale = max(abs(column.mean), 1.0)
            elif doubt := self.doubt_about(cells, seen):
                self.remark(f"taken as a quantity, though {doubt}", cells)
        return column, values

    def doubt_about(self, cells: Cells, seen: Array) -> str:
        if is_nearly_constant(seen):
            return "it varies by less than a millionth"
        if self.table.is_zero_padded(cells):
            return "it has zeros in front, as codes do"
        if may_be_serial_dates(seen):
            return "it may be Excel's serial dates"
        return ""

    def fit_date(self, cells: Cells, numbering: str, asked: str | None) -> Fitted | None:
        values = self.table.dates(cells, MEND, numbering)
        if (column := self.scaled(cells, values, asked)) is None:
            return None
        column.kind = "date"
        column.numbering = numbering
        column.periods = [365.2425, 7.0] + [1.0] * bool(np.ptp(self.seen(values) % 1) > 1e-6)
        return column, values

    def scaled(self, cells: Cells, values: Array, asked: str | None) -> Column | None:
        seen = self.seen(values)
        has_missing = len(seen) < len(self.rows)
        if not len(seen) or (np.ptp(seen) == 0 and not has_missing):
            self.leave_out("never changes", cells)
            return None
        is_counter = IDENTIFIER.fullmatch(column_key(re.sub("(?<=[a-z])(?=I[dD]$)", " ", cells.name)))
        named_so = is_counter or (self.looks_closely and CODE_NAME.fullmatch(words_of(cells.name)))
        if named_so and not asked and len(np.unique(seen)) > len(seen) / 2 and not (seen % 1).any():
            self.leave_out("is an identifier", cells)
            return None
        if (far := swamping_value(seen)) is not None:
            text = cells.texts[cells.codes[(values == far).argmax()]]
            self.remark(f"scaled by a few values such as {text!r}, {SWAMPED}", cells)
        return Column(cells.name, "number", "", float(seen.mean()), deviation(seen), has_missing)

    def fit_category(self, cells: Cells, asked: str | None) -> Fitted | None:
        keys = category_keys(self.table, cells)
        counts = Counter[str]()
        for key, count in zip(keys, np.bincount(cells.codes[self.rows], minlength=len(keys)).tolist(), strict=True):
            counts[key] += count
        counts = +counts
        meanings = list(zip(cells.texts, keys, strict=True))
        merges = merge_notes(f"in column {cells.name!r}", (each for each in meanings if each[1]))
        if len(counts) < 2:
            self.notes += merges
            self.leave_out("never changes", cells)
            return None
        if not asked and len(counts.keys() - {""}) > max((counts.total() - counts[""]) / 2, 10):
            self.leave_out("is an identifier or free text", cells)
            return None
        column = Column(cells.name, "category", categories=sorted(self.kept_categories(cells, counts, asked)))
        self.notes += merges
        if missing := [text for text, key in meanings if text and not key]:
            self.remark(f"taking {listed(sorted(missing), 4)} as missing (see data.missing)", cells)
        return column, category_numbers(column, keys)[cells.codes]

    def kept_categories(self, cells: Cells, counts: Counter[str], asked: str | None) -> list[str]:
        ranked = sorted(counts, key=lambda key: (-counts[key], key))
        kept = ranked[:COMMONEST]
        if self.looks_closely:
            kept += [key for key in ranked[COMMONEST:MAX_CATEGORIES] if asked or counts[key] >= ROWS_TO_LEARN]
        if rare := ranked[len(kept) :]:
            can_keep_more = self.looks_closely and len(kept) < MAX_CATEGORIES
            self.notes.append(
                f"column {cells.name!r} has {len(ranked):,} categories; the rarest {len(rare):,}, in "
                f"{sum(counts[key] for key in rare):,} rows, are all zeros to the model"
                + f". Name it in data.categorical to keep up to {MAX_CATEGORIES:,}"
                * can_keep_more
            )
        return kept
