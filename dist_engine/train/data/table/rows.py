"""Rows below a table's header that are no samples: the header again, and a row of units."""

import re
from dataclasses import replace

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.data.table.delimited import DelimitedTable
from dist_engine.train.data.table.files import Cells, column_key
from dist_engine.train.data.table.values import TableValues

DASHES = re.compile(r"[-\u2013\u2014]*")  # As are written for no unit, or to underline the header.
SURELY_UNIT = re.compile(rf"\[.*\]|\(.*\)|{DASHES.pattern}")
VALUE = re.compile(r"[-+(]?\W?[.,]?\d(?!/[^\W\d]).*|#.*[!?0]")  # Not 1/s. A spreadsheet's error is a value gone wrong.

Units = dict[str, str]  # By the column's key.


def leave_out_headers(table: TableValues) -> Units:
    """For a file with targets, in which one row more or less shifts nothing. Returns the units, if it has any."""
    if not isinstance(file := table.table, DelimitedTable):
        return {}
    leave_out_repeated_header(file)
    if units := possible_units(table, file):
        leave_out_units(file)
    return units


def keep_one_row_a_sample(table: TableValues, training_units: Units) -> None:
    """For a file to predict, in which a wrong guess would shift every later row."""
    if not isinstance(file := table.table, DelimitedTable):
        return
    if len(file.header) == 1:  # There, an empty cell in quotation marks is the only way to write a missing value.
        file.rows = np.union1d(file.rows, file.empty_rows)
        if file.line_of(file.rows[-1]) - file.line_of(file.rows[0]) >= len(file.rows):
            file.notes.append(f'blank lines of {file.path} get no prediction. Write "" for a missing value')
    elif len(skipped := file.empty_rows[file.empty_rows < file.rows[-1]]):
        place = f"{file.path}:{file.line_of(skipped[0])}"
        file.notes.append(f"{len(skipped):,} row(s) with only empty cells get no prediction, the first at {place}")
    leave_out_repeated_header(file)
    if units := possible_units(table, file):
        if not (units.items() <= training_units.items() or all(map(SURELY_UNIT.fullmatch, units.values()))):
            name, text = next(iter(units.items()))
            advice = "Delete the row if it holds units, and else mend the cell or list its text in data.missing."
            raise InputError(f"{file.place(0)} has no number, and may be no sample: {name} is {text[:80]!r}. {advice}")
        leave_out_units(file)


def leave_out_repeated_header(file: DelimitedTable) -> None:
    if len(file.header) > 1 and (again := file.header_rows()).any():
        file.notes.append(f"left out the header where it comes again, as at {file.place(int(again.argmax()))}")
        file.rows = file.rows[~again]
        if not len(file.rows):
            raise InputError(f"{file.path} has a header and no rows")


def leave_out_units(file: DelimitedTable) -> None:
    file.notes.append(f"left out {file.place(0)}: it holds units, or more of the header")
    file.rows = file.rows[1:]


def possible_units(table: TableValues, file: DelimitedTable) -> Units:
    """The first row, if it holds no value and no text that comes again, and is in brackets or stands above numbers."""
    texts = file.texts_of(0)
    if file.separator is None or file.lines_above or len(file.rows) < 2 or any(map(VALUE.fullmatch, texts)):
        return {}
    if len(texts) > 1 and all(map(DASHES.fullmatch, texts)):
        return {column_key(name): text for name, text in zip(file.header, texts, strict=True) if text}
    units = {}
    is_above_numbers = False
    for index in (index for index, text in enumerate(texts) if text):
        cells = file.cells(index)
        if not table.present(cells)[0]:
            continue
        if (cells.codes[1:] == 0).any() or file.is_category(cells.name, texts[index]):
            return {}
        units[column_key(cells.name)] = texts[index]
        is_above_numbers |= table.kind(below_first(cells))[0] != "text" and table.kind(first_alone(cells))[0] == "text"
    return units if is_above_numbers or all(map(SURELY_UNIT.fullmatch, units.values())) else {}


def below_first(cells: Cells) -> Cells:
    return replace(cells, texts=cells.texts[1:], codes=cells.codes[1:] - 1)


def first_alone(cells: Cells) -> Cells:
    return replace(cells, texts=cells.texts[:1], codes=cells.codes[:1])
