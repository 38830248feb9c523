"""The kinds of data set that a DataLoader reads."""

from collections.abc import Iterator, Sequence
from typing import Any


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
