"""Softmax along the rows of a matrix."""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.exponential import exp
from dist_engine_ops.loops.pointers import Pointer, row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import choose, filled, first_lanes, largest_lane, load_some, store_some, sum_of_lanes


@inlined
def scaled(x: Pointer, column: int, visible: int, width: int, scale: float) -> Any:
    values = load_some(x, column, width - column) * scale
    return values if column + LANES <= visible else choose(first_lanes(visible - column), values, -np.inf)


@subroutine
def softmax_row(x: Pointer, visible: int, width: int, scale: float, output: Pointer) -> tuple[Any, Any]:
    """The softmax of `scale * x[:visible]`, and then zeros up to `width`. Returns the largest input and the divisor."""
    best, totals = filled(x, -np.inf), filled(x, 0)
    for column in range(0, visible, LANES):
        values = scaled(x, column, visible, width, scale)
        best = choose(values > best, values, best)
    largest = largest_lane(best)
    for column in range(0, width, LANES):
        weights = exp(scaled(x, column, visible, width, scale) - largest)
        store_some(weights, output, column, width - column)
        totals += weights
    total = sum_of_lanes(totals)
    inverse = filled(x, 1) / total
    for column in range(0, width, LANES):
        store_some(load_some(output, column, width - column) * inverse, output, column, width - column)
    return largest, total


@subroutine
def softmax_row_gradient(grad: Pointer, output: Pointer, width: int, scale: float, result: Pointer) -> None:
    products = filled(grad, 0)
    for column in range(0, width, LANES):
        products += load_some(grad, column, width - column) * load_some(output, column, width - column)
    expected = sum_of_lanes(products)
    for column in range(0, width, LANES):
        left = width - column
        store_some(
            load_some(output, column, left) * scale * (load_some(grad, column, left) - expected), result, column, left
        )


@loop
def softmax(x: Array, output: Array) -> None:
    for row in range(len(x)):
        softmax_row(row_of(x, row), x.shape[1], x.shape[1], x.dtype.type(1), row_of(output, row))


@loop
def softmax_gradient(grad: Array, output: Array, result: Array) -> None:
    for row in range(len(grad)):
        softmax_row_gradient(
            row_of(grad, row), row_of(output, row), grad.shape[1], grad.dtype.type(1), row_of(result, row)
        )
