"""Arrays in a GPU's memory that behave as NumPy's do, so that the plain kernels run on them unchanged.

NumPy hands any call that has a `GpuArray` among its arguments to that class, which passes it on to CuPy. It also mends
what CuPy does otherwise: there an index out of range wraps around, and arrays of the host do not mix with its own.
"""

import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

cupy: Any = None  # The module, once a GPU has been asked for. Until then no array is on one.
REDUCTIONS = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}


class GpuArray(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("__weakref__", "data", "dtype", "ndim", "shape", "size")

    def __init__(self, data: Any) -> None:
        self.data = data
        self.shape, self.dtype, self.ndim, self.size = data.shape, data.dtype, data.ndim, data.size

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("an array on the GPU does not become NumPy's unasked; use the tensor's numpy() or cpu()")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **keywords: Any) -> Any:
        if method == "reduce":
            return self._reduce_by(ufunc, **keywords)
        if method == "at":
            array, index, values = inputs
            return getattr(cupy, ufunc.__name__).at(array.data, array._checked(index), unwrapped(values))
        function = SUBSTITUTES.get(ufunc) or getattr(cupy, ufunc.__name__)
        if out is None:
            return call(function, *inputs, **keywords)
        if not isinstance(out[0], GpuArray):
            raise TypeError("a result on the GPU cannot be written into an array of the host")
        call(function, *inputs, out=out[0], **keywords)
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        keywords.pop("device", None)  # NumPy adds it to some calls that have `like`.
        module = cupy.linalg if function.__module__ == "numpy.linalg" else cupy
        return call(SUBSTITUTES.get(function) or getattr(module, function.__name__), *arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.data, name)
        return functools.partial(call, found) if callable(found) else wrapped(found)

    def _reduce_by(self, ufunc: Any, axis: Any = 0, initial: Any = None, **keywords: Any) -> Any:
        if not self.size:  # NumPy knows the identities, and the errors where there is none.
            keywords |= {} if initial is None else {"initial": initial}
            return to_gpu(ufunc.reduce(to_host(self), axis, **keywords))
        keywords = {name: value for name, value in keywords.items() if value is not None}
        result = GpuArray(getattr(self.data, REDUCTIONS[ufunc])(axis, **keywords))
        return result if initial in (None, -np.inf) else ufunc(result, initial)

    def max(self, axis: Any = None, **keywords: Any) -> Any:
        return self._reduce_by(np.maximum, axis, **keywords)

    def repeat(self, repeats: Any, axis: int) -> Any:
        return self.take(np.arange(self.shape[axis]).repeat(to_host(repeats)), axis)

    def item(self, *index: int) -> Any:
        return to_host(self).item(*index)

    @property
    def flags(self) -> Any:
        return SimpleNamespace(writeable=True, carray=self.data.flags.c_contiguous)

    @property
    def flat(self) -> Any:
        return self.reshape(-1)

    def _checked(self, index: Any) -> Any:
        """CuPy's form of an index. NumPy first tries any array in it on elements of no size, and raises what is due."""
        if has_array(index):
            np.empty(self.shape, np.dtype([]))[tuple(map(to_host, as_tuple(index)))]
        return unwrapped(index)

    def __getitem__(self, index: Any) -> Any:
        return GpuArray(self.data[self._checked(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        scattered = has_array(index)
        index = self._checked(index)
        value = unwrapped(np.array(value) if isinstance(value, list) else value)
        if scattered and getattr(value, "size", 1) > 1:
            value = last_writes(self.data, index, value)
        self.data[index] = value

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return iter(to_host(self)) if self.ndim == 1 else (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(to_host(self))

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __dlpack__(self, **options: Any) -> Any:
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def __reduce__(self) -> Any:
        return to_gpu, (to_host(self),)

    def __repr__(self) -> str:
        return repr(to_host(self))


ARRAYS = (np.ndarray, GpuArray)


def as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def has_array(index: Any) -> bool:
    return any(isinstance(item, ARRAYS) for item in as_tuple(index))


def last_writes(target: Any, index: Any, value: Any) -> Any:
    """Of several values for one element, the last wins in NumPy and any on a GPU. So make them all the last."""
    positions = cupy.arange(target.size).reshape(target.shape)[index]
    values = cupy.empty(positions.shape, target.dtype)
    values[...] = value
    last = cupy.zeros(target.size, np.uint64)
    cupy.maximum.at(last, positions.ravel(), cupy.arange(positions.size, dtype=np.uint64))
    return values.ravel()[last[positions].astype(np.int64)]


def matmul(x: Any, y: Any, out: Any = None) -> Any:
    """CuPy's `matmul` spends longer in Python than a small product takes."""
    return cupy.dot(x, y, out) if x.ndim == y.ndim == 2 else cupy.matmul(x, y, out=out)


def floor_divide(x: Any, y: Any) -> Any:
    """CuPy rounds the quotient of floats before it takes the floor, so that 1 // 0.1 is 10 there and 9 in NumPy."""
    if (x * y).dtype.kind != "f":
        return cupy.floor_divide(x, y)
    rest = cupy.fmod(x, y)
    return cupy.where(cupy.equal(y, 0), x / y, cupy.rint((x - rest) / y) - has_other_sign(rest, y))


def remainder(x: Any, y: Any) -> Any:
    rest = cupy.fmod(x, y)
    return cupy.where(has_other_sign(rest, y), rest + y, rest)


def has_other_sign(rest: Any, divisor: Any) -> Any:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def erf(x: GpuArray) -> Any:
    return call(importlib.import_module("cupyx.scipy.special").erf, x)


# For NumPy's functions that CuPy lacks, or has with other arguments or results.
SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    np.argmax: lambda x, axis, **options: cupy.argmax(x, axis if x.ndim else None, **options),
    np.argmin: lambda x, axis, **options: cupy.argmin(x, axis if x.ndim else None, **options),
    np.array_equal: lambda x, y: cupy.array_equal(cupy.asarray(x), cupy.asarray(y)),
    np.floor_divide: floor_divide,
    np.matmul: matmul,
    np.remainder: remainder,
    np.vecdot: lambda x, y: (x * y).sum(-1),
    np.where: lambda condition, x, y: cupy.where(cupy.asarray(condition), x, y),
}


def call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    if keywords:
        keywords = {name: unwrapped(value) for name, value in keywords.items()}
    return wrapped(function(*map(unwrapped, arguments), **keywords))


def unwrapped(value: Any) -> Any:
    if type(value) is GpuArray:
        return value.data
    if type(value) in (tuple, list):
        return type(value)(map(unwrapped, value))
    return cupy.array(value) if isinstance(value, np.ndarray) else value


def wrapped(result: Any) -> Any:
    if isinstance(result, cupy.ndarray):
        return GpuArray(result)
    return type(result)(map(wrapped, result)) if isinstance(result, tuple | list) else result


def to_gpu(value: Any) -> GpuArray:
    return value if isinstance(value, GpuArray) else GpuArray(cupy.array(value))


def to_host(value: Any) -> Any:
    """Anything that is not on the GPU stays as it is."""
    return cupy.asnumpy(value.data) if isinstance(value, GpuArray) else value


def placed_like(value: Any, model: Any) -> Any:
    return to_gpu(value) if isinstance(model, GpuArray) else to_host(value)


def as_array(value: Any) -> Any:
    """`np.asarray`, but for an array on the GPU, which stays there."""
    return value if isinstance(value, GpuArray) else np.asarray(value)


def copy_of(value: Any, order: Any = "K") -> Any:
    """`np.array`, likewise."""
    return value.copy(order) if isinstance(value, GpuArray) else np.array(value, order=order)


def address_of(array: Any) -> int:
    return int(array.data.data.ptr if isinstance(array, GpuArray) else array.ctypes.data)


@contextmanager
def staged(array: Any) -> Iterator[Any]:
    """The array's values as a C-ordered array of the host, to change in place. They go back after the block."""
    host = to_host(array)
    if not host.flags.carray:
        host = np.array(host, order="C")
    yield host
    if host is not array:
        array[...] = host


def on_host(kernel: Function) -> Function:
    """For a kernel that CuPy cannot run. Inputs on the GPU are copied to the host, and its results back."""

    @functools.wraps(kernel)
    def copying(*inputs: Any, **attributes: Any) -> Any:
        results = kernel(*map(to_host, inputs), **attributes)
        if cupy is None or not any(isinstance(value, GpuArray) for value in inputs):
            return results
        return tuple(map(to_gpu, results)) if isinstance(results, tuple) else to_gpu(results)

    return cast(Function, copying)
