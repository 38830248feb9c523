"""A loop that reduces an elementwise function of arrays in any layout. It is emitted as the elementwise ones are.

Sums and products are kept in float64. Their order follows the arrays' layout, and never the processor or the threads.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba.core import cgutils

from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops import processor
from dist_engine_ops.loops.elementwise import (
    ADDRESS,
    DENSE,
    REPEATED,
    SCATTERED,
    Operand,
    finished,
    merged_axes,
    new_loop,
)
from dist_engine_ops.loops.instructions import INDEX, Emitter
from dist_engine_ops.loops.lanes import Lanes, NotVectorisableError
from dist_engine_ops.loops.nests import NestWriter

Addresses = dict[int, Any]  # By the array's position.
Body = Callable[[Addresses, Any], Any]  # Gives the new total.

ACROSS_LANES = 32  # Of a vector along a reduced axis. It decides the rounding, so it must not follow the processor.
SHORT = 8  # A shorter axis is reduced for several results at a time, and not across a vector.
LONG = 1024  # On a longer axis of float64, NumPy's pairwise sum is the more accurate.
IDENTITIES: dict[np.ufunc, float] = {np.add: 0.0, np.multiply: 1.0, np.maximum: -math.inf, np.minimum: math.inf}


def bound_loop(
    ufunc: np.ufunc, term: Callable[..., Any], arrays: Sequence[Array], result: Array, model: Array
) -> tuple[Callable[..., None], int] | None:
    """A loop to call with `*arrays, result, start, stop`, and the length of the axis that the last two divide.

    The arrays broadcast to `model`, whose layout is the order of the walk. `result` is dense in that order, and has
    length one on the reduced axes. None if NumPy must do it.
    """
    axes = [axis[:-1] for axis in merged_axes([*arrays, result, model])]
    kept, reduced = [axis for axis in axes if axis[-1]], [axis for axis in axes if not axis[-1]]
    across = not kept or (not axes[-1][-1] and axes[-1][0] >= SHORT)
    vectorised = (reduced if across else kept).pop()
    if across and vectorised[0] > LONG and ufunc is np.add and arrays[0].dtype == np.float64:
        return None
    kept = kept or [[1] + [0] * (len(arrays) + 1)]
    kinds = tuple(
        Operand(array.dtype, {array.itemsize: DENSE, 0: REPEATED}.get(step, SCATTERED))
        for array, step in zip([*arrays, result], vectorised[1:], strict=True)
    )
    lanes = min(1 << (vectorised[0] - 1).bit_length(), ACROSS_LANES if across else 4 * processor.LANES)
    loop = compiled(ufunc, term, kinds, len(kept), len(reduced), lanes)
    return loop and (partial(loop, np.array([*kept, *reduced, vectorised], np.int64).tobytes()), kept[0][0])


@cache
@timeline.spanning(timeline.COMPILING, timeline.LOADING_KERNELS)
def compiled(
    ufunc: np.ufunc, term: Callable[..., Any], kinds: tuple[Operand, ...], kept: int, reduced: int, lanes: int
) -> Any:
    loop = new_loop([ADDRESS] * len(kinds) + [INDEX, INDEX])
    try:
        ReductionWriter(loop, kinds, ufunc, term, lanes).reduce(kept, reduced)
    except NotVectorisableError:
        return None
    return finished(loop)


class ReductionWriter(NestWriter):
    def __init__(
        self, loop: Any, kinds: Sequence[Operand], ufunc: np.ufunc, term: Callable[..., Any], lanes: int
    ) -> None:
        super().__init__(loop, kinds, kinds[-1].dtype)
        self.ufunc, self.term = ufunc, term
        emitter = partial(Emitter, self.builder, lanes=lanes)
        self.floats, self.bytes = emitter(numba.from_dtype(self.dtype)), emitter(numba.int8)
        self.totals = emitter(numba.float64) if ufunc in (np.add, np.multiply) else self.floats
        self.identity = self.totals.constant(IDENTITIES[ufunc])

    def reduce(self, kept: int, reduced: int) -> None:
        """The table has the kept axes, the reduced ones, and then the one that vectors lie along."""
        builder, inner, lanes = self.builder, range(kept, kept + reduced), INDEX(self.floats.lanes)
        length, self.steps = self._axis(kept + reduced)
        whole = builder.sub(length, rest := builder.urem(length, lanes))
        mask = self.floats.first_lanes(rest)

        def across(starts: Addresses, total: Any) -> Any:
            total = self._loop(starts, self.steps, INDEX(0), whole, lanes, total, partial(self._included, None))
            return self._loop(starts, self.steps, whole, length, lanes, total, partial(self._included, mask))

        def columns(mask: Any, starts: Addresses, _: Any) -> Any:
            total = self._over(inner, partial(self._included, mask), starts, self.identity)
            self.floats.store(builder.fptrunc(total, self.floats.type), starts[self.arrays[-1]], INDEX(0), mask)
            return self.identity

        with self.nest(range(kept)) as starts:
            if self.kinds[-1].spacing == REPEATED:
                total = self.totals.over_lanes(self._combined, self._over(inner, across, starts, self.identity))
                number = builder.fptrunc(total, self.floats.type.element)
                builder.store(number, builder.bitcast(starts[self.arrays[-1]], number.type.as_pointer()))
            else:
                self._loop(starts, self.steps, INDEX(0), whole, lanes, self.identity, partial(columns, None))
                self._loop(starts, self.steps, whole, length, lanes, self.identity, partial(columns, mask))
        builder.ret_void()

    def _over(self, numbers: range, body: Body, starts: Addresses, total: Any) -> Any:
        if not numbers:
            return body(starts, total)
        length, steps = self._axis(numbers[0])
        return self._loop(starts, steps, INDEX(0), length, INDEX(1), total, partial(self._over, numbers[1:], body))

    def _loop(self, starts: Addresses, steps: Addresses, first: Any, stop: Any, by: Any, total: Any, body: Body) -> Any:
        """The total goes from round to round in registers."""
        builder, entry = self.builder, self.builder.block
        with cgutils.for_range_slice(builder, first, stop, by, INDEX) as (position, _):
            with builder.goto_block(position.parent):
                builder.position_at_start(position.parent)
                carried = builder.phi(total.type)
            carried.add_incoming(total, entry)
            carried.add_incoming(body(self._moved(starts, steps, position), carried), builder.block)
        return carried

    def _included(self, mask: Any, addresses: Addresses, total: Any) -> Any:
        operands = [self._load(self.kinds[at], addresses[at], self.steps[at], mask) for at in self.arrays[:-1]]
        terms = self.builder.fpext(self.term(*operands).floats, self.totals.type)
        return self._combined(total, terms if mask is None else self.builder.select(mask, terms, self.identity))

    def _combined(self, total: Any, terms: Any) -> Any:
        """A sum has no leave to be fused with its term's last product, which only some processors would do."""
        if self.ufunc is np.add:
            return self.builder.fadd(total, terms)
        return self.ufunc(*(Lanes(self.totals, self.dtype, each) for each in (terms, total))).floats
