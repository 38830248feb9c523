"""`table`: CSV, TSV, JSON Lines or Parquet files, from whose other columns the `target` is predicted."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.urls import Location
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import setting
from dist_engine.train.data.blocks.blocks import Piece, ShuffleMb, is_large
from dist_engine.train.data.blocks.loading import class_notes, scan_once, training_splits, whole_split
from dist_engine.train.data.blocks.scan import Cut
from dist_engine.train.data.encoding import FIRST_REVISION, LATEST_REVISION, Encoding, InputDescription
from dist_engine.train.data.files import DataFiles, Files, described
from dist_engine.train.data.holdout import SplitColumn
from dist_engine.train.data.labels import untrained_notes
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import TRAIN, SplitByColumn, loss_name, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.columns import Column, Features, encode_columns, laid_out, stored_columns
from dist_engine.train.data.table.files import TableFile, TextOptions, column_key
from dist_engine.train.data.table.fitting import Fitter
from dist_engine.train.data.table.formats import Names, TableFormat
from dist_engine.train.data.table.large import TableBlocks, is_small_text
from dist_engine.train.data.table.rows import leave_out_headers
from dist_engine.train.data.table.shards import Shards
from dist_engine.train.data.table.split_columns import column_of_table
from dist_engine.train.data.table.targets import as_learned, decide_targets, fit_scales, target_notes, target_values
from dist_engine.train.data.table.values import NO_LABEL, NO_VALUE, TableValues, missing_spellings
from dist_engine_ops.core.arrays import Array

Divide = Callable[[TableValues, Split, Encoding, list[str]], tuple[Split, Split | None]]
NAMED = 30  # The most columns that a note names.


class Table(TableFormat, SplitByColumn):
    train: DataFiles = setting(..., TRAIN)
    ignore: Names = setting(list, "Columns to leave out.")
    categorical: Names = setting(list, "Columns to take as categories, whatever they look like.")
    numeric: Names = setting(list, "Columns to take as numbers, whatever they look like.")
    dates: Names | None = setting(None, "Columns to take as dates, though they hold numbers.")
    shuffle_mb: ShuffleMb = None

    def model_defaults(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """Tables are often small and noisy, and the MLP's own two layers soon learn one by heart."""
        return {"hidden": [256], "dropout": 0.3} if model["type"] == "mlp" and "hidden" not in model else {}

    def blocks_of(self, files: Files, options: TextOptions, revision: int, scanner: Scanner) -> TableBlocks | None:
        """None if the table is small enough to be held in memory. The first revision holds any."""
        if revision == FIRST_REVISION or scanner.group.on_first_rank(lambda: is_small_text(files, self.shuffle_mb)):
            return None
        shards = Shards(files, options, scanner)
        shards.notes += self.unused_notes(shards.files[0])
        is_small = shards.family == "Parquet" and not is_large(shards.size, self.shuffle_mb)
        return None if is_small else TableBlocks(shards, self.shuffle_mb, self.values_of)

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        def in_memory() -> Data:
            with self.opened(self.train, self.target, revision) as table:
                return self.fitted(table, loss_name(document), revision, self.divided)

        with reading(document, "train"):
            if (blocks := self.blocks_of(self.train, self.text_options(self.target), revision, scanner)) is None:
                data = scanner.group.on_first_rank(in_memory)
            else:
                data = self.by_blocks(blocks, loss_name(document), scanner)
        return self.with_valid_file(data, document, scanner)

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        def in_memory() -> Data:
            with self.reopened(self.train, encoding, labelled=True) as table:
                whole = encoded(table, encoding, labelled=True)
                train, valid = self.divided(table, whole, encoding, whole.notes)
            return Data(train, valid, encoding=encoding, notes=whole.notes)

        options = self.stored_options(encoding, labelled=True)
        with reading(document, "train"):
            if (blocks := self.blocks_of(self.train, options, encoding.revision, scanner)) is None:
                data = scanner.group.on_first_rank(in_memory)
            else:
                data = self.by_blocks(blocks, loss_name(document), scanner, encoding)
        return self.with_valid_file(data, document, scanner)

    def by_blocks(self, blocks: TableBlocks, loss: str | None, scanner: Scanner, kept: Encoding | None = None) -> Data:
        """The columns are fitted on a sample, unless the run's encoding is `kept`."""
        settings = [self.settings(), loss, kept]

        def fit() -> dict[str, Any]:
            samples = blocks.samples(self.target[0], 1 if self.split_by else 1 - (self.valid_fraction or 0), scanner)
            return scanner.group.on_first_rank(lambda: self.fitted_on(samples, loss, kept))

        fitted = copy.deepcopy(scanner.once([blocks.identity, settings], fit))
        encoding = Encoding(**fitted["encoding"])
        blocks.encode_as(encoding, labelled=True, split=self.split, split_by=self.split_by)
        scan = scan_once(blocks, scanner, settings, lambda: fitted["cut"] and Cut(**fitted["cut"]), self.shuffle_mb)
        notes = blocks.shards.notes + fitted["notes"]
        train, valid = training_splits(blocks, scan, scanner, notes)
        if encoding.classes:
            notes += untrained_notes(train, encoding.classes) + class_notes(train, valid, encoding)
        return Data(train, valid, encoding=encoding, notes=notes)

    def fitted_on(self, samples: list[TableFile], loss: str | None, kept: Encoding | None) -> dict[str, Any]:
        """The first sample has every label. The last is the one to scale quantities by."""
        cut = None

        def divided(table: TableValues, whole: Split, encoding: Encoding, _: list[str]) -> tuple[Split, None]:
            nonlocal cut
            column = self.split_column(table, encoding)
            rows = whole.rows_of(np.arange(len(whole)))
            cut = Cut.of(self.holdout(encoding.revision, column), rows)
            if cut is None or column is None:
                return whole, None
            return whole.parted(cut.holds_out(Piece(0, whole.y, {}, column=column), rows))[0], None

        if kept is not None:
            table = self.values_of(samples[0], kept)
            divided(table, encoded(table, kept, labelled=True), kept, [])
            return {"encoding": asdict(kept), "cut": cut and asdict(cut), "notes": []}
        for sample in samples:
            data = self.fitted(self.values_of(sample), loss, LATEST_REVISION, divided, is_sample=True)
            if data.encoding.classes:
                break
            loss = loss or "mse"  # With fewer of its values, a quantity might pass for classes.
        return {"encoding": asdict(data.encoding), "cut": cut and asdict(cut), "notes": data.notes}

    def divided(
        self, table: TableValues, whole: Split, encoding: Encoding, notes: list[str]
    ) -> tuple[Split, Split | None]:
        holdout = self.holdout(encoding.revision, self.split_column(table, encoding))
        return holdout.divide(whole, encoding.classes is not None, notes, encoding.classes)

    def split_column(self, table: TableValues, encoding: Encoding) -> SplitColumn | None:
        if self.split_by is None:
            return None
        if column_key(self.split_by) in map(column_key, self.target):
            advice = " To hold out a part of each class, set data.split: class" * bool(encoding.classes)
            raise InputError(f"data.split_by names the target {self.split_by!r}. Name another column.{advice}")
        return column_of_table(table, self.split_by, self.split)

    def split_column_notes(self, columns: list[Column]) -> list[str]:
        if self.split_by is None:
            return []
        if any(column_key(column.name) == column_key(self.split_by) for column in columns):
            return [f"{self.split_by!r} is an input too. To leave it out, name it in data.ignore"]
        return [f"{self.split_by!r} is not an input"]

    def with_valid_file(self, data: Data, document: Document, scanner: Scanner) -> Data:
        if self.valid is not None:
            with reading(document, "valid"):
                data.valid = self.split_of(self.valid, data.encoding, True, scanner)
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

    def fitted(
        self, table: TableValues, loss: str | None, revision: int, divide: Divide, is_sample: bool = False
    ) -> Data:
        units = None if revision == FIRST_REVISION else leave_out_headers(table)
        targets = [table.cells(name) for name in self.target]
        asked = self.asked(table)
        role = asked.get(column_key(self.target[0]))
        if revision != FIRST_REVISION and role not in ("categorical", "numeric"):
            role = None
        encoding, decision = decide_targets(table, targets, loss, role, revision)
        y = target_values(table, targets, encoding)
        notes = table.table.notes
        labelled = labelled_rows(y, table, [] if is_sample else notes)
        split_notes = list[str]()
        train, valid = divide(table, Split(y, y, labelled), encoding, split_notes)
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
        extent = f"{'fitted on a sample of ' * is_sample}{len(labelled):,} rows"
        notes += kind_notes(columns, extent) + target_notes(table, targets, encoding)
        notes += self.overruled(asked, encoding)
        if encoding.classes and not is_sample:
            notes += untrained_notes(train, encoding.classes)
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
            raise InputError("; ".join([f"{described(self.train)} has no column to predict from", *remarks]))
        notes += remarks + fitter.notes[:NAMED]
        if len(fitter.notes) > NAMED:
            notes.append(f"and {len(fitter.notes) - NAMED:,} more such notes on categories")
        return sorted(columns, key=lambda column: column.kind == "category"), features.finish()

    def split_of(self, files: Files, encoding: Encoding, labelled: bool, scanner: Scanner) -> Split:
        """All of other files, encoded as the training data was."""

        def in_memory() -> Split:
            with self.reopened(files, encoding, labelled) as table:
                return encoded(table, encoding, labelled)

        blocks = self.blocks_of(files, self.stored_options(encoding, labelled), encoding.revision, scanner)
        if blocks is None:
            return scanner.group.on_first_rank(in_memory)
        blocks.encode_as(encoding, labelled)
        split = whole_split(blocks, scanner, [self.settings(), encoding])
        split.notes += blocks.shards.notes
        return split

    def read(self, path: Files, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        return self.split_of(path, encoding, labelled, Scanner())

    def columns(self, path: Location, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        def written(table: TableValues) -> dict[str, Sequence[object]]:
            return {name: table.table.written(table.index(name)) for name in names}

        if (blocks := self.blocks_of(path, self.stored_options(encoding, False), encoding.revision, Scanner())) is None:
            with self.reopened(path, encoding, labelled=False) as table:
                return written(table)
        return written(self.values_of(blocks.shards.whole(blocks.shards.keys_of(names))))

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        return encoding.inputs | {
            "columns": laid_out(stored_columns(encoding)),
            "date_origin": "1970-01-01T00:00:00+00:00",
            "spelling": self.spelling or "loose",
            "missing_values": sorted(missing_spellings(self.missing, NO_VALUE)),
            "missing_categories": sorted(missing_spellings(self.missing, NO_LABEL)),
        }


def encoded(table: TableValues, encoding: Encoding, labelled: bool) -> Split:
    features = encode_columns(table, stored_columns(encoding), encoding.revision)
    notes = table.table.notes + features.notes
    if not labelled:
        return Split(features, np.zeros(len(features)), notes=notes)
    targets = [table.cells(name) for name in encoding.targets or []]
    y = target_values(table, targets, encoding)
    notes += target_notes(table, targets, encoding)
    return Split(features, as_learned(y, encoding), labelled_rows(y, table, notes), notes)


def kind_notes(columns: list[Column], extent: str) -> list[str]:
    names: dict[str, list[str]] = {}
    for column in columns:
        names.setdefault(column.kind, []).append(column.name)
    counts = ", ".join(f"{len(each):,} {kind}" for kind, each in names.items())
    is_cut = any(len(each) > NAMED for each in names.values())
    return [
        f"{extent}; input columns: {counts}" + ". model.json lists them all" * is_cut,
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
