"""A matrix of which only some rows are not zero: the gradient of a sparse embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape


@dataclass(frozen=True, slots=True)
class SelectedRows:
    """`values[i]` belongs to row `rows[i]` of a matrix with `height` rows. Repeated rows add up."""

    rows: Array
    values: Array
    height: int

    @property
    def shape(self) -> Shape:
        return (self.height, *self.values.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def merged(self) -> "SelectedRows":
        """The same matrix with each row once, in ascending order."""
        rows, places = np.unique(self.rows, return_inverse=True)
        return SelectedRows(rows, SelectedRows(places, self.values, len(rows)).to_dense(), self.height)

    def to_dense(self) -> Array:
        matrix = np.zeros(self.shape, self.dtype, like=self.values)
        np.add.at(matrix, self.rows, self.values)
        return matrix

    def join(self, *others: "SelectedRows") -> "SelectedRows":
        """The sum with `others`."""
        parts = (self, *others)
        rows, values = np.concatenate([part.rows for part in parts]), np.concatenate([part.values for part in parts])
        return SelectedRows(rows, values, self.height)
