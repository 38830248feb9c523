"""Products inside other loops, of a matrix that is read in place and one that is packed into panels."""

from typing import Any

import numpy as np

from dist_engine_ops.loops.compiler import subroutine
from dist_engine_ops.loops.pointers import CACHE_LINE, Pointer, after, element_bytes
from dist_engine_ops.loops.processor import LANES, TILE_ROWS
from dist_engine_ops.loops.products import in_panels, panel_width
from dist_engine_ops.loops.tiles import multiply_tile
from dist_engine_ops.loops.vectors import filled, load, load_some, store_some

BLOCK_DEPTH = 128  # So much of a panel stays in the first-level cache, beside the rows that pass over it.


@subroutine
def multiply(left: Any, right: Any, result: Any, sizes: Any, adds: np.bool_, coming: Any) -> None:
    """`result = left @ right`, or with `adds` `+=`. `sizes` are the height, depth and width, of which none is 0.

    The matrices are (start, step between rows, step between columns), (panels, their depth) and (start, step).
    `adds` is NumPy's boolean, or Numba would compile this for each of Python's.
    `coming` is None, or spans of memory, each a start and a length, which the tiles take turns to fetch meanwhile.
    """
    (source, row_step, depth_step), (panels, panel_depth), (target, step) = left, right, result
    (height, depth, width), across = sizes, panel_width(panels)
    tiles, number = -(-height // TILE_ROWS) * -(-depth // BLOCK_DEPTH) * -(-width // across), 0
    for start in range(0, depth, BLOCK_DEPTH):
        block = min(BLOCK_DEPTH, depth - start)
        for column in range(0, width, across):
            panel = after(panels, column * panel_depth + start * across)
            for row in range(0, height, TILE_ROWS):
                rows = after(source, row * row_step + start * depth_step), row_step, height - row, depth_step, block
                place = after(target, row * step + column), step, None, adds or start > 0
                if coming is None:
                    multiply_tile(rows, (panel, width - column, across), place)
                else:
                    span, length = coming[number % len(coming)]
                    pace = min(length * len(coming) // (tiles * block), CACHE_LINE // element_bytes(span))
                    ahead = after(span, number // len(coming) * block * pace)
                    multiply_tile(rows, (panel, width - column, across, ahead, pace), place)
                number += 1


@subroutine
def multiply_row(row: Pointer, panels: Pointer, result: Pointer, depth: int, width: int, adds: np.bool_) -> None:
    """`multiply` for one row, which would leave most of a tile idle. Four sums hide the additions' latency."""
    step, whole = panel_width(panels), depth - depth % 4
    for column in range(0, width, LANES):
        panel, left = in_panels(panels, depth, column), width - column
        first = load_some(result, column, left if adds else 0)
        second = third = fourth = filled(result, 0)
        for index in range(0, whole, 4):
            first += load(panel, index * step) * row[index]
            second += load(panel, (index + 1) * step) * row[index + 1]
            third += load(panel, (index + 2) * step) * row[index + 2]
            fourth += load(panel, (index + 3) * step) * row[index + 3]
        for index in range(whole, depth):
            first += load(panel, index * step) * row[index]
        store_some(first + second + (third + fourth), result, column, left)
