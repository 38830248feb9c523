"""Sums of squares that round alike on every processor. BLAS orders and fuses its sums as suits each one."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import intrinsic, loop
from dist_engine_ops.loops.instructions import INDEX, Emitter
from dist_engine_ops.loops.pointers import after, pointer

WIDTH = 32  # Of the running sums. It decides the rounding, so it must not follow the processor.


@intrinsic
def squares_of_rows(_: Any, start: Any, rows: Any) -> Any:
    """The sum over rows of WIDTH elements: down each column, and then over the columns in pairs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(builder, start.dtype, WIDTH)
        sums = cgutils.alloca_once_value(builder, emitter.zero)
        with cgutils.for_range(builder, arguments[1]) as row:
            values = emitter.load(arguments[0], builder.mul(row.index, INDEX(WIDTH)))
            builder.store(builder.fadd(builder.load(sums), builder.fmul(values, values)), sums)
        return emitter.over_lanes(builder.fadd, builder.load(sums))

    return start.dtype(start, types.intp), generate


@loop
def block_squares(values: Array, head: int, block: int) -> Array:
    """The first block has `head` elements, and the last has what is left."""
    totals = np.zeros((len(values) - head) // block + 2)
    start, stop = 0, head
    for number in range(len(totals)):
        rows = (stop - start) // WIDTH
        total = squares_of_rows(after(pointer(values), start), rows)
        for value in values[start + rows * WIDTH : stop]:
            total += value * value
        totals[number] = total
        start, stop = stop, min(stop + block, len(values))
    return totals
