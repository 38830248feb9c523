"""`table`: a CSV, TSV or Parquet file with a header, from whose other columns the `target` is predicted."""

from collections import Counter
from collections.abc import Iterator, Mapping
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
from dist_engine.train.data.encoding import Encoding, InputDescription
from dist_engine.train.data.source import ENCODING, TRAIN, HeldOut, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.cell_dates import Order
from dist_engine.train.data.table.cell_numbers import Mark
from dist_engine.train.data.table.columns import Column, Features, deviation, encode_columns, fit_column
from dist_engine.train.data.table.files import column_key, open_table
from dist_engine.train.data.table.targets import as_learned, decide_targets, target_values
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


class Table(HeldOut):
    train: FilePath = setting(..., TRAIN)
    target: Annotated[Names, Field(min_length=1)] = setting(..., "The column to predict, or a list of them.")
    ignore: Names = setting(list, "Columns to leave out.")
    categorical: Names = setting(list, "Columns to take as categories, whatever they look like.")
    numeric: Names = setting(list, "Columns to take as numbers, whatever they look like.")
    missing: Names | None = setting(None, "The spellings of a missing value, in place of the usual ones.")
    decimal: Mark | None = setting(None, "The decimal mark, where the file does not show it.")
    date_order: Order | None = setting(None, "The order of day and month, where the file does not show it.")
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = setting(
        None, "What stands between cells, where the file does not show it."
    )
    encoding: TextEncoding = setting("utf-8", ENCODING)

    def model_defaults(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """Tables are often small and noisy, and the MLP's own two layers soon learn one by heart."""
        return {"hidden": [256], "dropout": 0.3} if model["type"] == "mlp" and "hidden" not in model else {}

    @contextmanager
    def opened(self, path: Path, wanted: list[str]) -> Iterator[TableValues]:
        with open_table(path, wanted, self.encoding, SEPARATORS.get(self.separator or "")) as file:
            yield TableValues(file, self.decimal, self.date_order, self.missing)

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        with reading(document, "train"), self.opened(self.train, self.target) as table:
            data = self.fitted(table, document.values.get("loss"))
        if self.valid is not None:
            with reading(document, "valid"):
                data.valid = self.encoded(self.valid, data.encoding, labelled=True)
            data.notes += data.valid.notes
        return data

    def asked(self, table: TableValues) -> dict[str, str]:
        """What the config says about single columns."""
        asked: dict[str, str] = {}
        for role in ("ignore", "categorical", "numeric"):
            for name in getattr(self, role):
                if column_key(name) not in table.columns:
                    raise table.table.no_column(name)
                if asked.setdefault(column_key(name), role) != role:
                    raise InputError(f"column {name!r} is in both data.{asked[column_key(name)]} and data.{role}")
        return asked

    def fitted(self, table: TableValues, loss: str | None) -> Data:
        targets = [table.cells(name) for name in self.target]
        asked = self.asked(table)
        encoding, decision = decide_targets(table, targets, loss, asked.get(column_key(self.target[0])))
        y = target_values(table, targets, encoding)
        notes = table.table.notes
        labelled = labelled_rows(y, table, notes)
        train, valid = Split(labelled, labelled).divided(self.valid_fraction or 0)
        rows = train.batch(np.arange(len(train)))[1]
        if encoding.classes is None and loss != "binary_cross_entropy":
            encoding.target_mean = y[rows].mean(0).tolist()
            encoding.target_scale = [deviation(column) for column in y[rows].T]
        columns, features = self.fitted_columns(table, rows, asked, notes)
        saved_as = {"separator": table.table.separator, "decimal": table.usual_decimal, "date_order": table.usual_order}
        encoding.inputs |= {"columns": [asdict(column) for column in columns], **saved_as}
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(column.kind for column in columns).items())
        notes += [f"{len(labelled):,} rows; input columns: {kinds}", decision]
        whole = Split(features, as_learned(y, encoding))
        held_out = valid and replace(whole, rows=valid.batch(np.arange(len(valid)))[1])
        return Data(replace(whole, rows=rows), held_out, encoding=encoding, notes=notes)

    def fitted_columns(
        self, table: TableValues, rows: Array, asked: dict[str, str], notes: list[str]
    ) -> tuple[list[Column], Features]:
        """In order of their names, so that their order in the file makes no difference."""
        columns = []
        features = Features(len(table.table.rows))
        left_out = dict[str, list[str]]()
        for key in sorted(table.columns.keys() - set(map(column_key, self.target))):
            if not key:
                left_out["has no name"] = [f"column {index + 1}" for index in table.columns[key]]
            elif asked.get(key) != "ignore":
                cells = table.cells(table.table.header[table.columns[key][0]])
                if isinstance(result := fit_column(table, cells, rows, asked.get(key)), str):
                    left_out.setdefault(result, []).append(cells.name)
                else:
                    columns.append(result[0])
                    features.add(*result)
        reasons = [f"left out, as it {reason}: {listed(names)}" for reason, names in left_out.items()]
        if not columns:
            raise InputError("; ".join([f"{self.train} has no column to predict from", *reasons]))
        notes += reasons
        return columns, features.finish()

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        return self.encoded(path, encoding, labelled)

    def encoded(self, path: Path, encoding: Encoding, labelled: bool) -> Split:
        columns = [Column(**fields) for fields in encoding.inputs["columns"]]
        names = encoding.targets or []
        with self.opened(path, [*(column.name for column in columns), *names]) as table:
            table.usual_order = encoding.inputs["date_order"]
            if table.table.separator == encoding.inputs["separator"]:
                table.usual_decimal = encoding.inputs["decimal"]
            features = encode_columns(table, columns)
            notes = table.table.notes + features.notes
            if not labelled:
                return Split(features, np.zeros(len(features)), notes=notes)
            y = target_values(table, [table.cells(name) for name in names], encoding)
            return Split(features, as_learned(y, encoding), labelled_rows(y, table, notes), notes)


def labelled_rows(y: Array, table: TableValues, notes: list[str]) -> Array:
    missing = np.isnan(y).any(1)
    if missing.all():
        raise InputError(f"{table.table.path}: no row has a target")
    if missing.any():
        notes.append(
            f"left out {missing.sum():,} row(s) with no target, the first at {table.table.place(int(missing.argmax()))}"
        )
    return np.flatnonzero(~missing)
