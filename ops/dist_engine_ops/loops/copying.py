"""A loop that copies between layouts a tile at a time. It is emitted as the elementwise ones are."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.loops import processor
from dist_engine_ops.loops.elementwise import ADDRESS, Operand, finished, merged_axes, new_loop
from dist_engine_ops.loops.instructions import INDEX, Emitter
from dist_engine_ops.loops.nests import NestWriter

LONG_ROW = 1024  # Bytes. NumPy's cost for each row is small beside copying this many.


def bound_loop(source: Array, target: Array) -> tuple[Callable[..., None], int] | None:
    """A loop to call with `source, target, start, stop`, and the length of the axis that the last two divide.

    None if vectors would gain nothing.
    """
    size, axes = target.itemsize, merged_axes([source, target])
    length, step, target_step = row = axes.pop()
    if target_step != size or (step == size and length * size >= LONG_ROW):
        return None
    side = processor.LANES * 4 // size
    if step in (size, 0, -size):
        tiled, direction = [row], step // size
    elif column := next((axis for axis in axes if axis[1] == size), None):
        axes.remove(column)
        tiled, direction = [column, row], None
    else:
        return None
    axes = axes or [[1, 0, 0]]
    tile = tuple(min(axis[0], side) for axis in tiled)
    # Of those that one tile does not span, the shorter goes inside, so that each array is passed over once.
    stepped = sorted((at for at, axis in enumerate(tiled) if axis[0] > side), key=lambda at: -tiled[at][0])
    loop = compiled(np.dtype(f"i{size}"), len(axes), tile, direction, tuple(stepped))
    return partial(loop, np.array(axes + tiled, np.int64).tobytes()), axes[0][0]


@cache
@timeline.spanning(timeline.COMPILING, timeline.LOADING_KERNELS)
def compiled(dtype: np.dtype[Any], rank: int, tile: Shape, direction: int | None, stepped: Shape) -> Any:
    loop = new_loop([ADDRESS, ADDRESS, INDEX, INDEX])
    CopyWriter(loop, [Operand(dtype, "")] * 2, dtype).copy(rank, tile, direction, stepped)
    return finished(loop)


class CopyWriter(NestWriter):
    def copy(self, rank: int, tile: Sequence[int], direction: int | None, stepped: Shape) -> None:
        """A tile has one axis, which the source walks in `direction`, or two, which change places."""
        with self.nest(range(rank)) as starts:
            self._tiles(starts, [(rank + at, tile[at]) for at in stepped], partial(self._tile, rank, tile, direction))
        self.builder.ret_void()

    def _tiles(self, starts: dict[int, Any], tiled: Sequence[tuple[int, int]], emit: Callable[..., None]) -> None:
        """The last tile on an axis overlaps the one before it, and so needs no mask."""
        if not tiled:
            return emit(starts[0], starts[1])
        (number, side), builder = tiled[0], self.builder
        length, steps = self._axis(number)
        last = builder.sub(length, INDEX(side))
        with cgutils.for_range_slice(builder, INDEX(0), length, INDEX(side), INDEX) as (first, _):
            first = builder.select(builder.icmp_signed("<", first, last), first, last)
            return self._tiles(self._moved(starts, steps, first), tiled[1:], emit)

    def _tile(self, rank: int, tile: Sequence[int], direction: int | None, source: Any, target: Any) -> None:
        width = tile[-1]
        if direction is not None:
            order = [lane * direction + (direction < 0) * (width - 1) for lane in range(width)]
            vector = self._vectors(max(order) + 1).load(source, INDEX(-order[0] * self.dtype.itemsize))
            return self._vectors(width).store(self.floats.shuffle(vector, vector, order), target, INDEX(0))
        height, source_step, target_step = tile[0], self._axis(rank + 1)[1][0], self._axis(rank)[1][1]
        columns = [self._vectors(height).load(source, self.builder.mul(source_step, INDEX(at))) for at in range(width)]
        for at, row in enumerate(self._transposed(columns, height)):
            self._vectors(width).store(row, target, self.builder.mul(target_step, INDEX(at)))
        return None

    def _transposed(self, vectors: Sequence[Any], length: int) -> list[Any]:
        """They are padded to a square."""
        shuffle, side = self.floats.shuffle, 1 << (max(len(vectors), length) - 1).bit_length()
        undefined = ir.Constant(vectors[0].type, ir.Undefined)
        padded = [*vectors, *[undefined] * (side - len(vectors))]
        square = [shuffle(vector, undefined, [min(lane, length) for lane in range(side)]) for vector in padded]
        columns = self._vectors(side).transposed(square)[:length]
        return [shuffle(vector, vector, range(len(vectors))) for vector in columns]

    def _vectors(self, lanes: int) -> Emitter:
        return Emitter(self.builder, numba.from_dtype(self.dtype), lanes)
