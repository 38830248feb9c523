"""Sequences of different lengths, stored end to end with no padding."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.functions.conversion import as_tensor, new_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import to_host
from dist_engine_ops.nn.sequences import require_offsets


class LoDTensor:
    """Sequence `i` is `values[offsets[i] : offsets[i + 1]]`. Both are tensors, so operators take them as inputs."""

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values, given = as_tensor(values), as_tensor(offsets)
        require_offsets(given.array, len(self.values))
        self.offsets = given.astype("int64").cpu()

    @classmethod
    def from_sequences(cls, sequences: Iterable[Any]) -> Self:
        """Copies the values. With none at all to go by, they are int64."""
        parts = [to_host(as_tensor(sequence).array) for sequence in sequences]
        # An empty list has no dtype or row shape of its own, and must not decide the others'.
        values = np.concatenate([part for part in parts if len(part)] or [np.zeros(0, np.int64)])
        return cls(new_tensor(values), np.cumsum([0, *map(len, parts)]))

    def _read_offsets(self, reader: str) -> Array:
        for listener in tracer.read_listeners:
            listener(self.offsets, reader)
        return self.offsets.array

    @property
    def lengths(self) -> Array:
        return np.diff(self._read_offsets("LoDTensor.lengths"))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        """An integer gives that sequence as a tensor. A slice, index array or mask gives a LoDTensor of those."""
        if not isinstance(index, slice):
            index = np.asarray(index, None if np.size(index) else int)
            if index.ndim > 1:
                raise IndexError(f"sequences are selected along one dimension, not by shape {list(index.shape)}")
        bounds = self._read_offsets("LoDTensor.__getitem__")
        starts = bounds[:-1][index]
        stops = bounds[1:][index]
        if starts.ndim == 0:
            return self.values[starts:stops]
        offsets = np.concatenate([[0], np.cumsum(stops - starts)])
        rows = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts)
        return type(self)(self.values[rows], offsets)

    def __iter__(self) -> Iterator[VarBase]:
        return (self[number] for number in range(len(self)))

    def __repr__(self) -> str:
        return f"LoDTensor(sequences={len(self)}, values={self.values.dtype}{self.values.shape})"
