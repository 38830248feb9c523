"""Element types. They are NumPy's, but floats default to float32 and never widen unasked."""

from typing import Any, TypeAlias

import numpy as np

from dist_engine.imperative.core.errors import user_line, warn_user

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
    if resolved.kind not in "biufc":
        raise TypeError(f"tensors hold booleans, integers, floats or complex numbers, not {resolved}")
    return resolved


def dtype_or(dtype: DTypeLike, default: DTypeLike) -> DType:
    return as_dtype(default if dtype is None else dtype)


def common_dtype(first: DType, second: DType) -> DType:
    """NumPy's promotion, except that integers never widen a float."""
    if (first.kind in "fc") != (second.kind in "fc"):
        return first if first.kind in "fc" else second
    return np.promote_types(first, second)


def complex_dtype(inexact: DType) -> DType:
    """The narrowest complex dtype that holds these floats or complex numbers."""
    return np.promote_types(inexact, np.complex64)


def real_dtype(inexact: DType) -> DType:
    """That of the parts of `complex_dtype(inexact)`."""
    return np.finfo(complex_dtype(inexact)).dtype


def warn_if_imaginary_part_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind in "iuf":
        warn_user(f"casting {source} to {target} discards the imaginary part. Write real() or abs() to say which.")


def require_real_parameter(dtype: DType) -> None:
    if dtype.kind == "c":
        raise TypeError(
            f"a parameter at {user_line()} cannot be {dtype}. Keep a real one with a last axis of 2, and use "
            "as_complex(parameter) in forward."
        )
