"""Attention, one head of one sample at a time.

Queries go in stripes, whose scores stay in the cache, and a stripe skips the last keys if it sees none of them.
An operand is a flat array with its steps between samples, times and heads.

`settings` are the sizes (heads, queries, keys and both head sizes), the scale, whether it is causal, the mask and its
floor. A mask's number is added to a score, or takes its place if it is at the floor or below.
`dropping` is the draw, the number of the first weight, and the numbers' steps between samples, heads, queries and keys.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.dropout import drop_row
from dist_engine_ops.loops.exponential import exp
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release
from dist_engine_ops.loops.processor import LANES, TILE_ROWS
from dist_engine_ops.loops.products import pack, pack_transposed, panel_width, whole_panels, whole_vectors
from dist_engine_ops.loops.small_products import multiply
from dist_engine_ops.loops.vectors import (
    choose,
    filled,
    first_lanes,
    largest_lane,
    load,
    load_some,
    store,
    store_some,
    sum_of_lanes,
)

STRIPE = 2 * TILE_ROWS
BLOCK = 8 * STRIPE  # The queries whose share of the keys' and values' gradients is added at once.
ONE = np.intp(1)  # For a plain 1, Numba would compile `multiply` once more.
Operand = tuple[Array, int, int, int]


@inlined
def head_of(operand: Operand, number: int, heads: int) -> tuple[Pointer, int]:
    """A matrix: where it starts, and the step between its rows."""
    array, sample_step, time_step, head_step = operand
    return after(pointer(array), number // heads * sample_step + number % heads * head_step), time_step


@inlined
def from_row(matrix: Any, row: int) -> tuple[Pointer, int]:
    return after(matrix[0], row * matrix[1]), matrix[1]


@inlined
def stripe_product(left: Any, right: Any, result: Any, sizes: Any) -> None:
    multiply((left[0], left[1], ONE), right, result, sizes, np.bool_(False), None)


@subroutine
def keys_in_sight(number: int, first: int, height: int, settings: Any) -> int:
    """A count of keys after which the mask hides all from these queries."""
    (heads, _, key_count, _, _), _, _, mask, _ = settings
    if not len(mask[0]):
        return int(key_count)
    start, step = from_row(head_of(mask, number, heads), first)
    for column in range(whole_vectors(key_count) - LANES, -1, -LANES):
        shown = filled(start, 0)
        for row in range(height if step else 1):
            shown = choose(load_some(start, row * step + column, key_count - column) == -np.inf, shown, 1)
        if largest_lane(choose(first_lanes(key_count - column), shown, 0)):
            return int(min(column + LANES, key_count))
    return int(key_count)  # Queries that see nothing still pass a NaN on.


@inlined
def weigh_row(scores: Pointer, visible: int, width: int, mask_row: Pointer, settings: Any) -> None:
    """Turn the `visible` scores into weights, which zeros follow up to `width`."""
    _, scale, _, mask, floor = settings
    best, totals, is_masked = filled(scores, -np.inf), filled(scores, 0), len(mask[0]) > 0
    for column in range(0, width, LANES):
        values = load(scores, column) * scale
        if is_masked:
            added = load_some(mask_row, column, visible - column)
            values = choose(added <= floor, added, values + added)
        if column + LANES > visible:
            values = choose(first_lanes(visible - column), values, -np.inf)
        store(values, scores, column)
        best = choose(values > best, values, best)
    largest = largest_lane(best)
    sees_nothing = is_masked and largest == -np.inf
    shift = filled(scores, 0 if sees_nothing else largest)
    for column in range(0, width, LANES):
        weights = exp(load(scores, column) - shift)
        store(weights, scores, column)
        totals += weights
    total = sum_of_lanes(totals)
    inverse = filled(scores, total if sees_nothing else 1 / total)
    for column in range(0, width, LANES):
        store(load(scores, column) * inverse, scores, column)


@subroutine
def weigh(query: Any, stripe: Any, keys: Pointer, weights: Any, settings: Any) -> int:
    """Fill a stripe's weights. Returns how many keys any of its queries sees."""
    (heads, _, _, size, _), _, causal, mask, _ = settings
    number, first, height, in_sight = stripe
    seen = min(in_sight, first + height) if causal else in_sight
    stripe_product(from_row(query, first), (keys, size), weights, (height, size, whole_vectors(seen)))
    for row in range(height):
        visible = min(seen, first + row + 1) if causal else seen
        mask_row = from_row(head_of(mask, number, heads), first + row)[0]
        weigh_row(from_row(weights, row)[0], visible, whole_vectors(seen), mask_row, settings)
    return int(seen)


@subroutine
def drop(matrix: Any, stripe: Any, seen: int, heads: int, dropping: Any) -> None:
    (number, first, height, _), (draw, start, (sample_step, head_step, query_step, key_step)) = stripe, dropping
    if not key_step:
        return
    start += number // heads * sample_step + number % heads * head_step
    for row in range(height):
        values = from_row(matrix, row)[0]
        drop_row(values, values, whole_vectors(seen), start + (first + row) * query_step, key_step, draw)


@subroutine
def through_softmax(slopes: Any, weights: Any, stripe: Any, seen: int, settings: Any, mask_grad: Array) -> None:
    """Turn the gradient of a stripe's weights into that of its products. `mask_grad` is empty if it is not wanted."""
    (heads, queries, key_count, _, _), scale, _, mask, floor = settings
    number, first, height, _ = stripe
    for row in range(height):
        slope, weight = from_row(slopes, row)[0], from_row(weights, row)[0]
        products = filled(slope, 0)
        for column in range(0, seen, LANES):
            products += load(slope, column) * load(weight, column)
        expected = sum_of_lanes(products)
        attends_evenly = floor > -np.inf and from_row(head_of(mask, number, heads), first + row)[0][0] == floor
        factor, place = filled(slope, 0 if attends_evenly else scale), (number * queries + first + row) * key_count
        for column in range(0, seen, LANES):
            values = load(weight, column) * (load(slope, column) - expected)
            store(values * factor, slope, column)
            if len(mask_grad):
                store_some(values, pointer(mask_grad), place + column, seen - column)


@loop
def attend(numbers: Array, inputs: Any, output: Operand, settings: Any, dropping: Any) -> None:
    """`numbers` count heads through the batch. `inputs` are the query, key and value."""
    (heads, queries, key_count, size, value_size), like = settings[0], pointer(output[0])
    width = whole_panels(key_count, like)
    scratch = np.empty(width * (size + whole_panels(value_size, like) + STRIPE) + CACHE_LINE, output[0].dtype)
    keys = aligned(pointer(scratch))
    weights, values = (after(keys, width * size), width), after(keys, width * (size + STRIPE))
    for number in numbers:
        query, result = head_of(inputs[0], number, heads), head_of(output, number, heads)
        pack_transposed(*head_of(inputs[1], number, heads), size, key_count, keys)
        pack(*head_of(inputs[2], number, heads), key_count, value_size, values)
        for first in range(0, queries, STRIPE):
            height = min(STRIPE, queries - first)
            stripe = number, first, height, keys_in_sight(number, first, height, settings)
            seen = weigh(query, stripe, keys, weights, settings)
            drop(weights, stripe, seen, heads, dropping)
            stripe_product(weights, (values, key_count), from_row(result, first), (height, seen, value_size))
    release(scratch)


@subroutine
def add_transposed_product(left: Any, right: Any, result: Any, block: Any, causal: bool) -> None:
    """Add `left.T @ right` for a block of queries. `left` has a column for each key, and `right` ends in its width."""
    (first, count, seen, panels), (matrix, width) = block, right
    pack(*from_row(matrix, first), count, width, panels)
    for key in range(0, seen, STRIPE):
        blind = max(key - first, 0) if causal else 0  # The queries before this stripe of keys.
        columns = after(left[0], blind * left[1] + key), ONE, left[1]
        visible = after(panels, blind * panel_width(panels))
        sizes = min(STRIPE, seen - key), count - blind, width
        multiply(columns, (visible, count), from_row(result, key), sizes, np.bool_(True), None)


@loop
def attend_gradient(numbers: Array, inputs: Any, gradients: Any, settings: Any, dropping: Any) -> None:
    """Writes the gradients of the query and the mask, and adds to the key's and the value's."""
    (grad, results, mask_grad), causal = gradients, settings[2]
    (heads, queries, key_count, size, value_size), like = settings[0], pointer(grad[0])
    width, breadth = whole_panels(key_count, like), whole_panels(max(size, value_size), like)
    step = width + panel_width(like)  # A column of the weights must not fall on one set of the cache.
    scratch = np.empty(3 * width * breadth + BLOCK * (2 * step + breadth) + CACHE_LINE, grad[0].dtype)
    keys_across = aligned(pointer(scratch))
    keys_down, values = after(keys_across, width * breadth), after(keys_across, 2 * width * breadth)
    weights = after(values, width * breadth), step
    slopes, panels = from_row(weights, BLOCK), from_row(weights, 2 * BLOCK)[0]
    for number in numbers:
        query, key = head_of(inputs[0], number, heads), head_of(inputs[1], number, heads)
        grads, query_result = head_of(grad, number, heads), head_of(results[0], number, heads)
        pack_transposed(*key, size, key_count, keys_across)
        pack(*key, key_count, size, keys_down)
        pack_transposed(*head_of(inputs[2], number, heads), value_size, key_count, values)
        for start in range(0, queries, BLOCK):
            count = min(BLOCK, queries - start)
            seen = in_sight = keys_in_sight(number, start, count, settings)
            for first in range(start, start + count, STRIPE):
                own_weights, own_slopes = from_row(weights, first - start), from_row(slopes, first - start)
                height = min(STRIPE, queries - first)
                stripe = number, first, height, in_sight
                seen = weigh(query, stripe, keys_across, own_weights, settings)
                sizes = height, value_size, whole_vectors(seen)
                stripe_product(from_row(grads, first), (values, value_size), own_slopes, sizes)
                drop(own_slopes, stripe, seen, heads, dropping)
                through_softmax(own_slopes, own_weights, stripe, seen, settings, mask_grad)
                drop(own_weights, stripe, seen, heads, dropping)
                stripe_product(own_slopes, (keys_down, key_count), from_row(query_result, first), (height, seen, size))
            block = start, count, seen, panels
            add_transposed_product(slopes, (query, size), head_of(results[1], number, heads), block, causal)
            add_transposed_product(weights, (grads, value_size), head_of(results[2], number, heads), block, causal)
    release(scratch)
