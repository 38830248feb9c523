"""The steps of a recurrent layer, forwards and backwards, with the weights packed once.

Arrays are [step, sample, size], and the states have the initial ones as a step before the first. `samples` is the run
of samples to work on. `bfloat16` is None, or True if the weights hold pairs.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops import cells, gates
from dist_engine_ops.loops.bfloat16 import as_operand, pair_columns
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release, row_of
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.products import multiply, pack, pack_transposed, whole_panels
from dist_engine_ops.loops.vectors import choose, filled, load_some, store_some

step, step_gradient = inlined(cells.step), inlined(cells.step_gradient)
# Over many steps a gradient fades into the subnormal numbers, on which some processors are a hundred times slower.
# So it counts as zero within this factor of them.
SUBNORMAL_MARGIN = 2**26


@inlined
def at(array: Array, time: int, sample: int) -> Pointer:
    return after(pointer(array), (time * array.shape[1] + sample) * array.shape[2])


@inlined
def load_gates(row: Pointer, column: int, size: int, count: int) -> Any:
    """A vector from each of the `count` gates of a row."""
    left = size - column
    first = load_some(row, column, left)
    if count == 1:
        return first, first, first, first
    second, third = load_some(row, column + size, left), load_some(row, column + 2 * size, left)
    return first, second, third, load_some(row, column + (count - 1) * size, left)


@inlined
def store_gates(values: Any, row: Pointer, column: int, size: int, count: int) -> None:
    left = size - column
    store_some(values[0], row, column, left)
    if count > 1:
        store_some(values[1], row, column + size, left)
        store_some(values[2], row, column + 2 * size, left)
        store_some(values[3], row, column + (count - 1) * size, left)


@inlined
def with_bias(row: Pointer, bias: Pointer, column: int, size: int, count: int) -> Any:
    one, other = load_gates(row, column, size, count), load_gates(bias, column, size, count)
    return one[0] + other[0], one[1] + other[1], one[2] + other[2], one[3] + other[3]


@subroutine
def space_for(weight: Array, height: int, longest: int, like: Array) -> Any:
    """What `product` needs for `height` rows and sizes up to `longest`: panels, rounded rows, tables and zeros."""
    padding = whole_panels(1, pointer(weight)) * longest
    panels = np.empty(weight.size + padding + CACHE_LINE, weight.dtype)
    tables, zeros = np.empty(2 * height + longest, np.int64), np.empty(longest, like.dtype)
    for index in range(longest):
        tables[2 * height + index], zeros[index] = index, 0
    return panels, np.empty(height * longest, like.dtype), tables, zeros


@subroutine
def product(rows: Pointer, sizes: Any, space: Any, result: Pointer, adds: np.bool_, bfloat16: Any) -> None:
    """`result = rows @ panels`, or with `adds` `+=`, for dense matrices. `sizes` are the height, depth and width."""
    (height, depth, width), (panels, rounded, tables, zeros) = sizes, space
    if bfloat16 is not None:
        pair_columns(rows, depth, height, depth, as_operand(pointer(rounded), bfloat16), (depth + 1) // 2)
        rows, depth = pointer(rounded), (depth + 1) // 2
    for row in range(height):
        tables[row], tables[height + row] = row * depth, row * width
    left = as_operand(rows, bfloat16), pointer(tables), height, after(pointer(tables), 2 * height), depth
    target = result, after(pointer(tables), height), pointer(zeros), adds
    multiply(left, (aligned(pointer(panels)), depth, width), target)


@inlined
def copy_row(source: Pointer, target: Pointer, size: int) -> None:
    for column in range(0, size, LANES):
        store_some(load_some(source, column, size - column), target, column, size - column)


@loop
def sweep(
    samples: Array, from_hidden: Array, arrays: Any, running: Array, weights: Any, biases: Any, kind: int, bfloat16: Any
) -> None:
    """`from_hidden` has the first step's product for these samples. The projection is transposed, or else empty."""
    (from_input, kept, unprojected, hiddens, cell_states), (weight, projection) = arrays, weights
    first, count, size, outputs = samples[0], len(samples), cell_states.shape[2], hiddens.shape[2]
    width, gate_count, kept_count = from_input.shape[2], cells.GATES[kind], cells.KEPT[kind]
    space, projection_space = space_for(weight, count, width, kept), space_for(projection, count, size, kept)
    if len(kept) > 1:
        pack_transposed(pointer(weight), weight.shape[1], weight.shape[1], width, aligned(pointer(space[0])))
    depth, no = projection.shape[1], np.bool_(False)
    pack_transposed(pointer(projection), depth, depth, len(projection), aligned(pointer(projection_space[0])))
    for time in range(len(kept)):
        if time:
            product(at(hiddens, time, first), (count, outputs, width), space, pointer(from_hidden), no, bfloat16)
        for sample in range(first, first + count):
            input_row, hidden_row = at(from_input, time, sample), row_of(from_hidden, sample - first)
            for column in range(0, size, LANES):
                left = size - column
                input_sums = with_bias(input_row, pointer(biases[0]), column, size, gate_count)
                hidden_sums = with_bias(hidden_row, pointer(biases[1]), column, size, gate_count)
                cell = load_some(at(cell_states, time, sample), column, left)
                hidden, cell, values = step(gates, kind, input_sums, hidden_sums, cell)
                store_gates(values, at(kept, time, sample), column, size, kept_count)
                store_some(hidden, at(unprojected, time, sample), column, left)
                store_some(cell, at(cell_states, time + 1, sample), column, left)
        if len(projection):
            result = at(hiddens, time + 1, first)
            product(at(unprojected, time, first), (count, size, outputs), projection_space, result, no, bfloat16)
        for sample in range(first, first + count):
            if not running[time, sample]:
                copy_row(at(hiddens, time, sample), at(hiddens, time + 1, sample), outputs)
                copy_row(at(cell_states, time, sample), at(cell_states, time + 1, sample), size)
    release((space, projection_space))


@inlined
def flushed(values: Any, least: float) -> Any:
    return choose(choose(values < 0, 0 - values, values) < least, 0, values)


@loop
def sweep_gradient(
    samples: Array,
    hidden_grads: Array,
    cell_grads: Array,
    arrays: Any,
    running: Array,
    weights: Any,
    kind: int,
    bfloat16: Any,
) -> None:
    """Takes the states' gradients of these samples back from the last step, except for the first step's product.

    `grads` comes as the outputs' gradient, and leaves as that of each step's new hidden values.
    """
    (grads, kept, cell_states, input_slopes, hidden_slopes), (weight, projection) = arrays, weights
    first, count, size, outputs = samples[0], len(samples), cell_states.shape[2], grads.shape[2]
    width, gate_count, kept_count = input_slopes.shape[2], cells.GATES[kind], cells.KEPT[kind]
    space, projection_space = space_for(weight, count, width, kept), space_for(projection, count, size, kept)
    if len(kept) > 1:
        pack(pointer(weight), outputs, len(weight), outputs, aligned(pointer(space[0])))
    pack(pointer(projection), size, len(projection), size, aligned(pointer(projection_space[0])))
    spare, zeros = np.empty(count * size, kept.dtype), filled(pointer(kept), 0)
    least = np.finfo(kept.dtype).tiny * SUBNORMAL_MARGIN
    for time in range(len(kept) - 1, -1, -1):
        for sample in range(first, first + count):
            carried, row = row_of(hidden_grads, sample - first), at(grads, time, sample)
            for column in range(0, outputs, LANES):
                left = outputs - column
                total = zeros
                if running[time, sample]:
                    total = flushed(load_some(row, column, left) + load_some(carried, column, left), least)
                    store_some(zeros, carried, column, left)
                store_some(total, row, column, left)
        unprojected = at(grads, time, first)
        if len(projection):
            product(unprojected, (count, outputs, size), projection_space, pointer(spare), np.bool_(False), bfloat16)
            unprojected = pointer(spare)
        for sample in range(first, first + count):
            carried, row = row_of(cell_grads, sample - first), after(unprojected, (sample - first) * size)
            for column in range(0, size, LANES):
                left = size - column
                changed = left if running[time, sample] else 0
                of_input, of_hidden, of_cell = step_gradient(
                    gates,
                    kind,
                    load_gates(at(kept, time, sample), column, size, kept_count),
                    load_some(at(cell_states, time, sample), column, left),
                    load_some(at(cell_states, time + 1, sample), column, left),
                    load_some(row, column, left),
                    load_some(carried, column, changed),
                )
                store_some(flushed(of_cell, least), carried, column, changed)
                store_gates(of_input, at(input_slopes, time, sample), column, size, gate_count)
                if kind == cells.GRU:
                    store_gates(of_hidden, at(hidden_slopes, time, sample), column, size, gate_count)
        if time:
            rows = at(hidden_slopes, time, first)
            product(rows, (count, width, outputs), space, pointer(hidden_grads), np.bool_(True), bfloat16)
    release((space, projection_space, spare))
