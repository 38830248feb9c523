"""Attention, one head of one sample at a time.

Queries go in stripes, whose scores stay in the cache, and a causal stripe skips the keys that it cannot see. An operand
is a flat array with its steps between samples, times and heads. `sizes` are heads, queries, keys and both head sizes.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release
from dist_engine_ops.loops.processor import TILE_ROWS
from dist_engine_ops.loops.products import multiply, pack, pack_transposed, panel_width, whole_panels, whole_vectors
from dist_engine_ops.loops.softmax import softmax_row, softmax_row_gradient

STRIPE = 2 * TILE_ROWS
BLOCK = 8 * STRIPE  # The queries whose share of the keys' and values' gradients is added at once.
Operand = tuple[Array, int, int, int]


@inlined
def head_of(operand: Operand, number: int, heads: int) -> tuple[Pointer, int]:
    """A matrix: where it starts, and the step between its rows."""
    array, sample_step, time_step, head_step = operand
    return after(pointer(array), number // heads * sample_step + number % heads * head_step), time_step


@inlined
def from_row(matrix: Any, row: int) -> tuple[Pointer, int]:
    return after(matrix[0], row * matrix[1]), matrix[1]


@subroutine
def stripe_product(left: Any, height: int, depths: Any, right: Any, result: Any, adds: np.bool_, aids: Any) -> None:
    """`left` and `result` are matrices of at most STRIPE rows. `depths` is a table of offsets and its length.

    `adds` is NumPy's boolean because Numba would compile this once more for each of Python's two constants.
    """
    tables, zeros = aids
    for row in range(height):
        tables[row], tables[STRIPE + row] = row * left[1], row * result[1]
    multiply((left[0], tables, height, depths[0], depths[1]), right, (result[0], after(tables, STRIPE), zeros, adds))


@subroutine
def weigh(query: Any, first: int, keys: Pointer, weights: Any, settings: Any, aids: Any) -> tuple[int, int]:
    """Fill a stripe's weights. Returns how many queries it has, and how many keys any of them sees."""
    (_, queries, key_count, size, _), scale, causal, counting = settings
    height = min(STRIPE, queries - first)
    seen = min(key_count, first + height) if causal else key_count
    right = keys, size, whole_vectors(seen)
    stripe_product(from_row(query, first), height, (counting, size), right, weights, np.bool_(False), aids)
    for row in range(height):
        scores = from_row(weights, row)[0]
        softmax_row(scores, min(seen, first + row + 1) if causal else seen, whole_vectors(seen), scale, scores)
    return height, seen


@inlined
def offsets(count: int, step: int) -> Array:
    table = np.empty(count, np.int64)
    for index in range(count):
        table[index] = index * step
    return table


@loop
def attend(numbers: Array, inputs: Any, output: Operand, sizes: Any, scale: float, causal: bool) -> None:
    """`numbers` count heads through the batch. `inputs` are the query, key and value."""
    (heads, queries, key_count, size, value_size), like = sizes, pointer(output[0])
    width, longest = whole_panels(key_count, like), whole_panels(max(key_count, size, value_size), like)
    scratch = np.empty(width * (size + whole_panels(value_size, like) + STRIPE) + CACHE_LINE, output[0].dtype)
    keys = aligned(pointer(scratch))
    weights, values = (after(keys, width * size), width), after(keys, width * (size + STRIPE))
    counting, tables, zeros = offsets(longest, 1), np.empty(2 * STRIPE, np.int64), np.zeros(longest, scratch.dtype)
    settings, aids = (sizes, scale, causal, pointer(counting)), (pointer(tables), pointer(zeros))
    for number in numbers:
        query, result = head_of(inputs[0], number, heads), head_of(output, number, heads)
        pack_transposed(*head_of(inputs[1], number, heads), size, key_count, keys)
        pack(*head_of(inputs[2], number, heads), key_count, value_size, values)
        for first in range(0, queries, STRIPE):
            height, seen = weigh(query, first, keys, weights, settings, aids)
            depths, right = (pointer(counting), seen), (values, key_count, value_size)
            stripe_product(weights, height, depths, right, from_row(result, first), np.bool_(False), aids)
    release((scratch, counting, tables, zeros))


@subroutine
def add_transposed_product(left: Any, right: Any, result: Any, block: Any, causal: bool, aids: Any) -> None:
    """Add `left.T @ right` for a block of queries. `left` has a column for each key, and `right` ends in its width."""
    (first, count, seen, row_offsets, panels), (matrix, width) = block, right
    pack(*from_row(matrix, first), count, width, panels)
    for key in range(0, seen, STRIPE):
        blind = max(key - first, 0) if causal else 0  # The queries before this stripe of keys.
        depths, visible = (after(row_offsets, blind), count - blind), after(panels, blind * panel_width(panels))
        height, target = min(STRIPE, seen - key), from_row(result, key)
        stripe_product((after(left[0], key), 1), height, depths, (visible, count, width), target, np.bool_(True), aids)


@loop
def attend_gradient(
    numbers: Array, grad: Operand, inputs: Any, results: Any, sizes: Any, scale: float, causal: bool
) -> None:
    """Writes the query's gradient, and adds to the key's and the value's."""
    (heads, queries, key_count, size, value_size), like = sizes, pointer(grad[0])
    width, breadth = whole_panels(key_count, like), whole_panels(max(size, value_size), like)
    step = width + panel_width(like)  # A column of the weights must not fall on one set of the cache.
    scratch = np.empty(3 * width * breadth + BLOCK * (2 * step + breadth) + CACHE_LINE, grad[0].dtype)
    keys_across = aligned(pointer(scratch))
    keys_down, values = after(keys_across, width * breadth), after(keys_across, 2 * width * breadth)
    weights = after(values, width * breadth), step
    slopes, panels = from_row(weights, BLOCK), from_row(weights, 2 * BLOCK)[0]
    counting, row_offsets = offsets(max(width, breadth), 1), offsets(BLOCK, step)
    tables, zeros = np.empty(2 * STRIPE, np.int64), np.zeros(max(width, breadth), scratch.dtype)
    settings, aids, no = (sizes, scale, causal, pointer(counting)), (pointer(tables), pointer(zeros)), np.bool_(False)
    for number in numbers:
        query, key = head_of(inputs[0], number, heads), head_of(inputs[1], number, heads)
        grads, query_result = head_of(grad, number, heads), head_of(results[0], number, heads)
        pack_transposed(*key, size, key_count, keys_across)
        pack(*key, key_count, size, keys_down)
        pack_transposed(*head_of(inputs[2], number, heads), value_size, key_count, values)
        for start in range(0, queries, BLOCK):
            count, seen = min(BLOCK, queries - start), 0
            for first in range(start, start + count, STRIPE):
                own_weights, own_slopes = from_row(weights, first - start), from_row(slopes, first - start)
                height, seen = weigh(query, first, keys_across, own_weights, settings, aids)
                depths, right = (pointer(counting), value_size), (values, value_size, whole_vectors(seen))
                stripe_product(from_row(grads, first), height, depths, right, own_slopes, no, aids)
                for row in range(height):
                    slope = from_row(own_slopes, row)[0]
                    softmax_row_gradient(slope, from_row(own_weights, row)[0], whole_vectors(seen), scale, slope)
                depths, right = (pointer(counting), seen), (keys_down, key_count, size)
                stripe_product(own_slopes, height, depths, right, from_row(query_result, first), no, aids)
            block = start, count, seen, pointer(row_offsets), panels
            add_transposed_product(slopes, (query, size), head_of(results[1], number, heads), block, causal, aids)
            add_transposed_product(
                weights, (grads, value_size), head_of(results[2], number, heads), block, causal, aids
            )
    release((scratch, counting, row_offsets, tables, zeros))
