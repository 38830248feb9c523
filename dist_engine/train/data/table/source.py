"""`table`: a CSV, TSV or Parquet file with a header, from whose other columns the `target` is predicted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import FilePath, TextEncoding, setting
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.labels import Spelling, label_key, untrained_notes
from dist_engine.train.data.source import ENCODING, TRAIN, SplitByColumn, loss_name, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.cell_dates import Order
from dist_engine.train.data.table.cell_numbers import Mark
from dist_engine.train.data.table.columns import Column, Features, encode_columns, laid_out
from dist_engine.train.data.table.files import column_key, open_table
from dist_engine.train.data.table.fitting import Fitter
from dist_engine.train.data.table.rows import keep_one_row_a_sample, leave_out_headers
from dist_engine.train.data.table.split_columns import column_of_table
from dist_engine.train.data.table.targets import as_learned, decide_targets, fit_scales, target_notes, target_values
from dist_engine.train.data.table.values import NO_LABEL, NO_VALUE, TableValues, missing_spellings
from dist_engine_ops.core.arrays import Array


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
NAMED = 30  # The most columns that a note names.


class Table(SplitByColumn):
    train: FilePath = setting(..., TRAIN)
    target: Annotated[Names, Field(min_length=1)] = setting(..., "The column to predict, or a list of them.")
    ignore: Names = setting(list, "Columns to leave out.")
    categorical: Names = setting(list, "Columns to take as categories, whatever they look like.")
    numeric: Names = setting(list, "Columns to take as numbers, whatever they look like.")
    dates: Names | None = setting(None, "Columns to take as dates, though they hold numbers.")
    spelling: Spelling = None
    missing: Names | None = setting(None, "The spellings of a missing value, in place of the usual ones.")
    decimal: Mark | None = setting(None, "The decimal mark, where the file does not show it.")
    date_order: Order | None = setting(None, "What a date begins with, where the file does not show it.")
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = setting(
        None, "What stands between cells, where the file does not show it."
    )
    encoding: TextEncoding = setting("utf-8", ENCODING)

    def model_defaults(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """Tables are often small and noisy, and the MLP's own two layers soon learn one by heart."""
        return {"hidden": [256], "dropout": 0.3} if model["type"] == "mlp" and "hidden" not in model else {}

    @contextmanager
    def opened(self, path: Path, wanted: list[str], columns: Sequence[Column] = ()) -> Iterator[TableValues]:
        categories = {column_key(column.name): column.categories for column in columns}

        def is_category(name: str, text: str) -> bool:
            return label_key(self.spelling)(text) in categories.get(column_key(name), ())

        with open_table(path, wanted, self.encoding, SEPARATORS.get(self.separator or ""), is_category) as file:
            is_set = {"separator": self.separator, "decimal": self.decimal, "encoding": self.encoding != "utf-8"}
            if file.separator is None and (unused := [f"data.{key}" for key, value in is_set.items() if value]):
                file.notes.append(f"not used for {path.name}, which is Parquet: {', '.join(unused)}")
            yield TableValues(file, self.decimal, self.date_order, self.missing, self.spelling)

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        with reading(document, "train"), self.opened(self.train, self.target) as table:
            data = self.fitted(table, loss_name(document), revision)
        return self.with_valid_file(data, document)

    def reload(self, document: Document, group: Communicator, encoding: Encoding) -> Data:
        with reading(document, "train"), self.reopened(self.train, encoding, labelled=True) as table:
            whole = encoded(table, encoding, labelled=True)
            train, valid = self.divided(table, whole, encoding, whole.notes)
        return self.with_valid_file(Data(train, valid, encoding=encoding, notes=whole.notes), document)

    def divided(
        self, table: TableValues, whole: Split, encoding: Encoding, notes: list[str]
    ) -> tuple[Split, Split | None]:
        column = None
        if self.split_by is not None:
            if column_key(self.split_by) in map(column_key, self.target):
                advice = " To hold out a part of each class, set data.split: class" * bool(encoding.classes)
                raise InputError(f"data.split_by names the target {self.split_by!r}. Name another column.{advice}")
            column = column_of_table(table, self.split_by, self.split)
        holdout = self.holdout(encoding.revision, column)
        return holdout.divide(whole, encoding.classes is not None, notes, encoding.classes)

    def split_column_notes(self, columns: list[Column]) -> list[str]:
        if self.split_by is None:
            return []
        if any(column_key(column.name) == column_key(self.split_by) for column in columns):
            return [f"{self.split_by!r} is an input too. To leave it out, name it in data.ignore"]
        return [f"{self.split_by!r} is not an input"]

    def with_valid_file(self, data: Data, document: Document) -> Data:
        if self.valid is not None:
            with reading(document, "valid"), self.reopened(self.valid, data.encoding, labelled=True) as table:
                data.valid = encoded(table, data.encoding, labelled=True)
            data.notes += data.valid.notes
        return data

    def asked(self, table: TableValues) -> dict[str, str]:
        """What the config says about single columns."""
        asked: dict[str, str] = {}
        for role in ("ignore", "categorical", "numeric", "dates"):
            for name in getattr(self, role) or ():
                if column_key(name) not in table.columns:
                    raise table.table.no_column(name)
                if asked.setdefault(column_key(name), role) != role:
                    raise InputError(f"column {name!r} is in both data.{asked[column_key(name)]} and data.{role}")
        if self.split == "group" and self.split_by:  # What is learnt about a group's name is of no use for new groups.
            asked.setdefault(column_key(self.split_by), "ignore")
        return asked

    def fitted(self, table: TableValues, loss: str | None, revision: int) -> Data:
        units = None if revision == FIRST_REVISION else leave_out_headers(table)
        targets = [table.cells(name) for name in self.target]
        asked = self.asked(table)
        role = asked.get(column_key(self.target[0]))
        if revision != FIRST_REVISION and role not in ("categorical", "numeric"):
            role = None
        encoding, decision = decide_targets(table, targets, loss, role, revision)
        y = target_values(table, targets, encoding)
        notes = table.table.notes
        labelled = labelled_rows(y, table, notes)
        split_notes = list[str]()
        train, valid = self.divided(table, Split(y, y, labelled), encoding, split_notes)
        rows = train.rows_of(np.arange(len(train)))
        if encoding.classes is None and loss != "binary_cross_entropy":
            notes += fit_scales(y[rows], encoding)
        columns, features = self.fitted_columns(Fitter(table, rows, revision), asked, notes)
        saved_as = {"separator": table.table.separator, "decimal": table.usual_decimal, "date_order": table.usual_order}
        encoding.inputs |= {"columns": [asdict(column) for column in columns], **saved_as}
        if units:
            encoding.inputs["units_row"] = units
        whole = Split(features, as_learned(y, encoding))
        train = replace(whole, rows=rows)
        notes += kind_notes(columns, len(labelled)) + target_notes(table, targets, encoding)
        notes += self.overruled(asked, encoding) + (
            untrained_notes(train, encoding.classes) if encoding.classes else []
        )
        held_out = valid and replace(whole, rows=valid.rows)
        notes += [*split_notes, *self.split_column_notes(columns), decision]
        return Data(train, held_out, encoding=encoding, notes=notes)

    def overruled(self, asked: dict[str, str], encoding: Encoding) -> list[str]:
        """Notes on keys that name a target, and ask for what the loss or the other targets do not allow."""
        followed = "numeric" if encoding.classes is None else "categorical"
        roles = {name: asked.get(column_key(name), followed) for name in self.target}
        return [
            f"data.{role} does not apply to the target {name!r}" for name, role in roles.items() if role != followed
        ]

    def fitted_columns(self, fitter: Fitter, asked: dict[str, str], notes: list[str]) -> tuple[list[Column], Features]:
        """In order of their names, so that their order in the file makes no difference."""
        table = fitter.table
        columns = []
        features = Features(len(table.table.rows))
        for key in sorted(table.columns.keys() - set(map(column_key, self.target))):
            if not key:
                fitter.remarks["left out, as it has no name"] = [f"column {index + 1}" for index in table.columns[key]]
            elif asked.get(key) != "ignore":
                cells = table.cells(table.table.header[table.columns[key][0]])
                if fitted := fitter.fit(cells, asked.get(key)):
                    columns.append(fitted[0])
                    features.add(*fitted)
        remarks = [f"{remark}: {listed(names, NAMED)}" for remark, names in fitter.remarks.items()]
        if not columns:
            raise InputError("; ".join([f"{self.train} has no column to predict from", *remarks]))
        notes += remarks + fitter.notes[:NAMED]
        if len(fitter.notes) > NAMED:
            notes.append(f"and {len(fitter.notes) - NAMED:,} more such notes on categories")
        return sorted(columns, key=lambda column: column.kind == "category"), features.finish()

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        with self.reopened(path, encoding, labelled) as table:
            return encoded(table, encoding, labelled)

    def columns(self, path: Path, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        with self.reopened(path, encoding, labelled=False) as table:
            return {name: table.table.written(table.index(name)) for name in names}

    def needed_columns(self, encoding: Encoding) -> list[str]:
        """Those that `predict` reads."""
        return [column["name"] for column in encoding.inputs["columns"]]

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        return encoding.inputs | {
            "columns": laid_out(stored_columns(encoding)),
            "date_origin": "1970-01-01T00:00:00+00:00",
            "spelling": self.spelling or "loose",
            "missing_values": sorted(missing_spellings(self.missing, NO_VALUE)),
            "missing_categories": sorted(missing_spellings(self.missing, NO_LABEL)),
        }

    @contextmanager
    def reopened(self, path: Path, encoding: Encoding, labelled: bool) -> Iterator[TableValues]:
        """A file that is read as the training file was, without the rows that are no samples."""
        columns = stored_columns(encoding)
        with self.opened(path, [*self.needed_columns(encoding), *self.target], columns) as table:
            table.usual_order = encoding.inputs["date_order"]
            if table.table.separator == encoding.inputs["separator"]:
                table.usual_decimal = encoding.inputs["decimal"]
            if not labelled:
                keep_one_row_a_sample(table, encoding.inputs.get("units_row", {}))
            elif encoding.revision != FIRST_REVISION:
                leave_out_headers(table)
            yield table


def stored_columns(encoding: Encoding) -> list[Column]:
    return [Column(**fields) for fields in encoding.inputs["columns"]]


def encoded(table: TableValues, encoding: Encoding, labelled: bool) -> Split:
    features = encode_columns(table, stored_columns(encoding), encoding.revision)
    notes = table.table.notes + features.notes
    if not labelled:
        return Split(features, np.zeros(len(features)), notes=notes)
    targets = [table.cells(name) for name in encoding.targets or []]
    y = target_values(table, targets, encoding)
    notes += target_notes(table, targets, encoding)
    return Split(features, as_learned(y, encoding), labelled_rows(y, table, notes), notes)


def kind_notes(columns: list[Column], rows: int) -> list[str]:
    names: dict[str, list[str]] = {}
    for column in columns:
        names.setdefault(column.kind, []).append(column.name)
    counts = ", ".join(f"{len(each):,} {kind}" for kind, each in names.items())
    is_cut = any(len(each) > NAMED for each in names.values())
    return [
        f"{rows:,} rows; input columns: {counts}" + ". model.json lists them all" * is_cut,
        *(f"  {kind}: {listed(each, NAMED)}" for kind, each in names.items()),
        "  to change a kind, name the column in data.numeric, data.dates, data.categorical or data.ignore",
    ]


def labelled_rows(y: Array, table: TableValues, notes: list[str]) -> Array:
    missing = np.isnan(y).any(1)
    if missing.all():
        raise InputError(f"{table.table.path}: no row has a target")
    if missing.any():
        notes.append(
            f"left out {missing.sum():,} row(s) with no target, the first at {table.table.place(int(missing.argmax()))}"
        )
    return np.flatnonzero(~missing)
