"""Data from the user's own function."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.io.datasets import Dataset, IterableDataset
from dist_engine.io.loader import keyed_sample
from dist_engine.train.config.document import Document
from dist_engine.train.config.references import resolve
from dist_engine.train.config.validation import check_names
from dist_engine.train.data.array_files import checked
from dist_engine.train.data.arrays import require_alike
from dist_engine.train.data.source import Source, reading
from dist_engine.train.data.splits import Data, Draw, Split
from dist_engine_ops.core.arrays import Array

EXPECTED = "{'train': (x, y)} with arrays x and y or a de.io.Dataset in their place, and perhaps 'valid' likewise"


@dataclass
class DatasetInputs:
    """The inputs of a Dataset whose samples are pairs of an input and a target."""

    dataset: Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, indices: Array) -> Array:
        return self.pairs(indices)[0]

    def pair(self, index: int, seed: int = 0, epoch: int = 0) -> tuple[Array, Array]:
        sample = keyed_sample(self.dataset, index, seed, epoch)
        if isinstance(sample, tuple | list) and len(sample) == 2:
            x = np.atleast_1d(np.asarray(sample[0]))
            y = np.asarray(sample[1])
            if x.dtype.kind in "biuf" and y.dtype.kind in "biuf":
                return x, y
        raise InputError(f"sample {index} of {type(self.dataset).__name__} is not a pair (x, y) of numbers or arrays")

    def pairs(self, indices: Array, seed: int = 0, epoch: int = 0) -> tuple[Array, Array]:
        x, y = zip(*(self.pair(index, seed, epoch) for index in indices.tolist()), strict=True)
        return np.stack(x), np.stack(y)

    def targets(self) -> Array:
        """Reads every sample once, and keeps no input."""
        if not len(self):
            raise InputError(f"{type(self.dataset).__name__} holds no samples")
        expected = [list(part.shape) for part in self.pair(0)]
        targets = []
        for index in range(len(self)):
            x, y = self.pair(index)
            if (shapes := [list(x.shape), list(y.shape)]) != expected:
                raise InputError(f"x and y have shapes {shapes} in sample {index}, and {expected} in sample 0")
            targets.append(y.copy())
        return np.stack(targets)


class DatasetSplit(Split):
    x: DatasetInputs
    slow = True

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        return self.x.pairs(self.rows_of(indices), draw.seed, draw.epoch)


class OwnData(Source):
    function: str
    given: dict[str, Any]

    def arguments(self, document: Document) -> dict[str, Any]:
        return self.given

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        function = resolve(self.function, document, ("data", "type"))
        check_names(function, self.given, document, ("data",))
        returned = function(**self.given)
        with reading(document, "type"):
            if isinstance(returned, Dataset | IterableDataset):
                return Data(*own_split("train", returned).divided(0.1))
            if not isinstance(returned, Mapping) or set(returned) - {"valid"} != {"train"}:
                raise InputError(f"the function must return {EXPECTED}")
            splits = {name: own_split(name, given) for name, given in returned.items()}
            require_alike(splits["train"], splits.get("valid", splits["train"]))
        return Data(splits["train"], splits.get("valid"))


def own_split(name: str, given: Any) -> Split:
    if isinstance(given, IterableDataset):
        raise InputError("the trainer draws samples by number; use a de.io.Dataset, or a loop of your own for a stream")
    if isinstance(given, Dataset):
        return DatasetSplit(DatasetInputs(given), DatasetInputs(given).targets())
    try:
        return Split(*checked(*map(np.asanyarray, given)))
    except (TypeError, ValueError) as error:
        raise InputError(f"the function must return {EXPECTED}; for {name!r}, {error}") from None
