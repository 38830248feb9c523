"""The innermost pieces of a product, written as LLVM instructions so that their vectors stay in registers."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dist_engine_ops.loops.compiler import intrinsic
from dist_engine_ops.loops.instructions import INDEX, Emitter, either
from dist_engine_ops.loops.processor import PANEL_BYTES, TILE_ROWS

SQUARE = 8  # Matrices are transposed in squares of this side.


def offset_at(builder: Any, offsets: Any, index: Any) -> Any:
    """`offsets` is a table, or the step between even ones."""
    if isinstance(offsets.type, ir.PointerType):
        return builder.load(builder.gep(offsets, [index]))
    return builder.mul(offsets, index)


def row_numbers(builder: Any, rows: int, height: Any) -> list[Any]:
    """Rows past the last repeat the first, and so read nothing new and write the same results again."""
    inside = [builder.icmp_signed("<", INDEX(row), height) for row in range(1, rows)]
    return [INDEX(0), *(builder.select(each, INDEX(row), INDEX(0)) for row, each in enumerate(inside, 1))]


def row_offsets(builder: Any, offsets: Any, height: Any) -> list[Any]:
    return [offset_at(builder, offsets, row) for row in row_numbers(builder, TILE_ROWS, height)]


def emit_sums(operands: Emitter, vectors: Emitter, left: Any, right: Any) -> list[Any]:
    builder = vectors.builder
    (source, rows, height, depths, depth), (panel, _, panel_step, *ahead) = left, right
    starts = [builder.gep(source, [row]) for row in row_offsets(builder, rows, height)]
    sums = [cgutils.alloca_once_value(builder, vectors.zero) for _ in starts]
    with cgutils.for_range(builder, depth) as step:
        if ahead:
            vectors.prefetch(ahead[0], builder.mul(step.index, ahead[1]), level=2)
        offset = offset_at(builder, depths, step.index)
        vector = operands.load(panel, builder.mul(step.index, panel_step))
        for start, total in zip(starts, sums, strict=True):
            factor = vectors.spread(builder.load(builder.gep(start, [offset])))
            builder.store(vectors.multiply_add(factor, vector, builder.load(total)), total)
    return [builder.load(total) for total in sums]


def emit_results(vectors: Emitter, sums: list[Any], height: Any, result: Any, mask: Any) -> None:
    builder = vectors.builder
    target, places, bias, adds = result
    offsets = row_offsets(builder, places, height)

    def emit(adding: bool) -> None:
        totals = sums
        if adding:
            totals = [builder.fadd(vectors.load(target, at, mask), own) for at, own in zip(offsets, sums, strict=True)]
        elif bias is not None:
            shift = vectors.load(bias, INDEX(0), mask)
            totals = [builder.fadd(shift, own) for own in sums]
        for offset, total in zip(offsets, totals, strict=True):
            vectors.store(total, target, offset, mask)

    either(builder, adds, emit)


def emit_tile(operands: Emitter, vectors: Emitter, left: Any, right: Any, result: Any) -> None:
    builder, height, width, (target, places, _, _) = vectors.builder, left[2], right[1], result
    if isinstance(places.type, ir.PointerType):  # No processor foresees places that come from a table.
        for place in row_offsets(builder, places, height):
            vectors.prefetch(target, place)
            vectors.prefetch(target, builder.add(place, INDEX(vectors.lanes - 1)))
    sums = emit_sums(operands, vectors, left, right)
    vectors.up_to(width, partial(emit_results, vectors, sums, height, result))


@intrinsic
def multiply_tile(_: Any, left: Any, right: Any, result: Any) -> Any:
    """For at most TILE_ROWS of `height` rows i, and at most one panel of `width` columns j:

    target[places[i] + j] = (itself if adds else bias[j]) + sum(source[rows[i] + depths[k]] * panel[k, j] for k)

    The arguments are (source, rows, height, depths, depth), (panel, width) and (target, places, bias, adds).
    A step may stand for a table of even offsets, and the bias may be None. A panel that lies in a wider matrix is
    (panel, width, step between rows), and a start and a step after those give an address to fetch for each k.
    The source and the panel may hold pairs of bfloat16, with a float32 target.
    """
    elements = left[0].dtype, result[0].dtype
    lanes = PANEL_BYTES * 8 // elements[0].bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left_parts, right_parts, result_parts = (cgutils.unpack_tuple(builder, each) for each in arguments)
        if len(right) == 2:
            right_parts.append(INDEX(lanes))
        if result[2] == types.none:
            result_parts[2] = None

        def emit(narrow: bool) -> None:
            operands, sums = (Emitter(builder, each, lanes // 2 if narrow else lanes) for each in elements)
            emit_tile(operands, sums, left_parts, right_parts, result_parts)

        either(builder, builder.icmp_signed("<=", right_parts[1], INDEX(lanes // 2)), emit)

    return types.none(left, right, result), generate


@intrinsic
def transpose_square(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    """The steps are those from one row to the next."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = Emitter(builder, source.dtype, SQUARE)
        rows = [vectors.load(arguments[0], builder.mul(arguments[1], INDEX(row))) for row in range(SQUARE)]
        for row, vector in enumerate(vectors.transposed(rows)):
            vectors.store(vector, arguments[2], builder.mul(arguments[3], INDEX(row)))

    return types.none(source, types.intp, target, types.intp), generate
