"""Rounding to bfloat16, and the matrix product of rounded operands.

The processor multiplies bfloat16 numbers in pairs, and adds both products to a float32 sum. So two neighbours along the
summed axis are kept in one int32, and a product of such pairs is the usual one at half the depth. A last number
without a neighbour is paired with zero.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, intrinsic, loop, subroutine
from dist_engine_ops.loops.instructions import PAIR_LANES, Emitter
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release
from dist_engine_ops.loops.processor import BFLOAT16, LANES
from dist_engine_ops.loops.products import multiply, pack_transposed, panel_width
from dist_engine_ops.loops.vectors import Vector, filled, load_some, store_some

BLOCK_ROWS, BLOCK_PAIRS = 512, 256  # A block of the left operand stays in the second-level cache.
SKEW = 16  # Between the lines of a block, which would otherwise all fall on the same sets of the cache.


def emit_rounded(words: Emitter, first: Any, second: Any) -> Any:
    """The bits of two float32 vectors, end to end, rounded to the nearest bfloat16 and ties to even."""
    builder, kind = words.builder, ir.VectorType(ir.IntType(16), 2 * LANES)
    if BFLOAT16 and LANES == PAIR_LANES:
        return words.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", kind, second, first)

    def rounded(vector: Any) -> Any:
        bits = builder.bitcast(vector, words.type)
        odd = builder.and_(builder.lshr(bits, words.constant(16)), words.constant(1))
        nearest = builder.lshr(builder.add(builder.add(bits, words.constant(0x7FFF)), odd), words.constant(16))
        # A carry could turn a NaN into a number.
        return builder.select(builder.fcmp_unordered("uno", vector, vector), words.constant(-1), nearest)

    return builder.trunc(words.shuffle(rounded(first), rounded(second), range(2 * LANES)), kind)


def pairing(order: Sequence[int]) -> Callable[..., Any]:
    def definition(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            words = Emitter(builder, types.int32, LANES)
            halves = emit_rounded(words, *arguments)
            return builder.bitcast(words.shuffle(halves, halves, order), words.type)

        return Vector(types.int32)(Vector(types.float32), Vector(types.float32)), generate

    return intrinsic(definition)


# Each takes two vectors. One pairs neighbouring lanes, and the other each lane of the first with that of the second.
neighbours_paired = pairing(range(2 * LANES))
lanes_paired = pairing([lane + vector * LANES for lane in range(LANES) for vector in (0, 1)])


@inlined
def pairs_in(length: int) -> int:
    return (length + 1) // 2


@subroutine
def pair_columns(matrix: Pointer, step: int, height: int, width: int, pairs: Pointer, pairs_step: int) -> None:
    """The steps are those from one row to the next."""
    for row in range(height):
        source, target = after(matrix, row * step), after(pairs, row * pairs_step)
        for column in range(0, width, 2 * LANES):
            left = width - column
            one, two = load_some(source, column, left), load_some(source, column + LANES, left - LANES)
            store_some(neighbours_paired(one, two), target, column // 2, pairs_in(left))


@subroutine
def pair_rows(matrix: Pointer, step: int, height: int, width: int, pairs: Pointer, pairs_step: int) -> None:
    for row in range(0, height, 2):
        source, target = after(matrix, row * step), after(pairs, row // 2 * pairs_step)
        for column in range(0, width, LANES):
            left = width - column
            below = load_some(source, step + column, left) if row + 1 < height else filled(source, 0)
            store_some(lanes_paired(load_some(source, column, left), below), target, column, left)


@intrinsic
def as_operand(_: Any, start: Any, bfloat16: Any) -> Any:
    """The pointer itself if `bfloat16` is None, and otherwise one to the pairs that have been made in its place."""
    kind = start if bfloat16 == types.none else types.CPointer(types.int32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(kind))

    return kind(start, bfloat16), generate


@inlined
def pair_rows_in_place(matrix: Pointer, step: int, height: int, width: int) -> None:
    pair_rows(matrix, step, height, width, as_operand(matrix, True), step)


@subroutine
def pair_rows_of_panels(panels: Pointer, panel_depth: int, height: int, width: int) -> None:
    across = panel_width(panels)
    for column in range(0, width, across):
        pair_rows_in_place(after(panels, column * panel_depth), across, height, min(across, width - column))


@loop
def pair_along_middle(x: Array, pairs: Array) -> None:
    """Both have three axes."""
    count, length, inner = x.shape
    if inner == 1:
        pair_columns(pointer(x), length, count, length, pointer(pairs), pairs_in(length))
        return
    for index in range(count):
        source, target = after(pointer(x), index * length * inner), after(pointer(pairs), index * pairs[0].size)
        pair_rows(source, inner, length, inner, target, inner)


@inlined
def element(operand: Any, outer: int, inner: int) -> Pointer:
    """An operand is (array, whether the summed axis is the array's last). `inner` counts along that axis."""
    array, across = operand
    return after(pointer(array), outer * array.shape[1] + inner if across else inner * array.shape[1] + outer)


@subroutine
def pack_block(left: Any, first: int, height: int, start: int, depth: int, block: Pointer, tables: Any) -> None:
    """The block keeps the operand's own order, which the tables of its rows and depths then describe."""
    source, step, across = element(left, first, start), left[0].shape[1], left[1]
    rows, depths = tables
    if across:
        pair_columns(source, step, height, depth, block, BLOCK_PAIRS + SKEW)
    else:
        pair_rows(source, step, depth, height, block, BLOCK_ROWS + SKEW)
    for row in range(height):
        rows[row] = row * (BLOCK_PAIRS + SKEW) if across else row
    for pair in range(pairs_in(depth)):
        depths[pair] = pair if across else pair * (BLOCK_ROWS + SKEW)


@subroutine
def pack_panel(right: Any, column: int, width: int, start: int, depth: int, panel: Pointer, spare: Pointer) -> None:
    source, step = element(right, column, start), right[0].shape[1]
    if right[1]:
        pair_columns(source, step, width, depth, spare, BLOCK_PAIRS + SKEW)
        pack_transposed(spare, BLOCK_PAIRS + SKEW, pairs_in(depth), width, panel)
    else:
        pair_rows(source, step, depth, width, panel, panel_width(panel))


@loop
def product(parts: Array, left: Any, right: Any, result: Array) -> None:
    """`result = left @ right`, within the rectangle from the first of `parts` to the last.

    A part is (first row, first column, row beyond, column beyond).
    """
    top, leftmost, bottom, rightmost = parts[0, 0], parts[0, 1], parts[-1, 2], parts[-1, 3]
    length, across = left[0].shape[1 if left[1] else 0], panel_width(pointer(result))
    panel_size = (BLOCK_PAIRS + SKEW) * across
    scratch = np.empty(2 * panel_size + (BLOCK_ROWS + SKEW) * (BLOCK_PAIRS + SKEW) + CACHE_LINE, np.int32)
    panel = aligned(pointer(scratch))
    spare, block = after(panel, panel_size), after(panel, 2 * panel_size)
    rows, depths = np.empty(BLOCK_ROWS, np.int64), np.empty(BLOCK_PAIRS, np.int64)
    places, zeros = np.empty(BLOCK_ROWS, np.int64), np.zeros(across, np.float32)
    for first in range(top, bottom, BLOCK_ROWS):
        height = min(BLOCK_ROWS, bottom - first)
        for row in range(height):
            places[row] = (first + row) * result.shape[1]
        for start in range(0, length, 2 * BLOCK_PAIRS):
            depth = min(2 * BLOCK_PAIRS, length - start)
            pack_block(left, first, height, start, depth, block, (pointer(rows), pointer(depths)))
            for column in range(leftmost, rightmost, across):
                width = min(across, rightmost - column)
                pack_panel(right, column, width, start, depth, panel, spare)
                multiply(
                    (block, pointer(rows), height, pointer(depths), pairs_in(depth)),
                    (panel, pairs_in(depth), width),
                    (after(pointer(result), column), pointer(places), pointer(zeros), start > 0),
                )
    release((scratch, rows, depths, places, zeros))
