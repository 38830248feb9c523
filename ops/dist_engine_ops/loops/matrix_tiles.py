"""The innermost pieces of `matrices.product`, as LLVM instructions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from dist_engine_ops.loops.compiler import intrinsic, subroutine
from dist_engine_ops.loops.instructions import INDEX, Emitter, rolled_loop
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.tiles import row_numbers

ROWS, VECTORS = 6, 4  # The sums take 24 of AVX-512's 32 registers, and 24 multiplications need 10 loads.
WIDTH = VECTORS * LANES


def emit_product(
    vectors: Emitter, rows: int, masks: Sequence[Any], left: Any, right: Any, result: Any, ahead: Any
) -> None:
    """There is a mask, or None, for each vector of a row."""
    builder = vectors.builder
    (source, row_step, depth_step, height), (panel, panel_step, depth, _) = left, right
    columns = [(INDEX(number * LANES), mask) for number, mask in enumerate(masks)]
    numbers = row_numbers(builder, rows, height)

    def rows_of(matrix: Any, step: Any) -> list[Any]:
        return [builder.gep(matrix, [builder.mul(number, step)]) for number in numbers]

    for target in rows_of(*result[:2]):
        for offset, _ in columns:
            vectors.prefetch(target, offset)
    starts = rows_of(source, row_step)
    sums = [[cgutils.alloca_once_value(builder, vectors.zero) for _ in columns] for _ in starts]
    with rolled_loop(builder, depth) as step:
        vectors.prefetch(ahead[0], builder.mul(step, ahead[1]), level=2)
        line = builder.gep(panel, [builder.mul(step, panel_step)])
        factors = [vectors.load(line, *column) for column in columns]
        for start, totals in zip(starts, sums, strict=True):
            shared = vectors.spread(builder.load(builder.gep(start, [builder.mul(step, depth_step)])))
            for factor, total in zip(factors, totals, strict=True):
                builder.store(vectors.multiply_add(shared, factor, builder.load(total)), total)
    results = [
        [
            builder.fadd(vectors.load(addend, *column), builder.load(total))
            for column, total in zip(columns, totals, strict=True)
        ]
        for addend, totals in zip(rows_of(*result[2:]), sums, strict=True)
    ]
    for target, row in zip(rows_of(*result[:2]), results, strict=True):
        for column, vector in zip(columns, row, strict=True):
            vectors.store(vector, target, *column)


@intrinsic
def tile_instructions(_: Any, left: Any, right: Any, result: Any, ahead: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = [cgutils.unpack_tuple(builder, argument) for argument in arguments]
        height, width = parts[0][3], parts[1][3]
        vectors = Emitter(builder, types.float32, LANES)
        done = builder.append_basic_block()

        def emit_if(size: Any, below: int, rows: int, masks: list[Any]) -> None:
            with builder.if_then(builder.icmp_signed("<", size, INDEX(below))):
                emit_product(vectors, rows, masks, *parts)
                builder.branch(done)

        for whole in range(VECTORS):
            last = vectors.first_lanes(builder.sub(width, INDEX(whole * LANES)))
            emit_if(width, min((whole + 1) * LANES + 1, WIDTH), ROWS, [None] * whole + [last])
        for rows in range(2, ROWS, 2):
            emit_if(height, rows + 1, rows, [None] * VECTORS)
        emit_product(vectors, ROWS, [None] * VECTORS, *parts)
        builder.branch(done)
        builder.position_at_end(done)

    return types.none(left, right, result, ahead), generate


@subroutine
def product_tile(left: Any, right: Any, result: Any, ahead: Any) -> None:
    """`target = addend + source @ panel`, for at most ROWS of `height` rows and WIDTH of `width` columns.

    The arguments are (source, step between rows, step between columns, height), (panel, step, depth, width),
    (target, step, addend, step) and (start, step) of `depth` lines to fetch into the cache meanwhile.
    As a function of its own, it shares no registers with the loops around it.
    """
    tile_instructions(left, right, result, ahead)


def emit_transposed(vectors: Emitter, source: Any, target: Any, mask: Any) -> None:
    builder = vectors.builder
    (start, step, height, _), (place, place_step) = source, target
    rows = [vectors.load(start, builder.mul(step, row), mask) for row in row_numbers(builder, LANES, height)]
    for number, column in enumerate(vectors.transposed(rows)):
        vectors.store(column, place, builder.mul(place_step, INDEX(number)))


@intrinsic
def transpose_tile(_: Any, source: Any, target: Any) -> Any:
    """Fill a square of LANES from at most so many rows and columns.

    The arguments are (start, step between rows, height, width) and (start, step).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = [cgutils.unpack_tuple(builder, argument) for argument in arguments]
        vectors = Emitter(builder, types.float32, LANES)
        vectors.up_to(parts[0][3], partial(emit_transposed, vectors, *parts))

    return types.none(source, target), generate
