"""`arrays`: inputs and targets by their names in HDF5, NetCDF, Zarr or NumPy files."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Number, setting
from dist_engine.train.data.array_files import other_arrays, read_arrays, read_column
from dist_engine.train.data.augmentation import AugmentedSource
from dist_engine.train.data.blocks.blocks import ShuffleMb, is_large
from dist_engine.train.data.blocks.loading import class_notes, scan_once, training_splits
from dist_engine.train.data.blocks.scan import Cut
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.files import DataFiles, Files, format_of
from dist_engine.train.data.holdout import Holdout, SplitColumn, group_hashes
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import TRAIN, SplitByColumn, loss_name, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.formats import Names
from dist_engine.train.data.table.split_columns import column_of_texts
from dist_engine.train.data.variables.blocks import ArrayBlocks
from dist_engine.train.data.variables.new_data import read_at_once, split_of_arrays
from dist_engine.train.data.variables.reader import VariableNames
from dist_engine_ops.core.arrays import Array

Variables = Annotated[Names, Field(min_length=1)]

EXAMINED_VALUES = 2**20
SAMPLED_BLOCKS = 1000  # Of large data, whose groups or times decide where it is divided.


class Arrays(SplitByColumn, AugmentedSource):
    train: DataFiles = setting(..., TRAIN)
    x: Variables | None = setting(None, "The variable of the inputs, or several to stack as channels. By default `x`.")
    y: Variables | None = setting(None, "The same for the targets. By default `y`.")
    fill: Annotated[float, Number] | None = setting(None, "The number to take for missing inputs and NaN.")
    y_fill: Annotated[float, Number] | None = setting(None, "The same for the targets.")
    shuffle_mb: ShuffleMb = None

    @property
    def names(self) -> VariableNames:
        return VariableNames(self.x or ["x"], self.y or ["y"], self.fill, self.y_fill)

    def variable_names(self, path: Files, labelled: bool) -> VariableNames:
        """A lone .npy file holds the inputs, whatever they were named in training."""
        names = (
            self.names._replace(x=["x"], y=["y"])
            if not isinstance(path, list) and format_of(path) == ".npy"
            else self.names
        )
        return names if labelled else names._replace(y=())

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        group = scanner.group
        notes = list[str]()
        with reading(document, "train"):
            if self.split_by in self.names.y:
                advice = "To hold out a part of each class, set data.split: class"
                raise InputError(f"data.split_by names the targets, {self.split_by}. {advice}")
            if (
                path := group.agreeing(lambda: read_at_once(self.train, self.names, self.shuffle_mb, revision))
            ) is None:
                with closing(ArrayBlocks(self.train, self.names, self.shuffle_mb, scanner)) as blocks:
                    train, valid = self.of_variables(blocks, document, scanner, revision, notes)
            else:
                train, valid = group.agreeing(lambda: self.of_numpy(path, document, revision, notes))
        if self.augmentation() and len(shape := train.sample_shape()) < 2:
            raise document.error(("data",), f"flip and shift need images, and a sample of x has shape {shape}")
        if self.split_by not in (None, *self.names.x):
            notes.append(f"{self.split_by!r} is not an input")
        if self.valid is not None:
            with reading(document, "valid"):
                valid = split_of_arrays(self.valid, self.names, self.shuffle_mb, revision, scanner)
                require_alike(train, valid)
            notes += valid.notes
        notes += array_notes(train, valid, document)
        takes_images = self.augmentation() or (document.values.get("model") or {}).get("type") in ("cnn", "resnet")
        if takes_images and len(shape := train.sample_shape()) == 3 and shape[2] <= 4 < shape[0]:
            notes.append(
                f"a sample of shape {list(shape)} is taken as [channels, height, width], by flip, shift and the "
                "built-in models. If the colours are last, save x.transpose(0, 3, 1, 2)"
            )
        return Data(train, valid, augment=self.augmentation(), notes=notes)

    def of_numpy(self, path: Path, document: Document, revision: int, notes: list[str]) -> tuple[Split, Split | None]:
        whole = Split(*read_arrays(path))
        column = None
        if self.split_by is not None:
            if len(values := read_column(path, self.split_by)) != len(whole):
                raise InputError(f"{path}: x has {len(whole):,} samples and {self.split_by} has {len(values):,}")
            column = self.split_column(values, lambda row: f"{path}, sample {row}")
        if unused := [name for name in other_arrays(path) if name != self.split_by]:
            notes.append(f"only x and y of {path.name} are used, and not {listed(unused)}")
        return self.holdout(revision, column).divide(whole, holds_classes(whole.y, document), notes)

    def of_variables(
        self, blocks: ArrayBlocks, document: Document, scanner: Scanner, revision: int, notes: list[str]
    ) -> tuple[Split, Split | None]:
        notes += blocks.notes

        def holdout(chosen: range) -> Holdout:
            return self.holdout(
                revision, self.split_column(*blocks.column(self.split_by, chosen)) if self.split_by else None
            )

        def in_memory() -> tuple[Split, Split | None]:
            whole = blocks.in_memory()
            return holdout(range(len(blocks))).divide(whole, holds_classes(whole.y, document), notes)

        if not is_large(blocks.size, self.shuffle_mb):
            notes += blocks.remarks()
            return scanner.group.agreeing(in_memory)
        blocks.identify()
        notes += (remarks := scanner.once([blocks.identity, self.names], lambda: {"notes": blocks.remarks()})["notes"])
        blocks.reader.has_all_chunks = not remarks
        blocks.split_by = (self.split_by, self.split_column) if self.split_by else None
        sample = range(0, len(blocks), len(blocks) // SAMPLED_BLOCKS + 1)

        def cut() -> Cut | None:
            return scanner.group.on_first_rank(lambda: Cut.of(holdout(sample)))

        train, valid = training_splits(
            blocks, scan_once(blocks, scanner, self.settings(), cut, self.shuffle_mb), scanner, notes
        )
        if train.y.ndim == 1 and train.y.dtype.kind in "iu" and loss_name(document) != "mse":
            notes += class_notes(train, valid, Encoding())
        return train, valid

    def split_column(self, values: Array, place: Callable[[int], str]) -> SplitColumn:
        name = str(self.split_by)
        if values.dtype.kind == "U":
            return column_of_texts(name, values.tolist(), self.split, place, "exact")
        keys = values
        if self.split == "group":
            distinct, codes = np.unique(values, return_inverse=True)
            keys = group_hashes(map(str, distinct))[codes]
        return SplitColumn(name, keys, np.isnan(values), lambda row: str(values[row]), place)


def holds_classes(y: Array, document: Document) -> bool:
    """Whether the loss takes `y` as one class for each sample."""
    loss = loss_name(document)
    if y.size != len(y) or loss == "mse":
        return False
    if loss in ("cross_entropy", "binary_cross_entropy") and y.dtype.kind == "f":
        return bool(np.isfinite(y).all() and (y == np.floor(y)).all())
    return y.dtype.kind in "biu"


def array_notes(train: Split, valid: Split | None, document: Document) -> list[str]:
    """Arrays are taken as they are, so what the model cannot get from them is only said."""
    notes = []
    if (document.values.get("train") or {}).get("dtype") != "float64" and len(train.y) and not train.slow:
        stride = train.first_sample()[0].size * len(train) // EXAMINED_VALUES + 1
        for name, values in zip("xy", train.batch(np.arange(0, len(train), stride)), strict=True):
            if len(places := blurred_by_float32(values.reshape(len(values), -1))):
                notes.append(
                    f"float32 has too few digits for the variation of {len(places):,} column(s) of {name}, such as "
                    f"number {places[0]}. Subtract the mean, or set train.dtype: float64"
                )
    if valid and train.y.ndim == 1 and train.y.dtype.kind in "iu" and loss_name(document) != "mse":
        scored, learned = (np.flatnonzero(split.summary.counts) for split in (valid, train))
        if len(unseen := np.setdiff1d(scored, learned)) and train.summary.not_class is None:
            notes.append(
                f"the validation data has labels that no training sample has: {listed(list(map(str, unseen)))}"
            )
    return notes


def blurred_by_float32(values: Array) -> Array:
    """The columns in which rounding to float32 is a hundredth or more of all their variation."""
    if values.dtype.itemsize < 4 or values.dtype == np.float32:
        return np.arange(0)
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        error = np.ptp(exact.astype(np.float32) - exact, axis=0)
        return np.flatnonzero(100 * error > np.ptp(exact, axis=0))


def require_alike(train: Split, valid: Split) -> None:
    for name, first, second in zip("xy", train.first_sample(), valid.first_sample(), strict=True):
        if first.shape != second.shape and not first.size == second.size == 1:
            shapes = f"{list(second.shape[1:])} here and {list(first.shape[1:])} in the training data"
            raise InputError(f"a sample of {name} has shape {shapes}")
