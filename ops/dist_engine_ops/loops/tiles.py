"""The innermost pieces of a product, written as LLVM instructions so that their vectors stay in registers."""

from typing import Any

from numba import types
from numba.core import cgutils

from dist_engine_ops.loops.compiler import intrinsic
from dist_engine_ops.loops.instructions import INDEX, Emitter, either
from dist_engine_ops.loops.processor import PANEL_BYTES, TILE_ROWS

SQUARE = 8  # Matrices are transposed in squares of this side.


def emit_tile(operands: Emitter, vectors: Emitter, panel_lanes: int, left: Any, right: Any, result: Any) -> None:
    builder = vectors.builder
    (source, rows, height, depths, depth), (panel, width), (target, places, bias, adds) = left, right, result

    def entries(table: Any) -> list[Any]:
        # A tile that runs past the last row repeats its first, and so writes the same result again.
        inside = [builder.icmp_signed("<", INDEX(row), height) for row in range(TILE_ROWS)]
        picked = [builder.select(each, INDEX(row), INDEX(0)) for row, each in enumerate(inside)]
        return [builder.load(builder.gep(table, [row])) for row in picked]

    for place in entries(places):
        vectors.prefetch(target, place)
        vectors.prefetch(target, builder.add(place, INDEX(vectors.lanes - 1)))
    starts = [builder.gep(source, [row]) for row in entries(rows)]
    sums = [cgutils.alloca_once_value(builder, vectors.zero) for _ in starts]
    with cgutils.for_range(builder, depth) as step:
        offset = builder.load(builder.gep(depths, [step.index]))
        vector = operands.load(panel, builder.mul(step.index, INDEX(panel_lanes)))
        for start, total in zip(starts, sums, strict=True):
            factor = vectors.spread(builder.load(builder.gep(start, [offset])))
            builder.store(vectors.multiply_add(factor, vector, builder.load(total)), total)

    def finish(mask: Any) -> None:
        offsets, addend = entries(places), builder.select(adds, target, bias)
        addends = [vectors.load(addend, builder.select(adds, offset, INDEX(0)), mask) for offset in offsets]
        for total, earlier, offset in zip(sums, addends, offsets, strict=True):
            vectors.store(builder.fadd(earlier, builder.load(total)), target, offset, mask)

    vectors.up_to(width, finish)


@intrinsic
def multiply_tile(_: Any, left: Any, right: Any, result: Any) -> Any:
    """For at most TILE_ROWS of `height` rows i, and at most one panel of `width` columns j:

    target[places[i] + j] = (itself if adds else bias[j]) + sum(source[rows[i] + depths[k]] * panel[k, j] for k)

    The arguments are (source, rows, height, depths, depth), (panel, width) and (target, places, bias, adds).
    The source and the panel may hold pairs of bfloat16, with a float32 target.
    """
    elements = left[0].dtype, result[0].dtype
    lanes = PANEL_BYTES * 8 // elements[0].bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = [cgutils.unpack_tuple(builder, argument) for argument in arguments]

        def emit(narrow: bool) -> None:
            operands, sums = (Emitter(context, builder, each, lanes // 2 if narrow else lanes) for each in elements)
            emit_tile(operands, sums, lanes, *parts)

        either(builder, builder.icmp_signed("<=", parts[1][1], INDEX(lanes // 2)), emit)

    return types.none(left, right, result), generate


@intrinsic
def transpose_square(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    """The steps are those from one row to the next."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors, lanes = Emitter(context, builder, source.dtype, SQUARE), range(SQUARE)
        rows = [vectors.load(arguments[0], builder.mul(arguments[1], INDEX(row))) for row in lanes]
        for side in (4, 2, 1):  # Swap the off-diagonal blocks of ever smaller squares.
            upper = [SQUARE + lane - side if lane & side else lane for lane in lanes]
            lower = [SQUARE + lane if lane & side else lane + side for lane in lanes]
            rows = [
                vectors.shuffle(rows[row & ~side], rows[row | side], lower if row & side else upper) for row in lanes
            ]
        for row, vector in enumerate(rows):
            vectors.store(vector, arguments[2], builder.mul(arguments[3], INDEX(row)))

    return types.none(source, types.intp, target, types.intp), generate
