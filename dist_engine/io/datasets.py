"""The kinds of data set that a DataLoader reads."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.varbase import VarBase


class Dataset:
    """Samples by index."""

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset:
    """A stream of samples. With several workers, each reads what its own `__iter__` yields."""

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


def collate(samples: Sequence[Any]) -> Any:
    """Stack samples field by field into tensors. Text stays a list."""
    first = samples[0]
    if isinstance(first, Mapping):
        return {key: collate([sample[key] for sample in samples]) for key in first}
    if isinstance(first, list | tuple):
        return [collate(field) for field in zip(*samples, strict=True)]
    if hasattr(first, "dtype"):
        return to_tensor(np.stack(list(map(np.asarray, samples))))  # As a list, float64 would become float32.
    return list(samples) if isinstance(first, str | bytes) else to_tensor(list(samples))


def with_tensors(batch: Any, rows: slice = slice(None)) -> Any:
    """The given rows of a collated batch, with its arrays turned into tensors."""
    if isinstance(batch, Mapping):
        return {key: with_tensors(field, rows) for key, field in batch.items()}
    if isinstance(batch, list | tuple) and not all(isinstance(item, str | bytes) for item in batch):
        return [with_tensors(field, rows) for field in batch]
    batch = to_tensor(batch) if isinstance(batch, np.ndarray) else batch
    return batch[rows] if rows != slice(None) and isinstance(batch, VarBase | list | tuple) else batch
