"""The groups or times that `data.split_by` names, from a table's cells or from any other texts."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.data.holdout import SplitColumn, SplitRule, group_hashes
from dist_engine.train.data.labels import WHOLE_NUMBER, Spelling, label_key
from dist_engine.train.data.table import cell_dates, cell_numbers
from dist_engine.train.data.table.files import Cells
from dist_engine.train.data.table.typed import kind_of
from dist_engine.train.data.table.values import NO_LABEL, NO_VALUE, TableValues, by_row, missing_spellings, sample
from dist_engine_ops.core.arrays import Array

NEEDS_TIMES = "data.split: time needs a date or a number for every sample."
MIDNIGHT = re.compile(r"[ t]00:00(:00(\.0+)?)?$")


def column_of_table(table: TableValues, name: str, rule: SplitRule | None) -> SplitColumn:
    cells = table.cells(name)
    if rule == "group":
        missing = ~table.present(cells, labels=True)[cells.codes]
        values = group_hashes(group_key(text, table.spelling) for text in cells.texts)[cells.codes]
    else:
        values = table_times(table, cells)
        missing = np.isnan(values)
    return SplitColumn(cells.name, values, missing, lambda row: cells.texts[cells.codes[row]], table.table.place)


def group_key(text: str, spelling: Spelling) -> str:
    """Looser than a label's: two groups taken for one cost little, and one taken for two leaks."""
    key = label_key(spelling)(text)
    if spelling == "exact":
        return key
    return str(int(key)) if WHOLE_NUMBER.fullmatch(key) else MIDNIGHT.sub("", key)


def table_times(table: TableValues, cells: Cells, advice: str = NEEDS_TIMES) -> Array:
    if kind_of(cells) == "text":
        codes = np.flatnonzero(table.present(cells))
        if months := cell_dates.months(cells.texts[code] for code in codes):
            return by_row(cells, codes, np.array(months), f"is not a month. {advice}")
    kind, unit = table.kind(cells)
    return table.numbers(cells, unit, advice) if kind == "number" else table.dates(cells, advice)


def column_of_texts(
    name: str, texts: Sequence[str], rule: SplitRule | None, place: Callable[[int], str], spelling: Spelling
) -> SplitColumn:
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(text.strip(), len(numbers)) for text in texts])
    distinct = list(numbers)
    spellings = missing_spellings(None, NO_LABEL if rule == "group" else NO_VALUE)
    missing = np.array([text.casefold() in spellings for text in distinct])

    def refusal(text: str, cause: str) -> InputError:
        return InputError(f"{place(int((codes == numbers[text]).argmax()))}: {text[:80]!r} in {name!r} {cause}")

    if rule == "group":
        values = group_hashes(group_key(text, spelling) for text in distinct)
    else:
        values = np.zeros(len(distinct))
        values[~missing] = written_times([distinct[code] for code in np.flatnonzero(~missing)], refusal)
    return SplitColumn(name, values[codes], missing[codes], lambda row: distinct[codes[row]], place)


def written_times(texts: list[str], refusal: Callable[[str, str], InputError]) -> Array:
    """No key says how these are written, so the texts themselves must show it."""
    if months := cell_dates.months(texts):
        times = np.array(months)
    elif any(map(cell_dates.is_date, sample(texts))):
        order = cell_dates.shown_order(texts)
        if order is None and (doubtful := cell_dates.first_ambiguous(texts)):
            raise refusal(doubtful, "could start with the day or the month. Write dates as 2024-01-31.")
        times = np.array([cell_dates.days(text, order or "day_first") for text in texts])
    else:
        times = cell_numbers.numbers(texts, cell_numbers.shown_mark(texts, "") or "point", "")
    if (bad := ~np.isfinite(times)).any():
        raise refusal(texts[bad.argmax()], f"is not a time like the others. {NEEDS_TIMES}")
    return times
