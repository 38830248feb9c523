"""Turning what users pass into tensors, dtypes and axes that operators take."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from dist_engine.imperative.core.dtypes import (
    DType,
    DTypeLike,
    as_dtype,
    common_dtype,
    complex_dtype,
    default_float,
    warn_if_imaginary_part_is_lost,
)
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.core.place import CPU, Place, as_place, moved
from dist_engine.imperative.core.sizes import ElementCount
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.transfer import transferred
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.registry import method_only, public
from dist_engine_ops.core.arrays import Array, Shape, converted

Axes: TypeAlias = int | Sequence[int] | None
WRAPPED_NUMBERS = (np.generic, ElementCount)  # NumPy lets these widen an array, and a plain number not.


@public(method=False)
def to_tensor(
    data: Any, dtype: DTypeLike = None, place: Place | str | None = None, stop_gradient: bool = True
) -> VarBase:
    """A new leaf that holds a copy of `data`. Arrays and tensors keep their dtype; other floats become float32."""
    array = np.array(data)
    if stop_gradient and isinstance(first := first_item(data), VarBase) and tracer.grad_enabled and first.node:
        warn_user(
            "this copies a tensor out of its graph, so no gradient flows back. To keep the graph, write stack(tensors) "
            "or x.clone(). To leave it, detach() first."
        )
    if dtype is None and array.dtype in (np.float64, np.complex128) and takes_default_float(data):
        dtype = default_float() if array.dtype.kind == "f" else complex_dtype(default_float())
    wanted = as_dtype(array.dtype if dtype is None else dtype).newbyteorder("=")
    warn_if_imaginary_part_is_lost(array.dtype, wanted)
    tensor = VarBase(moved(converted(array, wanted, copy=False), place))
    tensor.stop_gradient = stop_gradient
    return tensor


def new_tensor(array: Array) -> VarBase:
    """On the current device."""
    return VarBase(moved(array))


@method_only
def to(x: VarBase, device: Any = None, dtype: DTypeLike = None, blocking: bool = True) -> VarBase:
    """Move to a place, convert to a dtype, or both. The copy is done on return, `blocking` or not."""
    if isinstance(device, VarBase):
        x = transferred(x, device.place).astype(device.dtype)
    elif isinstance(device, Place) or str(device).partition(":")[0] in ("cpu", "gpu", "cuda"):
        x = transferred(x, as_place(device))
    elif device is not None:
        if not isinstance(dtype, bool | None) and as_dtype(dtype) != as_dtype(device):
            raise TypeError(f"to at {user_line()} was given two dtypes, {device} and {dtype}")
        return x.astype(device)
    return x if dtype is None or isinstance(dtype, bool) else x.astype(dtype)


@method_only
def cpu(x: VarBase) -> VarBase:
    return transferred(x, CPU)


@method_only
def cuda(x: VarBase) -> VarBase:
    return transferred(x, Place("gpu"))


def first_item(data: Any) -> Any:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data


def takes_default_float(data: Any) -> bool:
    return not hasattr(data, "dtype") and not isinstance(first_item(data), VarBase)


def as_tensor(value: Any) -> VarBase:
    return value if isinstance(value, VarBase) else to_tensor(value)


def as_float(value: Any) -> VarBase:
    """Complex numbers stay as they are."""
    tensor = as_tensor(value)
    return tensor if tensor.array.dtype.kind in "fc" else tensor.astype(default_float())


def operand(value: Any, dtype: DType) -> Any:
    """`value` as an operator's input that brings no other dtype than `dtype` into the result."""
    if isinstance(value, complex | np.complexfloating) or (dtype.kind == "c" and not isinstance(value, VarBase)):
        return to_tensor(value, dtype)
    if isinstance(value, int | float | np.generic):
        return dtype.type(value).item()
    return as_tensor(value).astype(dtype)


def promoted(x: Any, y: Any) -> tuple[Any, Any]:
    """Two operands of one dtype. A real number stays a Python number, which takes on the tensor's dtype."""
    if isinstance(x, VarBase) and isinstance(y, VarBase) and x.array.dtype == y.array.dtype:
        return x, y
    x = x.item() if isinstance(x, WRAPPED_NUMBERS) else x
    y = y.item() if isinstance(y, WRAPPED_NUMBERS) else y
    if isinstance(y, int | float):
        return as_float(x) if isinstance(y, float) else as_tensor(x), y
    if isinstance(x, int | float):
        return x, as_float(y) if isinstance(x, float) else as_tensor(y)
    if isinstance(y, complex):
        return with_complex_number(x, y)
    if isinstance(x, complex):
        return with_complex_number(y, x)[::-1]
    x, y = as_tensor(x), as_tensor(y)
    dtype = common_dtype(x.dtype, y.dtype)
    if x.dtype.kind == y.dtype.kind and bool(x.ndim) != bool(y.ndim):
        dtype = x.dtype if x.ndim else y.dtype  # A 0-d tensor counts as a number.
    return x.astype(dtype), y.astype(dtype)


def with_complex_number(x: Any, number: complex) -> tuple[VarBase, VarBase]:
    """The number becomes a tensor too, since the tracer looks for complex values in tensors only."""
    tensor = as_float(x)
    dtype = complex_dtype(tensor.dtype)
    return tensor.astype(dtype), to_tensor(number, dtype, tensor.place)


def integers(values: Any) -> Shape:
    """One integer, or a sequence or tensor of them, as a tuple."""
    if type(values) is bool:
        return (values,)  # It counts as a size, and `axis_of` refuses it.
    single = isinstance(values, int) or (not isinstance(values, list | tuple) and np.ndim(values) == 0)
    return tuple(map(operator.index, [values] if single else values))


def axis_of(name: str, axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if type(axis) is bool:
        raise TypeError(f"{name} at {user_line()}: {axis} is in the place of the axis. Give that flag by name")
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise IndexError(f"{name} at {user_line()}: axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def axes_of(name: str, axis: Axes, rank: int) -> Shape:
    """None or an empty list means every axis. A 0-d tensor accepts axis 0 or -1, and has none."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple([axis_of(name, each, rank or 1) for each in integers(axis)])
    return axes if axes and rank else tuple(range(rank))
