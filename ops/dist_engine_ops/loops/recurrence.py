"""The steps of a recurrent layer, forwards and backwards, with the weights packed once.

Arrays are [step, sample, size], and the states have the initial ones as a step before the first. `samples` is the run
of samples to work on. `bfloat16` is None, or True if the weights hold pairs.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops import gates
from dist_engine_ops.loops.bfloat16 import as_operand, pair_columns
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release, row_of
from dist_engine_ops.loops.processor import TILE_ROWS
from dist_engine_ops.loops.products import pack, pack_transposed, whole_panels
from dist_engine_ops.loops.small_products import multiply, multiply_row

LONE_ROWS = 2  # So few rows beyond the whole tiles are multiplied one by one.


@inlined
def at(array: Array, time: int, sample: int) -> Pointer:
    return after(pointer(array), (time * array.shape[1] + sample) * array.shape[2])


@inlined
def span(array: Array, time: int, samples: Array) -> tuple[Pointer, int]:
    return at(array, time, samples[0]), len(samples) * array.shape[2]


@subroutine
def space_for(weight: Array, height: int, longest: int, like: Array) -> tuple[Array, Array]:
    """For a weight's panels, and for `height` rows in bfloat16. No size is above `longest`."""
    padding = whole_panels(1, pointer(weight)) * longest
    return np.empty(weight.size + padding + CACHE_LINE, like.dtype), np.empty(height * longest, like.dtype)


@inlined
def panels_of(space: Any, bfloat16: Any) -> Pointer:
    return as_operand(aligned(pointer(space[0])), bfloat16)


@subroutine
def product(rows: Pointer, sizes: Any, space: Any, result: Pointer, adds: np.bool_, coming: Any, bfloat16: Any) -> None:
    """`multiply` for dense matrices."""
    height, depth, width = sizes
    if bfloat16 is not None:
        pair_columns(rows, depth, height, depth, as_operand(pointer(space[1]), bfloat16), (depth + 1) // 2)
        rows, depth = pointer(space[1]), (depth + 1) // 2
    if bfloat16 is None:
        while 0 < height % TILE_ROWS <= LONE_ROWS:
            height -= 1
            row, target = after(rows, height * depth), after(result, height * width)
            multiply_row(row, panels_of(space, None), target, depth, width, adds)
    left, right = (as_operand(rows, bfloat16), depth, 1), (panels_of(space, bfloat16), depth)
    multiply(left, right, (result, width), (height, depth, width), adds, coming)


@subroutine
def copy_row(source: Pointer, target: Pointer, size: int) -> None:
    for column in range(size):
        target[column] = source[column]


@subroutine
def move_sums(source: Pointer, target: Pointer, size: int) -> None:
    for column in range(size):
        target[column] += source[column]
        source[column] = 0


@loop
def sweep(
    samples: Array, from_hidden: Array, arrays: Any, running: Array, weights: Any, biases: Any, kind: int, bfloat16: Any
) -> None:
    """`from_hidden` has the first step's product for these samples. The projection is transposed, or else empty."""
    (from_input, kept, unprojected, hiddens, cell_states), (weight, projection) = arrays, weights
    first, count, size, outputs = samples[0], len(samples), cell_states.shape[2], hiddens.shape[2]
    width = from_input.shape[2]
    space, projection_space = space_for(weight, count, width, kept), space_for(projection, count, size, kept)
    if len(kept) > 1:
        pack_transposed(pointer(weight), weight.shape[1], weight.shape[1], width, panels_of(space, bfloat16))
    depth, no = projection.shape[1], np.bool_(False)
    pack_transposed(pointer(projection), depth, depth, len(projection), panels_of(projection_space, bfloat16))
    for time in range(len(kept)):
        coming = (
            span(from_input, time, samples),
            span(kept, time, samples),
            span(cell_states, time + 1, samples),
            span(hiddens, time + 1, samples),
        )
        if time:
            rows, result = at(hiddens, time, first), pointer(from_hidden)
            product(rows, (count, outputs, width), space, result, no, coming, bfloat16)
        for sample in range(first, first + count):
            of_input = at(from_input, time, sample), pointer(biases[0])
            of_hidden = row_of(from_hidden, sample - first), pointer(biases[1])
            results = at(kept, time, sample), at(unprojected, time, sample), at(cell_states, time + 1, sample)
            gates.step(kind, size, (*of_input, *of_hidden, at(cell_states, time, sample), *results))
        if len(projection):
            rows, result = at(unprojected, time, first), at(hiddens, time + 1, first)
            product(rows, (count, size, outputs), projection_space, result, no, coming, bfloat16)
        for sample in range(first, first + count):
            if not running[time, sample]:
                copy_row(at(hiddens, time, sample), at(hiddens, time + 1, sample), outputs)
                copy_row(at(cell_states, time, sample), at(cell_states, time + 1, sample), size)
    release((space, projection_space))


@loop
def sweep_gradient(
    samples: Array, cell_grads: Array, arrays: Any, running: Array, weights: Any, kind: int, bfloat16: Any
) -> Array:
    """Takes these samples' gradients back from the last step, except through the first step's product.

    `grads` is shaped like the hidden values, and each step adds to the one before. Returns the totals of
    `gates.step_gradient`, which are the biases' gradients.
    """
    (grads, kept, cell_states, input_slopes, hidden_slopes), (weight, projection) = arrays, weights
    first, count, size, outputs = samples[0], len(samples), cell_states.shape[2], grads.shape[2]
    width, no = input_slopes.shape[2], np.bool_(False)
    space, projection_space = space_for(weight, count, width, kept), space_for(projection, count, size, kept)
    if len(kept) > 1:
        pack(pointer(weight), outputs, len(weight), outputs, panels_of(space, bfloat16))
    pack(pointer(projection), size, len(projection), size, panels_of(projection_space, bfloat16))
    bias_grads, scratch = np.zeros(2 * width, kept.dtype), np.zeros(2 * width + (2 + count) * size, kept.dtype)
    totals, idle = pointer(scratch), after(pointer(scratch), 2 * width)  # `idle` is for samples that take no step.
    for time in range(len(kept) - 1, -1, -1):
        for sample in range(first, first + count):
            if not running[time, sample]:
                move_sums(at(grads, time + 1, sample), at(grads, time, sample), outputs)
        unprojected, then = at(grads, time + 1, first), time - 1
        coming = (
            span(kept, then, samples),
            span(input_slopes, then, samples),
            span(cell_states, then, samples),
            span(grads, then, samples),
        )
        if len(projection):
            product(unprojected, (count, outputs, size), projection_space, after(idle, 2 * size), no, coming, bfloat16)
            unprojected = after(idle, 2 * size)
        for sample in range(first, first + count):
            cell_grad = old_cell_grad = row_of(cell_grads, sample - first)
            if not running[time, sample]:
                cell_grad, old_cell_grad = idle, after(idle, size)
            saved = at(kept, time, sample), at(cell_states, time, sample), at(cell_states, time + 1, sample)
            state_grads = after(unprojected, (sample - first) * size), cell_grad, old_cell_grad
            slopes = at(input_slopes, time, sample), totals, at(hidden_slopes, time, sample), after(totals, width)
            gates.step_gradient(kind, size, (*saved, *state_grads, *slopes))
        move_sums(totals, pointer(bias_grads), 2 * width)  # Sums of sums round less.
        if time:
            rows, result = at(hidden_slopes, time, first), at(grads, time, first)
            product(rows, (count, width, outputs), space, result, np.bool_(True), coming, bfloat16)
    release((space, projection_space, scratch))
    return bias_grads
