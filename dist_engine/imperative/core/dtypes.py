"""Element types. They are NumPy's, but floats default to float32 and never widen unasked."""

from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = Any

_default_float: DType = np.dtype("float32")


def default_float() -> DType:
    return _default_float


def get_default_dtype() -> str:
    return _default_float.name


def set_default_dtype(d: DTypeLike) -> None:
    """The dtype of new floats and parameters, for all threads of this process."""
    global _default_float
    if (wanted := as_dtype(d)).kind != "f":
        raise TypeError(f"the default dtype must be float16, float32 or float64, not {wanted}")
    _default_float = wanted


def as_dtype(dtype: DTypeLike) -> DType:
    resolved: DType = np.dtype(dtype)
    if resolved.kind not in "biuf":
        raise TypeError(f"tensors hold booleans, integers or floats, not {resolved}")
    return resolved


def dtype_or(dtype: DTypeLike, default: DTypeLike) -> DType:
    return as_dtype(default if dtype is None else dtype)


def common_dtype(first: DType, second: DType) -> DType:
    """NumPy's promotion, except that integers never widen a float."""
    if (first.kind == "f") != (second.kind == "f"):
        return first if first.kind == "f" else second
    return np.promote_types(first, second)
