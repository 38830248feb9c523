"""`arrays`: NumPy .npz files that hold `x` and `y`."""

import zipfile
import zlib
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.values import FilePath, Fraction
from dist_engine.train.data.augmentation import AugmentedSource
from dist_engine.train.data.splits import Data, Source, Split
from dist_engine_ops.arrays import Array


class HeldOut(Source):
    """Validation data is a file of its own, or a fraction of the training file."""

    valid: FilePath | None = None
    valid_fraction: Fraction | None = None

    @model_validator(mode="after")
    def one_kind_of_validation(self) -> Self:
        if self.valid is not None and self.valid_fraction is not None:
            raise ValueError("give valid or valid_fraction, not both")
        if self.valid is None and self.valid_fraction is None:
            self.valid_fraction = 0.1
        return self


class Arrays(HeldOut, AugmentedSource):
    train: FilePath

    def load(self, document: Document, group: Communicator) -> Data:
        train = read_split(self.train, document, ("data", "train"))
        if self.augmentation() and len(shape := train.sample_shape()) < 2:
            raise document.error(("data",), f"flip and shift need images, and a sample of x has shape {shape}")
        if self.valid is None:
            return Data(*train.divided(self.valid_fraction or 0), augment=self.augmentation())
        valid = read_split(self.valid, document, ("data", "valid"))
        require_alike(train, valid, document, ("data", "valid"))
        return Data(train, valid, augment=self.augmentation())


def read_split(path: Path, document: Document, key: Key) -> Split:
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not a whole .npz file. Write one with numpy.savez(path, x=x, y=y)")
        with np.load(path, allow_pickle=False) as archive:
            if not {"x", "y"} <= set(archive):
                raise ValueError(f"it must hold arrays named x and y, and holds {list(archive)}")
            return checked_split(archive["x"], archive["y"])
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise document.error(key, f"cannot use {path}: {error}") from None


def checked_split(x: Array, y: Array) -> Split:
    for name, array in (("x", x), ("y", y)):
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} must hold numbers, not {array.dtype}")
        if not array.ndim or not array.size:
            raise ValueError(f"{name} holds no samples: its shape is {list(array.shape)}")
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} samples and y has {len(y)}")
    return Split(x[:, None] if x.ndim == 1 else x, y)


def require_alike(train: Split, valid: Split, document: Document, key: Key) -> None:
    for name, first, second in zip("xy", train.batch(np.arange(1)), valid.batch(np.arange(1)), strict=True):
        if first.shape != second.shape and not first.size == second.size == 1:
            shapes = f"{list(second.shape[1:])} here and {list(first.shape[1:])} in the training data"
            raise document.error(key, f"a sample of {name} has shape {shapes}")
