"""The passes of low-rank compression over a matrix. Each factor has one row for each rank of the approximation.

What only one worker needs may be summed in any order. What all workers compute alike is rounded as written, so that
every processor gives the same bits.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import fusing_loop, inlined, loop, reordering_loop

GROUP = 4  # Rows that share one pass over a line. A last group is filled up by repeating a row, with a weight of zero.
NOISE = 256  # A product's rounding, in units of the last place of its largest terms. Orthonormalising magnifies it.


@inlined
def weight(weights: Array, index: int) -> Any:
    return weights[index] if index < len(weights) else weights.dtype.type(0)


@inlined
def group_of(rows: Array, first: int) -> tuple[Array, Array, Array, Array]:
    last = len(rows) - 1
    return rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)], rows[min(first + 3, last)]


@inlined
def add_rows(line: Array, weights: Array, rows: Array, sign: int) -> None:
    """line += sign * (weights @ rows)"""
    for first in range(0, len(rows), GROUP):
        a, b, c, d = group_of(rows, first)
        unit = weights.dtype.type(sign)
        p, q = unit * weight(weights, first), unit * weight(weights, first + 1)
        r, s = unit * weight(weights, first + 2), unit * weight(weights, first + 3)
        for index in range(len(line)):
            line[index] += p * a[index] + q * b[index] + r * c[index] + s * d[index]


@inlined
def noise_of(right: Array) -> Array:
    """For each column of a product with this factor, and for weights of 1."""
    noise = np.zeros(right.shape[1], right.dtype)
    unit = right.dtype.type(NOISE * np.finfo(right.dtype).eps)
    for rank in range(len(right)):
        for index in range(len(noise)):
            noise[index] = max(noise[index], abs(right[rank, index]) * unit)
    return noise


@inlined
def clear_noise(line: Array, weights: Array, noise: Array) -> None:
    """What should be zero must be: Adam would turn its rounding, which depends on the workers, into a full step."""
    largest = zero = line.dtype.type(0)
    for rank in range(len(weights)):
        largest = max(largest, abs(weights[rank]))
    for index in range(len(line)):
        line[index] = zero if abs(line[index]) < largest * noise[index] else line[index]


@reordering_loop
def add_and_project(matrix: Array, error: Array, right: Array, left: Array) -> None:
    """matrix += error, and then left = right @ matrix.T"""
    for row in range(len(matrix)):
        line, earlier = matrix[row], error[row]
        for index in range(len(line)):
            line[index] += earlier[index]
        for first in range(0, len(right), GROUP):
            a, b, c, d = group_of(right, first)
            p = q = r = s = matrix.dtype.type(0)
            for index in range(len(line)):
                p += line[index] * a[index]
                q += line[index] * b[index]
                r += line[index] * c[index]
                s += line[index] * d[index]
            for offset, total in enumerate((p, q, r, s)):
                if first + offset < len(left):
                    left[first + offset, row] = total


@fusing_loop
def project_back(matrix: Array, left: Array, right: Array) -> None:
    """right += left @ matrix"""
    for first in range(0, len(matrix), GROUP):
        for rank in range(len(right)):
            add_rows(right[rank], left[rank, first : first + GROUP], matrix[first : first + GROUP], 1)


@fusing_loop
def subtract_product(matrix: Array, left: Array, right: Array, error: Array) -> None:
    """error = matrix - left.T @ right"""
    noise = noise_of(right)
    for row in range(len(matrix)):
        line, source = error[row], matrix[row]
        for index in range(len(line)):
            line[index] = source[index]
        add_rows(line, left[:, row], right, -1)
        clear_noise(line, left[:, row], noise)


@loop
def product(left: Array, right: Array, matrix: Array) -> None:
    """matrix = left.T @ right"""
    noise = noise_of(right)
    for row in range(len(matrix)):
        line = matrix[row]
        for index in range(len(line)):
            line[index] = 0
        add_rows(line, left[:, row], right, 1)
        clear_noise(line, left[:, row], noise)


@inlined
def dot(first: Array, second: Array) -> float:
    p = q = r = s = 0.0
    whole = len(first) - len(first) % GROUP
    for index in range(0, whole, GROUP):
        p += first[index] * second[index]
        q += first[index + 1] * second[index + 1]
        r += first[index + 2] * second[index + 2]
        s += first[index + 3] * second[index + 3]
    for index in range(whole, len(first)):
        p += first[index] * second[index]
    return p + q + r + s


@loop
def orthonormalize(rows: Array, share: float, kept: Array) -> None:
    """Gram-Schmidt in float64. A row becomes zero if no more is left of it than this share of the longest."""
    least = 0.0
    for row in range(len(rows)):
        least = max(least, share * np.sqrt(dot(rows[row], rows[row])))
    for row in range(len(rows)):
        line = rows[row]
        for earlier in range(row):
            other = rows[earlier]
            along = dot(line, other)
            for index in range(len(line)):
                line[index] -= along * other[index]
        norm = np.sqrt(dot(line, line))
        kept[row] = not norm <= least  # NaN is kept, to be noticed.
        factor = 1 / norm if kept[row] else 0.0
        for index in range(len(line)):
            line[index] *= factor
