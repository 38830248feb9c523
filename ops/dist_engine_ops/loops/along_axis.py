"""A loop for any function of `LineTerm`s, over arrays of any layout. Like an elementwise one, it is made when needed.

An item is one line of elements along the axis. Where a long axis is innermost in memory, vectors run along one item and
reductions end across their lanes. Otherwise each lane has an item of its own. An item stays in the cache, so each stage
of reductions is a further pass over it.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops import elementwise, exponential
from dist_engine_ops.loops.elementwise import ADDRESS, DATA_OFFSET, DENSE, NUMBER, REPEATED, SCATTERED, Operand
from dist_engine_ops.loops.instructions import INDEX
from dist_engine_ops.loops.lanes import Lanes
from dist_engine_ops.loops.pointers import CACHE_LINE
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.terms import INPUT, LENGTH, MAXIMUM, SUM, LineTerm

SHORT = 8  # A shorter axis is unrolled, and an item stays in registers.
INTERLEAVED = "interleaved"  # Short items that lie end to end. They are read as whole vectors, and shuffled.
ONE_ITEM = -1  # In place of the length that is unrolled, which is 0 for none.
STARTS = {SUM: 0.0, MAXIMUM: -math.inf}


class Traced(NamedTuple):
    """A function's terms. The first stand for its arguments, in order."""

    terms: list[LineTerm]
    results: list[LineTerm]
    totals: list[LineTerm]  # To be summed over the items.


class AxisLoop(NamedTuple):
    """`call(*arguments, *results, totals, scratch, first, count)` takes some of the outermost axis's `items`."""

    call: Callable[..., None]
    items: int
    totals: tuple[int, int, int]  # The shape of zeros to add to: a total, a position and the parts of its sum.
    scratch: int


@cache
def traced(function: Callable[..., Any], arguments: tuple[Any, ...], totals: int) -> Traced:
    """An argument is a setting, or a tuple that says whether it varies along the axis."""
    terms: list[LineTerm] = []
    inputs = [LineTerm(terms, INPUT, [], each == (True,)) for each in arguments]
    values = [term if isinstance(each, tuple) else each for term, each in zip(inputs, arguments, strict=True)]
    results = list(found) if type(found := function(*values, axis=-1)) is tuple else [found]
    return Traced(terms, results[: len(results) - totals], results[len(results) - totals :])


def description(arguments: Sequence[Any], axis: int) -> tuple[Any, ...]:
    """For `traced`. The axis counts from the end."""

    def described(each: Any) -> Any:
        if isinstance(each, np.ndarray):
            return (-axis <= each.ndim and each.shape[axis] > 1,)
        return each if isinstance(each, bool | str | None) else (False,)

    return tuple(map(described, arguments))


def bound_loop(source: tuple[Any, ...], values: Sequence[Any], model: Array, axis: int) -> AxisLoop:
    """`source` are the arguments of `traced`. `values` end with the results, which lie as the dense `model` does."""
    length, size = model.shape[axis], model.itemsize
    arrays = [each for each in values if isinstance(each, np.ndarray)]
    first: Any = (..., slice(1), *[slice(None)] * (-axis - 1))
    items = [row[:-1] for row in elementwise.merged_axes([*arrays, model[first]])]
    along = [length, *(elementwise.step_along(array, axis) for array in arrays)]
    unrolled = length if length < SHORT else ONE_ITEM if model.strides[axis] == size else 0
    steps = zip(items[-1][1:], along[1:], strict=True)

    def kind_of(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value if isinstance(value, bool | str | None) else NUMBER
        item_step, step = next(steps)
        if unrolled > 0 and step == size and (item_step == length * size or items[-1][0] == 1):
            return Operand(value.dtype, INTERLEAVED)
        spacings = {size: DENSE, 0: REPEATED}
        return Operand(value.dtype, spacings.get(step if unrolled == ONE_ITEM else item_step, SCATTERED))

    loop, kept = compiled(source, tuple(map(kind_of, values)), model.dtype, unrolled, len(items))
    run = (-(-length // LANES) * LANES, 1) if unrolled == ONE_ITEM else (length, LANES)
    call = partial(loop, np.array([*items, along], np.int64).tobytes())
    return AxisLoop(call, items[0][0], (source[2], *run), kept * math.prod(run) + CACHE_LINE)


@cache
@timeline.spanning(timeline.COMPILING, timeline.LOADING_KERNELS)
def compiled(source: tuple[Any, ...], kinds: tuple[Any, ...], dtype: np.dtype[Any], unrolled: int, rank: int) -> Any:
    """The loop, and how many terms it keeps in its scratch."""
    types = [ir.DoubleType() if kind is NUMBER else ADDRESS for kind in kinds]
    loop = elementwise.new_loop([*types, ADDRESS, ADDRESS, INDEX, INDEX])
    writer = AxisLoopWriter(loop, kinds, dtype, traced(*source), unrolled)
    writer.write_items(rank)
    return elementwise.finished(loop), len(writer.slots)


class Position(NamedTuple):
    """One vector of a pass: its number, the lanes that count or None for all, and the terms' values so far."""

    number: Any
    mask: Any
    values: dict[int, Lanes]


class AxisLoopWriter(elementwise.LoopWriter):
    def __init__(self, loop: Any, kinds: Sequence[Any], dtype: np.dtype[Any], function: Traced, unrolled: int) -> None:
        super().__init__(loop, kinds, dtype)
        self.function, self.unrolled = function, unrolled
        self.slots: dict[int, int] = {}  # In the scratch, of the terms that are too dear to compute in each pass.

    def write_items(self, rank: int) -> None:
        builder, (totals, scratch, first, count) = self.builder, self.arguments[-4:]
        *items, (self.length, self.steps) = map(self._axis, range(rank + 1))
        starts = self._moved({at: self._data(self.arguments[at]) for at in self.arrays}, items[0][1], first)
        items[0] = count, items[0][1]
        self.vectors = self._whole_vectors(self.length) if self.unrolled == ONE_ITEM else self.length
        aligned = builder.and_(builder.ptrtoint(self._data(scratch), INDEX), INDEX(-CACHE_LINE))
        self.scratch = builder.inttoptr(builder.add(aligned, INDEX(CACHE_LINE)), self.floats.type.element.as_pointer())
        self.totals = builder.bitcast(self._data(totals), self.scratch.type)
        self.fixed = list(map(self._fixed_value, self.kinds, self.arguments))
        with ExitStack() as loops:
            for length, steps in items if self.unrolled == ONE_ITEM else items[:-1]:
                position = loops.enter_context(cgutils.for_range(builder, length, intp=INDEX)).index
                starts = self._moved(starts, steps, position)
            if self.unrolled == ONE_ITEM:
                self.lane_steps = self.steps
                self._write_item(starts, None)
            else:
                self._write_lanes(starts, *items[-1])
        builder.ret_void()

    def _data(self, array: Any) -> Any:
        return self._read(array, INDEX(DATA_OFFSET), ADDRESS)

    def _whole_vectors(self, length: Any) -> Any:
        return self.builder.udiv(self.builder.add(length, INDEX(LANES - 1)), INDEX(LANES))

    def _write_lanes(self, starts: dict[int, Any], length: Any, steps: dict[int, Any]) -> None:
        builder, self.lane_steps = self.builder, steps
        rest = builder.urem(length, INDEX(LANES))
        with cgutils.for_range(builder, builder.udiv(length, INDEX(LANES)), intp=INDEX) as vector:
            self._write_item(self._moved(starts, steps, builder.mul(vector.index, INDEX(LANES))), None)
        with builder.if_then(builder.icmp_unsigned("!=", rest, INDEX(0))):
            self._write_item(self._moved(starts, steps, builder.sub(length, rest)), rest)

    def _write_item(self, starts: dict[int, Any], count: Any) -> None:
        """Or one in each lane, unless there is a `count` of them."""
        self.starts, self.count = starts, count
        self.kept: set[int] = set()  # The terms that an earlier pass has put in their slots.
        self.is_last_pass = False
        self.item = Position(INDEX(0), None if count is None else self.floats.first_lanes(count), {})
        self.short = [Position(INDEX(number), self.item.mask, {}) for number in range(self.unrolled)]
        terms, results = self.function.terms, dict(enumerate(self.function.results, -len(self.function.results)))
        for stage in range(max(term.stage for term in terms) + 1):
            if reductions := [term for term in terms if term.stage == stage and term.function in STARTS]:
                self._write_reductions(reductions)
            for term in terms:
                if term.stage == stage and not term.varies:
                    self._value(term, self.item)
        self.is_last_pass = True
        self._pass(partial(self._store_lines, results), [])
        for at, term in results.items():
            if not term.varies:
                mask = self.floats.first_lanes(INDEX(1)) if self.unrolled == ONE_ITEM else self.item.mask
                self.floats.store(self._value(term, self.item).floats, starts[self.arrays[at]], INDEX(0), mask)
            elif self.kinds[at].spacing == INTERLEAVED:
                self._store_interleaved(self.arrays[at], [self._value(term, each).floats for each in self.short])

    def _pass(self, step: Callable[[Position, list[Any]], list[Any]], carried: list[Any]) -> list[Any]:
        """Emit `carried = step(position, carried)` for each position."""
        builder = self.builder
        if self.short:
            for position in self.short:
                carried = step(position, carried)
            return carried
        whole = builder.sub(self.vectors, INDEX(1 if self.unrolled == ONE_ITEM else 0))
        before, test, body, done = builder.block, *(builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        number, *values = phis = [builder.phi(each.type) for each in (whole, *carried)]
        builder.cbranch(builder.icmp_signed("<", number, whole), body, done)
        builder.position_at_end(body)
        following = builder.add(number, INDEX(1)), *step(position := Position(number, self.item.mask, {}), values)
        for phi, first, later in zip(phis, (INDEX(0), *carried), following, strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        builder.branch(test)
        builder.position_at_end(done)
        if self.unrolled == ONE_ITEM:
            rest = builder.sub(self.length, builder.mul(whole, INDEX(LANES)))
            values = step(Position(whole, self.floats.first_lanes(rest), {}), values)
        self.kept |= position.values.keys() & self.slots.keys()
        return values

    def _combined(self, kind: str, one: Any, other: Any) -> Any:
        builder = self.builder
        return (
            builder.fadd(one, other)
            if kind == SUM
            else builder.select(builder.fcmp_ordered(">", other, one), other, one)
        )

    def _counted(self, term: LineTerm, position: Position, otherwise: float) -> Any:
        vector = self._value(term, position).floats
        return self.builder.select(position.mask, vector, self.floats.constant(otherwise)) if position.mask else vector

    def _write_reductions(self, reductions: Sequence[LineTerm]) -> None:
        def step(position: Position, totals: list[Any]) -> list[Any]:
            vectors = [self._counted(term.inputs[0], position, STARTS[term.function]) for term in reductions]
            return [
                self._combined(term.function, *pair) for term, *pair in zip(reductions, totals, vectors, strict=True)
            ]

        totals = self._pass(step, [self.floats.constant(STARTS[term.function]) for term in reductions])
        for term, total in zip(reductions, totals, strict=True):
            if self.unrolled == ONE_ITEM:
                total = self.floats.spread(self.floats.over_lanes(partial(self._combined, term.function), total))
            self.item.values[term.number] = Lanes(self.floats, self.dtype, total)

    def _store_lines(self, results: dict[int, LineTerm], position: Position, carried: list[Any]) -> list[Any]:
        lines = {at: term for at, term in results.items() if term.varies and self.kinds[at].spacing != INTERLEAVED}
        vectors = {self.arrays[at]: self._value(term, position).floats for at, term in lines.items()}
        for number, term in enumerate(self.function.totals):
            place = self._place(number, position)
            total = self.builder.fadd(self.floats.load(self.totals, place), self._counted(term, position, 0))
            self.floats.store(total, self.totals, place)
        for at, vector in vectors.items():
            self.floats.store(vector, self._address(at, position), INDEX(0), position.mask)
        return carried

    def _place(self, slot: int, position: Position) -> Any:
        builder = self.builder
        return builder.mul(builder.add(builder.mul(INDEX(slot), self.vectors), position.number), INDEX(LANES))

    def _address(self, at: int, position: Position) -> Any:
        step = self.builder.mul(self.steps[at], INDEX(LANES if self.unrolled == ONE_ITEM else 1))
        return self.builder.gep(self.starts[at], [self.builder.mul(position.number, step)])

    def _value(self, term: Any, position: Position) -> Any:
        if not isinstance(term, LineTerm):
            return term
        position = position if term.varies else self.item
        if term.number in position.values:
            return position.values[term.number]
        if term.number in self.kept:
            vector = self.floats.load(self.scratch, self._place(self.slots[term.number], position))
            return position.values.setdefault(term.number, Lanes(self.floats, self.dtype, vector))
        value = position.values[term.number] = self._computed(term, position)
        # The elements of an item in each lane lie far apart, and can push each other out of the cache.
        is_dear = term.function is np.exp or (term.function == INPUT and not self.unrolled)
        if term.varies and is_dear and not self.short and not self.is_last_pass:
            slot = self.slots.setdefault(term.number, len(self.slots))
            self.floats.store(value.floats, self.scratch, self._place(slot, position))
        return value

    def _computed(self, term: LineTerm, position: Position) -> Any:
        if term.function == LENGTH:
            length = self.builder.sitofp(self.length, self.floats.type.element)
            return Lanes(self.floats, self.dtype, self.floats.spread(length))
        if term.function != INPUT:
            inputs = [self._value(each, position) for each in term.inputs]
            is_exponential = term.function in (np.exp, np.log)
            return exponential.of_lanes(term.function.__name__, *inputs) if is_exponential else term.function(*inputs)
        if (at := term.number) not in self.arrays:
            return self.fixed[at]
        if self.kinds[at].spacing != INTERLEAVED:
            return self._load(self.kinds[at], self._address(at, position), self.lane_steps[at], position.mask)
        vectors = [self.floats.load(*place) for place in self._interleaved_places(at)]
        for number, each in enumerate(self.short):
            picked = self._picked(vectors, range(number, self.unrolled * LANES, self.unrolled))
            each.values[at] = Lanes(self.floats, self.dtype, picked)
        return position.values[at]

    def _interleaved_places(self, at: int) -> list[tuple[Any, Any, Any]]:
        builder = self.builder

        def mask(number: int) -> Any:
            left = builder.sub(builder.mul(self.count, INDEX(self.unrolled)), INDEX(number * LANES))
            return self.floats.first_lanes(left)

        size = LANES * self.dtype.itemsize
        return [(self.starts[at], INDEX(number * size), self.count and mask(number)) for number in range(self.unrolled)]

    def _store_interleaved(self, at: int, vectors: Sequence[Any]) -> None:
        for number, place in enumerate(self._interleaved_places(at)):
            elements = range(number * LANES, (number + 1) * LANES)
            order = [element % self.unrolled * LANES + element // self.unrolled for element in elements]
            self.floats.store(self._picked(vectors, order), *place)

    def _picked(self, vectors: Sequence[Any], order: Sequence[int]) -> Any:
        """These lanes of the vectors, counted through all of them."""
        result = self.floats.zero
        for number, vector in enumerate(vectors):
            lanes = [LANES + source % LANES if source // LANES == number else lane for lane, source in enumerate(order)]
            result = self.floats.shuffle(result, vector, lanes)
        return result
