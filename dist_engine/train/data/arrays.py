"""`arrays`: an .npz file that holds `x` and `y`, or a pair of .npy files, which are memory-mapped."""

from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import FilePath, setting
from dist_engine.train.data.array_files import other_arrays, read_arrays, read_column
from dist_engine.train.data.augmentation import AugmentedSource
from dist_engine.train.data.holdout import SplitColumn, SplitRule, group_hashes
from dist_engine.train.data.source import TRAIN, SplitByColumn, loss_name, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.split_columns import column_of_texts
from dist_engine_ops.core.arrays import Array

EXAMINED_VALUES = 2**20


class Arrays(SplitByColumn, AugmentedSource):
    train: FilePath = setting(..., TRAIN)

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        with reading(document, "train"):
            train = Split(*read_arrays(self.train))
        if self.augmentation() and len(shape := train.sample_shape()) < 2:
            raise document.error(("data",), f"flip and shift need images, and a sample of x has shape {shape}")
        notes = list[str]()
        with reading(document, "train"):
            column = column_of_arrays(self.train, self.split_by, self.split, len(train)) if self.split_by else None
            train, valid = self.holdout(revision, column).divide(train, holds_classes(train.y, document), notes)
        if self.split_by not in (None, "x"):
            notes.append(f"{self.split_by!r} is not an input")
        if self.valid is not None:
            with reading(document, "valid"):
                require_alike(train, valid := Split(*read_arrays(self.valid)))
        notes += array_notes(train, valid, document)
        if unused := [name for name in other_arrays(self.train) if name != self.split_by]:
            notes.append(f"only x and y of {self.train.name} are used, and not {listed(unused)}")
        takes_images = self.augmentation() or (document.values.get("model") or {}).get("type") in ("cnn", "resnet")
        if takes_images and len(shape := train.sample_shape()) == 3 and shape[2] <= 4 < shape[0]:
            notes.append(
                f"a sample of shape {list(shape)} is taken as [channels, height, width], by flip, shift and the "
                "built-in models. If the colours are last, save x.transpose(0, 3, 1, 2)"
            )
        return Data(train, valid, augment=self.augmentation(), notes=notes)


def holds_classes(y: Array, document: Document) -> bool:
    """Whether the loss takes `y` as one class for each sample."""
    loss = loss_name(document)
    if y.size != len(y) or loss == "mse":
        return False
    if loss in ("cross_entropy", "binary_cross_entropy") and y.dtype.kind == "f":
        return bool(np.isfinite(y).all() and (y == np.floor(y)).all())
    return y.dtype.kind in "biu"


def column_of_arrays(path: Path, name: str, rule: SplitRule | None, samples: int) -> SplitColumn:
    if name == "y":
        raise InputError("data.split_by names the targets, y. To hold out a part of each class, set data.split: class")
    values = read_column(path, name)
    if len(values) != samples:
        raise InputError(f"{path}: x has {samples:,} samples and {name} has {len(values):,}")

    def place(row: int) -> str:
        return f"{path}, sample {row}"

    if values.dtype.kind == "U":
        return column_of_texts(name, values.tolist(), rule, place, "exact")
    keys = values
    if rule == "group":
        distinct, codes = np.unique(values, return_inverse=True)
        keys = group_hashes(map(str, distinct))[codes]
    return SplitColumn(name, keys, np.isnan(values), lambda row: str(values[row]), place)


def array_notes(train: Split, valid: Split | None, document: Document) -> list[str]:
    """Arrays are taken as they are, so what the model cannot get from them is only said."""
    notes = []
    if (document.values.get("train") or {}).get("dtype") != "float64" and not train.slow:
        stride = train.first_sample()[0].size * len(train) // EXAMINED_VALUES + 1
        for name, values in zip("xy", train.batch(np.arange(0, len(train), stride)), strict=True):
            if len(places := blurred_by_float32(values.reshape(len(values), -1))):
                notes.append(
                    f"float32 has too few digits for the variation of {len(places):,} column(s) of {name}, such as "
                    f"number {places[0]}. Subtract the mean, or set train.dtype: float64"
                )
    if valid and train.y.ndim == 1 and train.y.dtype.kind in "iu" and loss_name(document) != "mse":
        scored, learned = (split.y[split.rows_of(np.arange(len(split)))] for split in (valid, train))
        if len(unseen := np.setdiff1d(scored, learned)):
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
