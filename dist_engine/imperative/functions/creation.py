"""New tensors with known values."""

import operator
from contextlib import nullcontext
from typing import Any

import numpy as np

from dist_engine.imperative.core.dtypes import DTypeLike, default_float, dtype_or
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.inplace import rebind
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_tensor, integers, new_tensor, operand, to_tensor
from dist_engine.imperative.functions.registry import loose_integers, public
from dist_engine_ops.tensor import shapes, sources


@public(method=False)
def full(shape: Any, fill_value: Any, dtype: DTypeLike = None) -> VarBase:
    dtype = dtype_or(dtype, type(fill_value) if isinstance(fill_value, bool | complex) else default_float())
    if isinstance(fill_value, VarBase):
        value = sources.full_like(fill_value, fill_value, dtype=dtype.name)
        return shapes.expand(value.reshape([]), shape=integers(shape))
    return new_tensor(np.full(integers(shape), fill_value, dtype))


@public(method=False, aliases=["empty"])
@loose_integers(0)
def zeros(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return full(shape, 0.0, dtype)


@public(method=False)
@loose_integers(0)
def ones(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return full(shape, 1.0, dtype)


@public(method=False)
def full_like(x: VarBase, fill_value: Any, dtype: DTypeLike = None) -> VarBase:
    x = as_tensor(x)
    wanted = dtype_or(dtype, x.dtype)
    return sources.full_like(x, operand(fill_value, wanted), dtype=wanted.name)


@public(method=False, aliases=["empty_like"])
def zeros_like(x: VarBase, dtype: DTypeLike = None) -> VarBase:
    return full_like(x, 0, dtype)


@public(method=False)
def ones_like(x: VarBase, dtype: DTypeLike = None) -> VarBase:
    return full_like(x, 1, dtype)


@public(method=False)
def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: DTypeLike = None) -> VarBase:
    """int64 if all the bounds are integers, otherwise float32."""
    bounds = [np.asarray(bound).item() for bound in ((0, start, step) if end is None else (start, end, step))]
    if not bounds[2]:
        raise ValueError(f"arange at {user_line()}: step must not be 0")
    values = np.arange(*bounds)
    return new_tensor(values.astype(dtype_or(dtype, default_float() if values.dtype.kind == "f" else "int64")))


@public(method=False)
def linspace(start: Any, stop: Any, num: int, dtype: DTypeLike = None) -> VarBase:
    return new_tensor(
        np.linspace(float(start), float(stop), operator.index(num)).astype(dtype_or(dtype, default_float()))
    )


@public(method=False)
def logspace(start: Any, stop: Any, num: int, base: Any = 10.0, dtype: DTypeLike = None) -> VarBase:
    return (float(base) ** linspace(start, stop, num, "float64")).astype(dtype_or(dtype, default_float()))


@public(method=False)
def eye(num_rows: int, num_columns: int | None = None, dtype: DTypeLike = None) -> VarBase:
    height, width = integers([num_rows, num_rows if num_columns is None else num_columns])
    return new_tensor(np.eye(height, width, dtype=dtype_or(dtype, default_float())))


@public(method=False)
def assign(x: Any, output: VarBase | None = None) -> VarBase:
    """A copy of `x`, in `output` if that is given. Even a leaf that needs a gradient can be the output."""
    source = x if isinstance(x, VarBase) else to_tensor(np.array([x] if isinstance(x, int | float) else x))
    if output is None:
        return source.clone()
    if source.shape != output.shape or not np.can_cast(source.dtype, output.dtype, "same_kind"):
        return rebind(output, "assign", lambda _: source.clone())
    with no_grad() if output.requires_grad and output.is_leaf else nullcontext():
        return output.copy_(source)
