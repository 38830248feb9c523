"""Stacks of matrices so small that a call of BLAS or LAPACK for each costs more than its arithmetic."""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import fusing_loop, inlined
from dist_engine_ops.loops.pointers import Pointer, after, pointer, release, row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.products import whole_vectors
from dist_engine_ops.loops.vectors import filled, load, load_some, store, store_some


@fusing_loop
def multiply(x: Array, y: Array, result: Array) -> None:
    """A row of the result fits in one vector."""
    count, height, depth = x.shape
    width = y.shape[2]
    for number in range(count):
        right = after(pointer(y), number * depth * width)
        for row in range(number * height, (number + 1) * height):
            total = filled(right, 0)
            for term in range(depth):
                total += load_some(right, term * width, width) * pointer(x)[row * depth + term]
            store_some(total, pointer(result), row * width, width)


@fusing_loop
def eliminate(x: Array, y: Array, pivots: Array, is_triangular: bool) -> None:
    """Turn each `y` into the solution of `x @ z = y`, by Gaussian elimination unless `x` is an upper triangle.

    The product of the pivots is the determinant.
    """
    size, width = y.shape[1:]
    offset = whole_vectors(size)
    work = np.zeros((size, offset + LANES))  # Rows that need no masks: the matrix, and then some columns of `y`.
    multiples, order = np.empty((size, size)), np.empty(size, np.int64)
    for number in range(len(x)):
        for row in range(size):
            order[row] = row
            copy_row(after(pointer(x), (number * size + row) * size), row_of(work, row), size)
        sign = 1.0
        for step in range(0 if is_triangular else size):
            best = step
            for row in range(step + 1, size):
                best = row if abs(work[order[row], step]) > abs(work[order[best], step]) else best
            sign = sign if best == step else -sign
            order[step], order[best] = order[best], order[step]
            top = row_of(work, order[step])
            for row in range(step + 1, size):
                own = row_of(work, order[row])
                multiples[order[row], step] = multiple = own[step] / top[step] if top[step] else 0.0
                for column in range(step - step % LANES, offset, LANES):
                    store(load(own, column) - load(top, column) * multiple, own, column)
        for row in range(size):
            pivots[number, row] = work[order[row], row] * (1.0 if row else sign)
        for column in range(0, width, LANES):
            solved, step = after(pointer(work), offset), work.shape[1]
            given, left = after(pointer(y), number * size * width + column), width - column
            for row in range(size):
                values = load_some(given, order[row] * width, left)
                stop = 0 if is_triangular else row
                store(less_rows(values, row_of(multiples, order[row]), solved, step, 0, stop), solved, row * step)
            for row in range(size - 1, -1, -1):
                own = row_of(work, order[row])
                values = less_rows(load(solved, row * step), own, solved, step, row + 1, size) * (1 / own[row])
                store(values, solved, row * step)
                store_some(values, given, row * width, left)
    release(work)
    release(multiples)


@inlined
def copy_row(source: Pointer, target: Pointer, length: int) -> None:
    for column in range(0, length, LANES):
        store(load_some(source, column, length - column), target, column)


@inlined
def less_rows(total: Any, factors: Pointer, rows: Pointer, step: int, first: int, stop: int) -> Any:
    """Two sums take turns, which hides the latency of each."""
    other = filled(rows, 0)
    for term in range(first, stop):
        total, other = other, total - load(rows, term * step) * factors[term]
    return total + other
