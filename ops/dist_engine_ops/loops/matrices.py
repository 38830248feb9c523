"""The product of two float32 matrices, shaped for AVX-512.

A block of the right operand is packed into panels, and stays in the second-level cache. A few rows of the left one then
pass over all its panels. BLAS packs both operands whole, which on a layer's shapes takes up to half of its time.

Inside, a matrix is (start, step between rows, step between columns).
"""

from typing import Any

import numpy as np
from numba import types

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop_of
from dist_engine_ops.loops.matrix_tiles import ROWS, WIDTH, product_tile, transpose_tile
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, pointer, release
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import load_some, store

LINE = CACHE_LINE // 4  # In elements.
BLOCK_DEPTH = 256
BLOCK_SIZE = BLOCK_DEPTH * 512  # Half of the cache on most processors that have AVX-512.
FEW_ROWS = 24  # They do not repay the packing of a right operand that they can read in place.
SHALLOW_DEPTH = 32  # The processor foresees the reading of so many long rows side by side.
STRIP = 8 * ROWS  # The rows that are copied at once from a left operand that lies transposed.
FAR_APART = 256  # Rows at such steps can fall on a few sets of the cache.
OPERAND = types.Array(types.float32, 2, "A", readonly=True)


@inlined
def parts_in(length: int, part: int) -> int:
    return (length + part - 1) // part


@inlined
def matrix_of(array: Array) -> Any:
    return pointer(array), array.strides[0] // array.itemsize, array.strides[1] // array.itemsize


@inlined
def at(matrix: Any, row: int, column: int) -> Pointer:
    return after(matrix[0], row * matrix[1] + column * matrix[2])


@inlined
def pack_rows(source: Pointer, step: int, depth: int, width: int, panels: Pointer, panel_size: int) -> None:
    for row in range(depth):
        for column in range(0, width, LANES):
            place = column // WIDTH * panel_size + row * WIDTH + column % WIDTH
            store(load_some(source, row * step + column, width - column), panels, place)


@inlined
def pack_columns(source: Pointer, step: int, depth: int, width: int, panels: Pointer, panel_size: int) -> None:
    for column in range(0, width, LANES):
        panel = after(panels, column // WIDTH * panel_size + column % WIDTH)
        for row in range(0, depth, LANES):
            square = after(source, column * step + row), step, width - column, depth - row
            transpose_tile(square, (after(panel, row * WIDTH), WIDTH))


@inlined
def copy_strip(source: Pointer, step: int, depth: int, height: int, strip: Pointer) -> None:
    for column in range(depth):
        for row in range(0, STRIP, LANES):
            store(load_some(source, column * step + row, height - row), strip, column * STRIP + row)


@inlined
def multiply_block(left: Any, sizes: Any, right: Any, result: Any, strip: Pointer, coming: Any) -> None:
    """`right` is (panels, step between rows, step between panels), and `result` as `product_tile` takes it.

    `coming` is (start, step, length) of the rows in memory that the next block will pack. The last tiles fetch them.
    """
    (height, depth, width), (target, step, addend, addend_step) = sizes, result
    copies = left[1] == 1 and left[2] >= FAR_APART and width > WIDTH
    tiles_left = parts_in(height, ROWS) * parts_in(width, WIDTH)
    for row in range(0, height, ROWS):
        within = row % STRIP
        if copies and not within:
            copy_strip(at(left, row, 0), left[2], depth, height - row, strip)
        rows = (after(strip, within), 1, STRIP) if copies else (at(left, row, 0), left[1], left[2])
        for column in range(0, width, WIDTH):
            tiles_left -= 1
            if left[2] > 1 and not column and within // ROWS * LINE < STRIP:  # A line of each column of the next strip.
                following = at(left, row - within + STRIP, 0) if row - within + STRIP < height else at(left, 0, depth)
                ahead = after(following, within // ROWS * LINE), left[2]
            elif tiles_left * LINE < coming[2]:
                ahead = after(coming[0], tiles_left * LINE), coming[1]
            else:
                ahead = at(left, row + ROWS + column // WIDTH, 0), 1
            product_tile(
                (rows[0], rows[1], rows[2], height - row),
                (after(right[0], column // WIDTH * right[2]), right[1], depth, width - column),
                (after(target, row * step + column), step, after(addend, row * addend_step + column), addend_step),
                ahead,
            )


@loop_of(OPERAND, OPERAND, types.float32[::1], types.float32[:, :])
def product(x: Array, y: Array, bias: Array, result: Array) -> None:
    """`result = x @ y + bias`. One of the steps of `y` is 1, as is the second of `result`. No size is 0."""
    left, right, step = matrix_of(x), matrix_of(y), matrix_of(result)[1]
    (height, length), columns = x.shape, y.shape[1]
    y_transposed = right[2] != 1
    packs = y_transposed or height > FEW_ROWS
    deepest = parts_in(length, parts_in(length, BLOCK_DEPTH if packs or right[1] < FAR_APART else SHALLOW_DEPTH))
    panel_size = parts_in(deepest, LANES) * LANES * WIDTH
    widest = min(BLOCK_SIZE // panel_size, parts_in(columns, WIDTH)) * WIDTH
    scratch = np.empty(deepest * STRIP + packs * widest // WIDTH * panel_size + CACHE_LINE, np.float32)
    strip = aligned(pointer(scratch))
    panels = after(strip, deepest * STRIP)
    for column in range(0, columns, widest):
        width = min(widest, columns - column)
        target = after(pointer(result), column)
        for start in range(0, length, deepest):
            depth, block = min(deepest, length - start), at(right, start, column)
            if y_transposed:
                pack_columns(block, right[2], depth, width, panels, panel_size)
            elif packs:
                pack_rows(block, right[1], depth, width, panels, panel_size)
            following = at(right, start + depth, column) if start + depth < length else at(right, 0, column + width)
            multiply_block(
                (at(left, 0, start), left[1], left[2]),
                (height, depth, width),
                (panels, WIDTH, panel_size) if packs else (block, right[1], WIDTH),
                (target, step, target, step) if start else (target, step, after(pointer(bias), column), 0),
                strip,
                (following, right[2], depth) if y_transposed else (following, right[1], width),
            )
    release(scratch)
