"""A linear layer's bias. NumPy pays for each row of a broadcast, which is most of the cost when rows are short."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop

ROWS_SUMMED = 32  # In the data's own precision, before that sum is widened.


@loop
def add_to_rows(matrix: Array, bias: Array) -> None:
    for row in range(len(matrix)):
        for column in range(len(bias)):
            matrix[row, column] += bias[column]


@loop
def column_sums(matrix: Array, sums: Array) -> None:
    totals = np.zeros(len(sums))
    for first in range(0, len(matrix), ROWS_SUMMED):
        for column in range(len(sums)):
            sums[column] = 0
        for row in range(first, min(first + ROWS_SUMMED, len(matrix))):
            for column in range(len(sums)):
                sums[column] += matrix[row, column]
        for column in range(len(sums)):
            totals[column] += sums[column]
    for column in range(len(sums)):
        sums[column] = totals[column]
