"""A loop for any elementwise function, over arrays of any layout that broadcast together.

The function is called once on `Lanes`, and LLVM compiles what it emits. That takes some milliseconds, where Numba would
take half a second, so these loops are made when they are needed and kept in no file.
"""

import ctypes
import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops import approximations, processor  # noqa: F401 (importing the first registers its functions)
from dist_engine_ops.loops.instructions import INDEX, LANE, Emitter
from dist_engine_ops.loops.lanes import Lanes, NotVectorisableError

BYTE = ir.IntType(8)
ADDRESS = BYTE.as_pointer()
DATA_OFFSET = object.__basicsize__  # In NumPy's binary interface, an array's first field is its data's address.
DENSE, REPEATED, SCATTERED = "dense", "repeated", "scattered"
NUMBER = float
C_TYPES: dict[Any, Any] = {ADDRESS: ctypes.py_object, ir.DoubleType(): ctypes.c_double, INDEX: ctypes.c_int64}

_names = itertools.count()


def start_engine() -> Any:
    """For the processor that Numba compiles for. Importing Numba has initialised LLVM."""
    _, model, features = processor.TARGET or ("", "", "")
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(cpu=model, features=features, jit=True)
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


ENGINE = start_engine()


class Operand(NamedTuple):
    """An array, by how its elements lie along the innermost axis."""

    dtype: np.dtype[Any]
    spacing: str


def step_along(array: Array, axis: int) -> int:
    """Of the broadcast array. The axis counts from the end."""
    return array.strides[axis] if -axis <= array.ndim and array.shape[axis] > 1 else 0


def merged_axes(arrays: Sequence[Array]) -> list[list[int]]:
    """Outermost first, each axis as its length and every array's step in bytes. The last array sets their order."""
    shape = arrays[-1].shape
    axes = [[length, *[step_along(array, axis) for array in arrays]] for axis, length in enumerate(shape, -len(shape))]
    merged: list[list[int]] = []
    for length, *steps in sorted(axes, key=lambda axis: -axis[-1]):
        if length == 1:
            continue
        if merged and merged[-1][1:] == [step * length for step in steps]:
            length *= merged.pop()[0]
        merged.append([length, *steps])
    return merged or [[1] + [0] * len(arrays)]


def bound_loop(function: Callable[..., Any], arguments: Sequence[Any], results: Sequence[Array]) -> Any:
    """A loop to call with `*arguments, *results`, or with any others of the same shapes, strides and dtypes.

    None if the function has no form in vectors.
    """
    axes = merged_axes([each for each in (*arguments, *results) if isinstance(each, np.ndarray)])
    steps = iter(axes[-1][1:])

    def kind_of(argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return Operand(argument.dtype, {argument.itemsize: DENSE, 0: REPEATED}.get(next(steps), SCATTERED))
        return argument if isinstance(argument, bool | str | None) else NUMBER

    loop = compiled(
        function, tuple(map(kind_of, arguments)), (Operand(results[0].dtype, DENSE),) * len(results), len(axes)
    )
    return loop and partial(loop, np.array(axes, np.int64).tobytes())


@cache
@timeline.spanning(timeline.COMPILING, timeline.LOADING_KERNELS)
def compiled(function: Callable[..., Any], inputs: tuple[Any, ...], results: tuple[Operand, ...], rank: int) -> Any:
    """An input is an `Operand`, NUMBER, or a value that is fixed in the code."""
    kinds = inputs + results
    dtype = next(kind.dtype for kind in kinds if isinstance(kind, Operand) and kind.dtype.kind == "f")
    loop = new_loop([ir.DoubleType() if kind is NUMBER else ADDRESS for kind in kinds])
    try:
        LoopWriter(loop, kinds, dtype).write(function, len(results), rank)
    except NotVectorisableError:
        return None
    return finished(loop)


def new_loop(types: Sequence[Any]) -> Any:
    """A function of a table of axes, and then of arrays and numbers."""
    return ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [ADDRESS, *types]), f"loop{next(_names)}")


def finished(loop: Any) -> Any:
    c_types: list[Any] = [C_TYPES[argument.type] for argument in loop.args[1:]]
    ENGINE.add_module(binding.parse_assembly(str(loop.module)))
    ENGINE.finalize_object()
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *c_types)(ENGINE.get_function_address(loop.name))


class LoopWriter:
    def __init__(self, loop: Any, kinds: Sequence[Any], dtype: np.dtype[Any]) -> None:
        self.builder = ir.IRBuilder(loop.append_basic_block())
        self.axes, *self.arguments = loop.args
        self.kinds, self.dtype = kinds, dtype
        self.floats = Emitter(self.builder, numba.from_dtype(dtype), processor.LANES)
        self.bytes = Emitter(self.builder, numba.int8, processor.LANES)
        self.arrays = [position for position, kind in enumerate(kinds) if isinstance(kind, Operand)]

    def write(self, function: Callable[..., Any], results: int, rank: int) -> None:
        builder = self.builder
        starts = {at: self._read(self.arguments[at], INDEX(DATA_OFFSET), ADDRESS) for at in self.arrays}
        *outer, (length, steps) = map(self._axis, range(rank))
        values = list(map(self._fixed_value, self.kinds[:-results], self.arguments))

        def compute(first: Any, mask: Any) -> None:
            addresses = self._moved(starts, steps, first)
            for at in self.arrays[:-results]:
                values[at] = self._load(self.kinds[at], addresses[at], steps[at], mask)
            outputs = function(*values)
            outputs = outputs if type(outputs) is tuple else [outputs]
            for at, output in zip(self.arrays[-results:], outputs, strict=True):
                if self.kinds[at].dtype == bool:
                    self.bytes.store(builder.zext(output.truths, self.bytes.type), addresses[at], INDEX(0), mask)
                else:
                    self.floats.store(output.floats, addresses[at], INDEX(0), mask)

        with ExitStack() as outer_loops:
            for count, outer_steps in outer:
                position = outer_loops.enter_context(cgutils.for_range(builder, count, intp=INDEX)).index
                starts = self._moved(starts, outer_steps, position)
            lanes = INDEX(processor.LANES)
            rest = builder.urem(length, lanes)
            with cgutils.for_range(builder, builder.udiv(length, lanes), intp=INDEX) as vector:
                compute(builder.mul(vector.index, lanes), None)
            with builder.if_then(builder.icmp_unsigned("!=", rest, INDEX(0))):
                compute(builder.sub(length, rest), self.floats.first_lanes(rest))
        builder.ret_void()

    def _read(self, start: Any, offset: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.builder.gep(start, [offset]), kind.as_pointer()), align=1)

    def _axis(self, number: int) -> tuple[Any, dict[int, Any]]:
        width = 1 + len(self.arrays)
        length, *steps = (self._read(self.axes, INDEX(8 * (number * width + at)), INDEX) for at in range(width))
        return length, dict(zip(self.arrays, steps, strict=True))

    def _moved(self, starts: dict[int, Any], steps: dict[int, Any], count: Any) -> dict[int, Any]:
        return {at: self.builder.gep(start, [self.builder.mul(count, steps[at])]) for at, start in starts.items()}

    def _fixed_value(self, kind: Any, argument: Any) -> Any:
        if kind is not NUMBER:
            return kind
        number = self.builder.fptrunc(argument, self.floats.type.element)
        return Lanes(self.floats, self.dtype, self.floats.spread(number))

    def _load(self, operand: Operand, address: Any, step: Any, mask: Any) -> Lanes:
        emitter = self.bytes if operand.dtype == bool else self.floats
        if operand.spacing == DENSE:
            vector = emitter.load(address, INDEX(0), mask)
        elif operand.spacing == REPEATED:
            vector = emitter.spread(self._read(address, INDEX(0), emitter.type.element))
        else:
            vector = emitter.zero
            for lane in range(emitter.lanes):
                offset = self.builder.mul(step, INDEX(lane))
                if mask is not None:  # Lanes beyond the end read the first element again.
                    offset = self.builder.select(self.builder.extract_element(mask, LANE(lane)), offset, INDEX(0))
                vector = self.builder.insert_element(
                    vector, self._read(address, offset, emitter.type.element), LANE(lane)
                )
        if emitter is self.bytes:
            vector = self.builder.icmp_unsigned("!=", vector, emitter.zero)
        return Lanes(self.floats, self.dtype, vector)
