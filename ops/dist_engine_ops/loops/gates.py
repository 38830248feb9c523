"""The arithmetic of `cells.py` for one sample, as LLVM instructions. A row of gates has them one after another."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from dist_engine_ops.loops import cells
from dist_engine_ops.loops.compiler import intrinsic
from dist_engine_ops.loops.exponential import of_lanes
from dist_engine_ops.loops.instructions import INDEX, Emitter, rolled_loop
from dist_engine_ops.loops.lanes import Lanes
from dist_engine_ops.loops.processor import LANES

FUNCTIONS = SimpleNamespace(
    sigmoid=lambda x: 1 / (1 + of_lanes("exp", -x)),
    tanh=partial(of_lanes, "tanh"),
    relu=lambda x: np.maximum(x, 0),
    where=np.where,
)
# Over many steps a gradient fades into the subnormal numbers, on which some processors are a hundred times slower.
# So it counts as zero within this factor of them.
SUBNORMAL_MARGIN = 2**26


class GateColumns:
    """One vector's columns, in each gate of rows whose gates have this size."""

    def __init__(self, emitter: Emitter, dtype: np.dtype[Any], size: Any, first: Any, mask: Any) -> None:
        self._emitter, self._dtype, self._size, self._first, self._mask = emitter, dtype, size, first, mask

    def _offset(self, gate: int) -> Any:
        builder = self._emitter.builder
        return builder.add(builder.mul(self._size, INDEX(gate)), self._first)

    def load(self, row: Any, gates: int = 1) -> list[Any]:
        vectors = [self._emitter.load(row, self._offset(gate), self._mask) for gate in range(gates)]
        return [Lanes(self._emitter, self._dtype, vector) for vector in vectors]

    def store(self, row: Any, *gates: Lanes) -> None:
        for gate, values in enumerate(gates):
            self._emitter.store(values.floats, row, self._offset(gate), self._mask)


def for_rows(emit: Callable[[GateColumns, int, Sequence[Any]], None]) -> Callable[..., Any]:
    """Loops call the result with the kind of cell, the size of a gate and a tuple of rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        size, rows, element = arguments[1], cgutils.unpack_tuple(builder, arguments[2]), signature.args[2].dtype.dtype
        emitter, rest = Emitter(builder, element, LANES), builder.urem(size, INDEX(LANES))
        columns = partial(GateColumns, emitter, np.dtype(element.name), size)
        for kind in cells.KINDS.values():
            with builder.if_then(builder.icmp_signed("==", arguments[0], INDEX(kind))):
                with rolled_loop(builder, builder.udiv(size, INDEX(LANES))) as number:
                    emit(columns(builder.mul(number, INDEX(LANES)), None), kind, rows)
                with builder.if_then(builder.icmp_unsigned("!=", rest, INDEX(0))):
                    emit(columns(builder.sub(size, rest), emitter.first_lanes(rest)), kind, rows)

    def definition(_: Any, kind: Any, size: Any, rows: Any) -> Any:
        return types.none(types.intp, types.intp, rows), generate

    return intrinsic(definition)


@for_rows
def step(columns: GateColumns, kind: int, rows: Sequence[Any]) -> None:
    from_input, input_bias, from_hidden, hidden_bias, old_cell, kept_row, hidden_row, cell_row = rows

    def with_bias(row: Any, bias: Any) -> list[Any]:
        return list(map(np.add, columns.load(row, cells.GATES[kind]), columns.load(bias, cells.GATES[kind])))

    sums = with_bias(from_input, input_bias), with_bias(from_hidden, hidden_bias)
    hidden, cell, kept = cells.step(FUNCTIONS, kind, *sums, columns.load(old_cell)[0])
    columns.store(kept_row, *kept)
    columns.store(hidden_row, hidden)
    columns.store(cell_row, cell)


def flushed(values: Any) -> Any:
    return np.where(abs(values) < np.finfo(values.dtype).tiny * SUBNORMAL_MARGIN, 0, values)


@for_rows
def step_gradient(columns: GateColumns, kind: int, rows: Sequence[Any]) -> None:
    """`states` are the old and new cells, and the gradients of the hidden values and of the new cells.

    The slopes are also added to their totals. Those of the hidden values are left out where they equal the input's.
    """
    kept_row, *states, old_cell_grad, input_slopes, input_totals, hidden_slopes, hidden_totals = rows
    old_cell, cell, hidden_grad, cell_grad = (columns.load(row)[0] for row in states)
    saved = columns.load(kept_row, cells.KEPT[kind]), old_cell, cell
    of_input, of_hidden, of_cell = cells.step_gradient(
        FUNCTIONS, kind, *saved, flushed(hidden_grad), flushed(cell_grad)
    )
    columns.store(old_cell_grad, of_cell)
    for slopes, row, totals in [(of_input, input_slopes, input_totals), (of_hidden, hidden_slopes, hidden_totals)]:
        columns.store(row, *slopes)
        columns.store(totals, *map(np.add, columns.load(totals, len(slopes)), slopes))
        if of_hidden is of_input:
            break
