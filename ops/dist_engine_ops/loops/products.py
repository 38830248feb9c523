"""Matrix products for convolution and attention, whose operands BLAS could read only after a copy.

The left operand is read in place through two tables of offsets. The right one is packed into panels: columns, as many
as a tile is wide, with all their rows side by side.
"""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair
from dist_engine_ops.loops.compiler import inlined, loop, subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, aligned, element_bytes, pointer, release
from dist_engine_ops.loops.processor import LANES, PANEL_BYTES, TILE_ROWS
from dist_engine_ops.loops.tiles import SQUARE, multiply_tile, transpose_square
from dist_engine_ops.loops.vectors import load_some, store

BLOCK_ROWS = 240  # The images under one block stay in the second-level cache.
BLOCK_DEPTH = 320 * 64 // PANEL_BYTES  # One panel stays in the first-level cache.


@inlined
def panel_width(start: Pointer) -> Any:
    return PANEL_BYTES // element_bytes(start)


@inlined
def whole_panels(columns: int, start: Pointer) -> Any:
    return (columns + panel_width(start) - 1) // panel_width(start) * panel_width(start)


@inlined
def whole_vectors(columns: int) -> int:
    return (columns + LANES - 1) // LANES * LANES


@inlined
def in_panels(panels: Pointer, depth: int, column: int) -> Pointer:
    """Where a column begins, in panels of `depth` rows."""
    within = column % panel_width(panels)
    return after(panels, (column - within) * depth + within)


@subroutine
def pack(matrix: Pointer, step: int, depth: int, width: int, panels: Pointer) -> None:
    """`matrix[k * step + j]` becomes row k and column j."""
    for row in range(depth):
        for column in range(0, width, LANES):
            values = load_some(matrix, row * step + column, width - column)
            store(values, in_panels(panels, depth, column), row * panel_width(panels))


@subroutine
def pack_transposed(matrix: Pointer, step: int, depth: int, width: int, panels: Pointer) -> None:
    """`matrix[j * step + k]` becomes row k and column j."""
    across = panel_width(panels)
    for column in range(0, whole_panels(width, panels), SQUARE):
        source, target = after(matrix, column * step), in_panels(panels, depth, column)
        squared = depth - depth % SQUARE if column + SQUARE <= width else 0
        for row in range(0, squared, SQUARE):
            transpose_square(after(source, row), step, after(target, row * across), across)
        for row in range(squared, depth):
            for lane in range(SQUARE):
                target[row * across + lane] = source[lane * step + row] if column + lane < width else 0


@subroutine
def multiply(left: Any, right: Any, result: Any) -> None:
    """`multiply_tile` for any height and width. `right` is (panels, their depth, width)."""
    (source, rows, height, depths, depth), (panels, panel_depth, width) = left, right
    target, places, bias, adds = result
    for column in range(0, width, panel_width(panels)):
        for row in range(0, height, TILE_ROWS):
            multiply_tile(
                (source, after(rows, row), height - row, depths, depth),
                (after(panels, column * panel_depth), width - column),
                (after(target, column), after(places, row), after(bias, column), adds),
            )


@loop
def gathered_product(
    rows: Array, places: Array, source: Array, depths: Array, matrix: Array, bias: Array, target: Array, groups: Pair
) -> None:
    """`target[places[i] + j] = bias[j] + sum(source[rows[i] + depths[k]] * matrix[k, j] for k)`.

    `groups` is (the columns in a group, how much further on in the source each next group reads).
    The source and the matrix may hold pairs of bfloat16.
    """
    width, across, (group_width, group_step) = matrix.shape[1], panel_width(pointer(matrix)), groups
    scratch = np.empty(BLOCK_DEPTH * across + CACHE_LINE, matrix.dtype)
    panel = aligned(pointer(scratch))
    for first in range(0, len(rows), BLOCK_ROWS):
        height, block_places = min(BLOCK_ROWS, len(rows) - first), after(pointer(places), first)
        for start in range(0, max(len(depths), 1), BLOCK_DEPTH):
            depth = min(BLOCK_DEPTH, len(depths) - start)
            for group in range(width // group_width):
                images, stop = after(pointer(source), group * group_step), (group + 1) * group_width
                left = images, after(pointer(rows), first), height, after(pointer(depths), start), depth
                for column in range(group * group_width, stop, across):
                    columns = min(across, stop - column)
                    pack(after(pointer(matrix), start * width + column), width, depth, columns, panel)
                    result = after(pointer(target), column), block_places, after(pointer(bias), column), start > 0
                    multiply(left, (panel, depth, columns), result)
    release(scratch)
