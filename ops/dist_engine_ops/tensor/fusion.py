"""Running an elementwise function in one pass over memory, and recording it as one operator."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, is_channels_last
from dist_engine_ops.core.derivatives import derivative
from dist_engine_ops.core.registry import FAST_DTYPES, Operator

FUSE_FROM = 1024  # On fewer elements, NumPy's calls cost less than compiling would.
MOST_LAUNCHES = 512  # Batches of ever new shapes must not fill the memory.
WORK = 2  # Of an element, against one that is only moved.
SETTINGS = (bool, str, type(None))


class Launch(NamedTuple):
    """How to compute a function for arguments of certain shapes, strides and dtypes."""

    loop: Callable[..., None]
    shape: Shape
    dtype: np.dtype[Any]
    model: int | None  # The argument whose layout the results take.
    results: int | None  # None for one that is in no tuple.
    is_large: bool


class FusedFunction:
    """A function of arrays that broadcast together, numbers and settings. Only the settings may choose its branches."""

    def __init__(self, function: Callable[..., Any], on_vectors: Callable[..., Any] | None = None) -> None:
        self.function = function
        self._on_vectors = on_vectors or function
        self._trial: Any = None
        self._launches: dict[tuple[Any, ...], Launch | None] = {}
        self._operators: dict[tuple[Any, ...], Operator | None] = {}

    def __call__(self, *arguments: Any) -> Any:
        key: list[Any] = []
        size = 0
        for argument in arguments:
            if (kind := type(argument)) is np.ndarray:
                key.append((argument.shape, argument.strides, argument.dtype))
                size += argument.size
            elif kind is float or kind is int:
                key.append(float)
            elif kind in SETTINGS:
                key.append(argument)
            else:
                return self._on_tensors(arguments)
        if size < FUSE_FROM:
            return self.function(*arguments)
        try:
            launch = self._launches[tuple(key)]
        except KeyError:
            if len(self._launches) >= MOST_LAUNCHES:
                self._launches.clear()
            launch = self._launches[tuple(key)] = self._plan(arguments)
        if launch is None:
            return self.function(*arguments)
        loop, shape, dtype, model, count, is_large = launch
        if count is None and model is not None and not is_large:
            loop(*arguments, result := np.empty_like(arguments[model], dtype))
            return result
        results = [allocate(shape, dtype, model, arguments) for _ in range(count or 1)]
        if is_large and threads.count() > 1:
            self._in_parts(arguments, results)
        else:
            loop(*arguments, *results)
        return tuple(results) if count else results[0]

    def _plan(self, arguments: Sequence[Any]) -> Launch | None:
        arrays = {at: argument for at, argument in enumerate(arguments) if type(argument) is np.ndarray}
        dtypes = {array.dtype for array in arrays.values()} - {np.dtype(bool)}
        if len(dtypes) != 1 or (dtype := dtypes.pop()) not in FAST_DTYPES:
            return None
        try:
            shape = np.broadcast(*arrays.values()).shape
        except ValueError:  # The function's own error names the operands.
            return None
        if not math.prod(shape):
            return None
        whole = [at for at, array in arrays.items() if array.shape == shape and not is_broadcast(array)]
        model = max(whole, key=lambda at: preference(arrays[at]), default=None)
        if self._trial is None:
            self._trial = tried(self.function, arguments)
        count = len(self._trial) if type(self._trial) is tuple else None
        dtype = self._trial.dtype if not count and self._trial.dtype == bool else dtype
        results = [allocate(shape, dtype, model, arguments)] * (count or 1)
        if (loop := loops.elementwise.bound_loop(self._on_vectors, arguments, results)) is None:
            return None
        return Launch(loop, shape, dtype, model, count, WORK * math.prod(shape) >= 2 * threads.LEAST_WORK)

    def _in_parts(self, arguments: Sequence[Any], results: Sequence[Array]) -> None:
        """Each thread takes some of the axis that is outermost in memory."""
        shape, strides = results[0].shape, results[0].strides
        axis = max(range(len(shape)), key=lambda axis: strides[axis] * (shape[axis] > 1))
        everything = (*arguments, *results)
        arrays = [np.broadcast_to(each, shape).swapaxes(0, axis) for each in everything if type(each) is np.ndarray]

        def run(*parts: Array) -> None:
            remaining = iter(parts)
            own = [next(remaining) if type(each) is np.ndarray else each for each in everything]
            loops.elementwise.bound_loop(self._on_vectors, own[: len(arguments)], own[len(arguments) :])(*own)

        threads.by_rows(run, arrays, work=WORK * results[0].size)

    def _on_tensors(self, arguments: Sequence[Any]) -> Any:
        values = [each.__fusible__() if hasattr(each, "__fusible__") else each for each in arguments]
        arrays = [value for value in values if type(value) not in (*SETTINGS, int, float)]
        if any(type(array) is not np.ndarray or array.dtype.kind not in "fb" for array in arrays):
            return self.function(*arguments)
        if sum(array.size for array in arrays) < FUSE_FROM:
            return self.function(*arguments)
        key = tuple(map(kind_of, values))
        if key not in self._operators:
            self._operators[key] = self._operator(values)
        if (op := self._operators[key]) is None:
            return self.function(*arguments)
        return op.all_outputs(*arguments) if op.many_outputs else op(*arguments)

    def _operator(self, values: Sequence[Any]) -> Operator | None:
        """None if it would not be a loop, as its gradient would then only repeat its work.

        None too if the results do not depend on one of the floats, which one operator would link to them anyway.
        """
        if self._plan(single_elements(values)) is None:
            return None
        varied = [type(value) is np.ndarray and value.dtype.kind == "f" for value in values]
        trial = tried(self.function, values)
        several = type(trial) is tuple
        gradients = FusedFunction(derivative(self.function, varied))
        if any(each is None for each in tried(gradients.function, [*values, *(trial if several else [trial])])):
            return None

        def kernel(*inputs: Any) -> Any:
            return self(*inputs)

        def gradient(grad: Any, inputs: Sequence[Any]) -> list[Any]:
            found = iter(gradients(*inputs, *(grad if several else [grad])))
            return [next(found) if flag else None for flag in varied]

        kernel.__name__ = self.function.__name__
        op = Operator(kernel, many_outputs=several)
        op.gradient(gradient)
        return op


def kind_of(value: Any) -> Any:
    """What a function's derivative depends on."""
    if type(value) is np.ndarray:
        return np.ndarray, value.dtype
    return value if type(value) in SETTINGS else float


def preference(array: Array) -> tuple[bool, ...]:
    """Among the layouts that a result could take. Convolutions would transpose any other than channels-last."""
    return array.dtype != bool, is_channels_last(array), array.flags.c_contiguous


def is_broadcast(array: Array) -> bool:
    return any(length > 1 and not stride for length, stride in zip(array.shape, array.strides, strict=True))


def allocate(shape: Shape, dtype: np.dtype[Any], model: int | None, arguments: Sequence[Any]) -> Array:
    return np.empty(shape, dtype) if model is None else np.empty_like(arguments[model], dtype)


def tried(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """The function's results for arrays of one element."""
    with np.errstate(all="ignore"):
        return function(*single_elements(arguments))


def single_elements(arguments: Sequence[Any]) -> list[Any]:
    return [np.ones(1, each.dtype) if type(each) is np.ndarray else each for each in arguments]


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that is written in elementwise operators, such as a gradient rule.

    On large arrays it becomes one loop. On large tensors it becomes one operator, whose gradient is fused in turn.
    Recorded programs hold the operators that it is written in.
    """
    return functools.update_wrapper(FusedFunction(function), function)


class ElementwiseOperator(Operator):
    """An operator that is one loop on large arrays, made of its plain kernel or of its definition in vectors."""

    def __init__(self, kernel: Callable[..., Any], **options: Any) -> None:
        super().__init__(kernel, **options)
        count, names = len(self.signature.inputs), self.signature.attributes

        def by_position(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *values: function(*values[:count], **dict(zip(names, values[count:], strict=True)))

        if names:
            loop = FusedFunction(by_position(kernel), by_position(self))
            self.fast_for_any_dtype(lambda *inputs, **attributes: loop(*inputs, *map(attributes.__getitem__, names)))
        else:
            self.fast_for_any_dtype(FusedFunction(kernel, self))
