"""A user's Dataset of pairs. It is read through once for a run, and then only by the batch."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.io.datasets import Dataset
from dist_engine.io.loader import keyed_sample
from dist_engine.train.data.scanning import Scanner, in_groups
from dist_engine.train.data.splits import Draw, checksum_of
from dist_engine.train.data.target_summary import TargetSummary, combined
from dist_engine.train.data.users_split import UsersSplit
from dist_engine_ops.core.arrays import Array

SCANNED_VALUES = 2**18  # Of targets that are summed up at a time.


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
            x = np.atleast_1d(np.array(sample[0]))  # Copies, as it may give every sample in one buffer.
            y = np.array(sample[1])
            if x.dtype.kind in "biuf" and y.dtype.kind in "biuf":
                return x, y
        cause = f"sample {index} of {type(self.dataset).__name__} is not a pair (x, y) of numbers or arrays"
        raise InputError(f"{cause}. Other samples need a `step` in place of `loss`.")

    def pairs(self, indices: Array, seed: int = 0, epoch: int = 0) -> tuple[Array, Array]:
        x, y = zip(*(self.pair(index, seed, epoch) for index in indices.tolist()), strict=True)
        return np.stack(x), np.stack(y)

    def targets(self, rows: Array, first: tuple[Array, Array]) -> Iterator[tuple[Array, Array]]:
        """A few at a time, with their rows. Every sample must have the shapes of the `first`."""
        expected = [list(part.shape) for part in first]
        for some in np.array_split(rows, min(len(rows) * first[1].size // SCANNED_VALUES + 1, len(rows))):
            found = []
            for index in some.tolist():
                x, y = self.pair(index)
                if (shapes := [list(x.shape), list(y.shape)]) != expected:
                    raise InputError(f"x and y have shapes {shapes} in sample {index}, and {expected} in sample 0")
                found.append(y)
            yield np.stack(found), some


class DatasetSplit(UsersSplit):
    """It holds its targets only where each is one number."""

    x: DatasetInputs

    @property
    def samples(self) -> Any:
        return self.x.dataset

    def users_code(self) -> list[Any]:
        return [self.x.dataset]

    def batch(self, indices: Array) -> tuple[Any, Array]:
        return self._typed(*self.x.pairs(self.rows_of(indices)))

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        return self._typed(*self.x.pairs(self.rows_drawn(indices, draw), draw.seed, draw.epoch))

    def _typed(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Python's numbers may be integers in one batch and floats in another."""
        return x, y.astype(np.result_type(y, self.y), copy=False)


def unscanned(dataset: Dataset, is_first_revision: bool) -> DatasetSplit:
    """Its `y` has the shape and type of the first sample's."""
    if not len(dataset):
        raise InputError(f"{type(dataset).__name__} holds no samples")
    inputs = DatasetInputs(dataset)
    _, y = inputs.pair(0)
    return DatasetSplit(inputs, np.zeros((0, *y.shape), y.dtype), is_first_revision=is_first_revision)


def has_small_targets(split: DatasetSplit) -> bool:
    return math.prod(split.y.shape[1:]) == 1


def scanned_dataset(split: DatasetSplit, scanner: Scanner) -> DatasetSplit:
    """With its targets, or their summary. Every rank calls it, and reads some of the samples."""
    rows = split.rows_of(np.arange(len(split)))

    def scan_group(numbers: range) -> list[tuple[Array, TargetSummary | None]]:
        parts = split.x.targets(rows[numbers.start : numbers.stop], first)
        if has_small_targets(split):
            return [(y, None) for y, _ in parts]
        found = [(y[:0].copy(), TargetSummary.of(y, some)) for y, some in parts]
        return [(np.concatenate([y for y, _ in found]), combined(summary for _, summary in found))]

    def scan() -> dict[str, Any]:
        targets = []
        summary = None
        for parts in scanner.map(scan_group, in_groups(len(rows)), f"reading {type(split.samples).__name__} through"):
            targets += [y for y, _ in parts]
            summary = combined([summary, *(each for _, each in parts)])
        return {"y": np.concatenate(targets), "targets": summary and asdict(summary)}

    first = scanner.group.agreeing(lambda: split.x.pair(0))
    checksum = split.checksum(scanner.group)
    found = scanner.once(["dataset", checksum, checksum_of([rows])], scan)
    split = replace(split, y=found["y"], known_checksum=checksum)
    if found["targets"]:
        split.summary = TargetSummary(**found["targets"])
    return split
