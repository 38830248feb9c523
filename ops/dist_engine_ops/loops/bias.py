"""A linear layer's bias. NumPy pays for each row of a broadcast, which is most of the cost when rows are short."""

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def add_to_rows(matrix: Array, bias: Array) -> None:
    for row in range(len(matrix)):
        for column in range(len(bias)):
            matrix[row, column] += bias[column]


@loop
def column_sums(matrix: Array, sums: Array) -> None:
    for column in range(len(sums)):
        sums[column] = 0
    for row in range(len(matrix)):
        for column in range(len(sums)):
            sums[column] += matrix[row, column]
