"""The register-blocked product behind convolution."""

import numpy as np

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop
from dist_engine_ops.loops.vectors import VECTOR_BYTES, load, multiply_add, store

TILE_ROWS = 6  # Six sums, the matrix row and a broadcast fill AVX2's sixteen registers.
BLOCK_ROWS = 40 * TILE_ROWS  # The images under one block stay in the second-level cache.
BLOCK_DEPTH = 320  # The packed panel stays in the first-level cache.


@inlined
def multiply_tile(source: Array, rows: Array, first: int, depths: Array, panel: Array, sums: Array) -> Array:
    last, lanes = len(rows) - 1, VECTOR_BYTES // panel.itemsize
    # A tile that runs past the end repeats the last row, and so writes the same result again.
    row0, row1, row2 = rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)]
    row3, row4, row5 = rows[min(first + 3, last)], rows[min(first + 4, last)], rows[min(first + 5, last)]
    sum0, sum1, sum2, sum3, sum4, sum5 = sums
    for index in range(len(depths)):
        depth, vector = depths[index], load(panel, index * lanes)
        sum0 = multiply_add(sum0, vector, source, row0, depth)
        sum1 = multiply_add(sum1, vector, source, row1, depth)
        sum2 = multiply_add(sum2, vector, source, row2, depth)
        sum3 = multiply_add(sum3, vector, source, row3, depth)
        sum4 = multiply_add(sum4, vector, source, row4, depth)
        sum5 = multiply_add(sum5, vector, source, row5, depth)
    return sum0, sum1, sum2, sum3, sum4, sum5


@inlined
def load_tile(target: Array, places: Array, first: int, column: int) -> Array:
    last = len(places) - 1
    return (
        load(target, places[first] + column),
        load(target, places[min(first + 1, last)] + column),
        load(target, places[min(first + 2, last)] + column),
        load(target, places[min(first + 3, last)] + column),
        load(target, places[min(first + 4, last)] + column),
        load(target, places[min(first + 5, last)] + column),
    )


@inlined
def store_tile(sums: Array, target: Array, places: Array, first: int, column: int) -> None:
    last = len(places) - 1
    store(sums[0], target, places[first] + column)
    store(sums[1], target, places[min(first + 1, last)] + column)
    store(sums[2], target, places[min(first + 2, last)] + column)
    store(sums[3], target, places[min(first + 3, last)] + column)
    store(sums[4], target, places[min(first + 4, last)] + column)
    store(sums[5], target, places[min(first + 5, last)] + column)


@loop
def gathered_product(
    source: Array, rows: Array, depths: Array, matrix: Array, initial: Array, target: Array, places: Array
) -> None:
    """`target[places[i] + j] = initial[j] + sum(source[rows[i] + depths[k]] * matrix[k, j] for k)`.

    The width of `matrix` is a whole number of vectors.
    """
    lanes, width = VECTOR_BYTES // matrix.itemsize, matrix.shape[1]
    panel = np.empty(BLOCK_DEPTH * lanes, matrix.dtype)
    for block in range(0, len(rows), BLOCK_ROWS):
        for start in range(0, max(len(depths), 1), BLOCK_DEPTH):
            block_depths = depths[start : start + BLOCK_DEPTH]
            for column in range(0, width, lanes):
                for index in range(len(block_depths)):
                    store(load(matrix, (start + index) * width + column), panel, index * lanes)
                for first in range(block, min(block + BLOCK_ROWS, len(rows)), TILE_ROWS):
                    bias = load(initial, column)
                    sums = load_tile(target, places, first, column) if start else (bias, bias, bias, bias, bias, bias)
                    sums = multiply_tile(source, rows, first, block_depths, panel, sums)
                    store_tile(sums, target, places, first, column)
