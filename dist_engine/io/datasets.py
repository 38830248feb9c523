"""The kinds of data set that a DataLoader reads."""

import bisect
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from types import GenericAlias
from typing import Any

import numpy as np

from dist_engine.comm.job.world import world
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.functions.shapes import concat
from dist_engine.imperative.varbase import VarBase
from dist_engine.io.collation import as_tensors
from dist_engine.io.orders import epoch_order, new_seed
from dist_engine_ops.core.arrays import Array


class Dataset:
    """Samples by index."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset:
    """A stream of samples. With several workers, each reads what its own `__iter__` yields."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class TensorDataset(Dataset):
    """Sample i is row i of each tensor or array."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.tensors = list(tensors)
        if len(lengths := {len(tensor) for tensor in self.tensors}) != 1:
            raise ValueError(f"TensorDataset needs tensors of one length, and got lengths {sorted(lengths)}")

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset):
    """Sample i is `dataset[indices[i]]`."""

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset = dataset
        self.indices = indices.numpy() if isinstance(indices, VarBase) else indices
        if isinstance(self.indices, np.ndarray) and self.indices.dtype.kind == "b":
            raise TypeError("Subset takes indices, not a mask. Write np.flatnonzero(mask).")

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def parts_of(whole: object, datasets: Iterable[Any], streams: bool) -> list[Any]:
    parts = list(datasets)
    if not parts or any(isinstance(part, IterableDataset) != streams for part in parts):
        raise TypeError(f"{type(whole).__name__} takes a list of one {'Iterable' * streams}Dataset or more")
    return parts


class ConcatDataset(Dataset):
    """The samples of each data set in turn."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = parts_of(self, datasets, streams=False)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def locate(self, index: int) -> tuple[int, int]:
        """Which data set has the sample, and its index there."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is outside a ConcatDataset of {len(self)} samples")
        index = operator.index(index) % len(self)
        number = bisect.bisect_right(self.cumulative_sizes, index)
        return number, index - (self.cumulative_sizes[number - 1] if number else 0)

    def __getitem__(self, index: int) -> Any:
        number, own_index = self.locate(index)
        return self.datasets[number][own_index]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ComposeDataset(Dataset):
    """Sample i has the fields of every data set's sample i."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = parts_of(self, datasets, streams=False)
        if len(lengths := set(map(len, self.datasets))) != 1:
            raise ValueError(f"ComposeDataset needs data sets of one length, and got lengths {sorted(lengths)}")

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        samples = (dataset[index] for dataset in self.datasets)
        return tuple(field for each in samples for field in (each if isinstance(each, list | tuple) else [each]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset):
    """Each stream in turn."""

    def __init__(self, datasets: Iterable[IterableDataset]) -> None:
        self.datasets = parts_of(self, datasets, streams=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: np.random.Generator | None = None, *, seed: int | None = None
) -> list[Subset]:
    """Disjoint subsets of the given sizes, or fractions.

    Without a `seed` or a `generator` this is a collective, in which all workers take rank 0's. Were their subsets to
    differ, one would train on what another validates.
    """
    if generator is not None and (seed is not None or not isinstance(generator, np.random.Generator)):
        raise TypeError("random_split takes either a seed or a generator from np.random.default_rng")
    sizes = [math.floor(length) for length in lengths]
    if math.isclose(sum(lengths), 1) and min(lengths) >= 0:
        sizes = [math.floor(len(dataset) * fraction) for fraction in lengths]
        for extra in range(len(dataset) - sum(sizes)):
            sizes[extra % len(sizes)] += 1
        if 0 in sizes:
            warn_user(f"random_split: {list(lengths)} of {len(dataset)} samples leaves a subset empty")
    if sum(sizes) != len(dataset) or min(sizes, default=0) < 0:
        raise ValueError(f"random_split: {list(lengths)} must add up to 1 or to the data set's {len(dataset)} samples")
    if generator is not None:
        seed = int(generator.integers(2**32))
    order = epoch_order(len(dataset), world().all_gather_object(new_seed())[0] if seed is None else seed, 0)
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(sizes)[:-1])]


def is_made_of_arrays(dataset: Any) -> bool:
    """Whether `rows_of` can read it. A subclass may do more for each sample, so none counts."""
    if type(dataset) is Subset:
        return is_made_of_arrays(dataset.dataset)
    return type(dataset) is TensorDataset or (
        type(dataset) is ConcatDataset and all(map(is_made_of_arrays, dataset.datasets))
    )


def rows_of(dataset: Any, indices: Array) -> Any:
    """A whole batch as tensors, with one indexing of each array."""
    if type(dataset) is Subset:
        return rows_of(dataset.dataset, np.array([dataset.indices[index] for index in indices.tolist()], int))
    if type(dataset) is TensorDataset:
        return as_tensors(dataset[indices])
    numbers, own_indices = np.array([dataset.locate(index) for index in indices.tolist()], int).reshape(-1, 2).T
    used = np.unique(numbers).tolist() or [0]
    parts = [rows_of(dataset.datasets[number], own_indices[numbers == number]) for number in used]
    places = to_tensor(numbers.argsort(kind="stable").argsort())
    return [concat(fields)[places] for fields in zip(*parts, strict=True)]
