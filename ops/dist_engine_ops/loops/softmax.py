"""Softmax along the rows of a matrix."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from dist_engine_ops.arrays import Array
from dist_engine_ops.loops.compiler import inlined, intrinsic, loop, summing_loop
from dist_engine_ops.loops.exponential import exp
from dist_engine_ops.loops.vectors import VECTOR_BYTES, load


@intrinsic
def larger_lanes(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, second), generate


@intrinsic
def largest_lane(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, vector_type = f"llvm.vector.reduce.fmax.v{vector.lanes}f{vector.element.bitwidth}", arguments[0].type
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector_type.element, [vector_type]), name
        )
        return builder.call(function, arguments)

    return vector.element(vector), generate


@inlined
def row_maximum(x: Array, row: int) -> Any:
    """Unspecified if the row holds NaN. LLVM vectorises a maximum by itself only where it may assume there is none."""
    columns, lanes = x.shape[1], VECTOR_BYTES // x.itemsize
    if columns < lanes:
        largest = x[row, 0]
        for column in range(1, columns):
            largest = max(largest, x[row, column])
        return largest
    best = load(x, (row + 1) * columns - lanes)
    for column in range(0, columns - lanes, lanes):
        best = larger_lanes(best, load(x, row * columns + column))
    return largest_lane(best)


@summing_loop
def softmax(x: Array, output: Array) -> None:
    rows, columns = x.shape
    for row in range(rows):
        largest, total = row_maximum(x, row), x.dtype.type(0)
        for column in range(columns):
            weight = exp(x[row, column] - largest)
            output[row, column] = weight
            total += weight
        inverse = x.dtype.type(1) / total
        for column in range(columns):
            output[row, column] *= inverse


@summing_loop
def softmax_gradient(grad: Array, output: Array, result: Array) -> None:
    rows, columns = grad.shape
    for row in range(rows):
        expected = grad.dtype.type(0)
        for column in range(columns):
            expected += grad[row, column] * output[row, column]
        for column in range(columns):
            result[row, column] = output[row, column] * (grad[row, column] - expected)


@loop
def hide_future(first_query: int, scores: Array) -> None:
    """In [matrices, queries, keys], put minus infinity wherever the key comes after the query."""
    for matrix, query in np.ndindex(scores.shape[:2]):
        scores[matrix, query, first_query + query + 1 :] = -np.inf
