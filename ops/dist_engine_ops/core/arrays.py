"""Array types, memory layouts and the argument checks that kernels share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dist_engine_ops.core.gpu import copy_of

# Kernels see ndarrays. Gradient rules see ndarrays too, or traced stand-ins when a graph of them is wanted.
Array: TypeAlias = NDArray[Any] | Any
Shape: TypeAlias = tuple[int, ...]
Pair: TypeAlias = tuple[int, int]


def dense(x: Array) -> Array:
    """`x` as the one array type that loops are compiled for: C-ordered, aligned and writable."""
    return x if x.flags.carray else copy_of(x, "C")


def converted(x: Array, dtype: DTypeLike, copy: bool = True) -> Array:
    """`astype` that takes the real part of complex numbers without NumPy's warning, which would name our line."""
    drops_imaginary_part = x.dtype.kind == "c" and np.dtype(dtype).kind in "iuf"
    return (x.real if drops_imaginary_part else x).astype(dtype, copy=copy or drops_imaginary_part)


def is_channels_last(x: Array) -> bool:
    """Whether axis 1 lies innermost. One channel or one pixel fits either layout, and gives False."""
    if type(x) is not np.ndarray or x.ndim < 3 or x.shape[1] == 1 or x.flags.c_contiguous:
        return False
    steps = [abs(step) for length, step in zip(x.shape[2:], x.strides[2:], strict=True) if length > 1 and step]
    return 0 < abs(x.strides[1]) < min(steps, default=0)


def channels_first(x: Array) -> Array:
    """[batch, *space, channels] as a view with its channels first."""
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def require_rank(name: str, x: Array, rank: int) -> None:
    if x.ndim != rank:
        raise ValueError(f"{name} must have {rank} dimensions, not {x.ndim}")


def require_shape(name: str, x: Array | None, shape: Shape) -> None:
    if x is not None and x.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, not {list(x.shape)}")


def require_one_float_dtype(first: Array, *others: Array | None) -> None:
    alike = (dtype := first.dtype).kind in "fc"  # The tracer has refused complex input where it must.
    for other in others:
        alike = alike and (other is None or other.dtype == dtype)
    if not alike:
        raise TypeError("the inputs must share one floating-point dtype; convert with astype()")
