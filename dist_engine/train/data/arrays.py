"""`arrays`: an .npz file that holds `x` and `y`, or a pair of .npy files, which are memory-mapped."""

from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import FilePath, setting
from dist_engine.train.data.array_files import read_arrays
from dist_engine.train.data.augmentation import AugmentedSource
from dist_engine.train.data.source import TRAIN, HeldOut, reading
from dist_engine.train.data.splits import Data, Split


class Arrays(HeldOut, AugmentedSource):
    train: FilePath = setting(..., TRAIN)

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        with reading(document, "train"):
            train = Split(*read_arrays(self.train))
        if self.augmentation() and len(shape := train.sample_shape()) < 2:
            raise document.error(("data",), f"flip and shift need images, and a sample of x has shape {shape}")
        if self.valid is None:
            return Data(*train.divided(self.valid_fraction or 0), augment=self.augmentation())
        with reading(document, "valid"):
            require_alike(train, valid := Split(*read_arrays(self.valid)))
        return Data(train, valid, augment=self.augmentation())


def require_alike(train: Split, valid: Split) -> None:
    for name, first, second in zip("xy", train.first_sample(), valid.first_sample(), strict=True):
        if first.shape != second.shape and not first.size == second.size == 1:
            shapes = f"{list(second.shape[1:])} here and {list(first.shape[1:])} in the training data"
            raise InputError(f"a sample of {name} has shape {shapes}")
