"""Questions about a tensor, and short methods that PaddlePaddle has in common with PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.imperative.core.dtypes import DTypeLike, dtype_or
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion, shapes
from dist_engine.imperative.functions.registry import METHODS, loose_integers, method_as, method_only, public
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.selected_rows import SelectedRows
from dist_engine_ops.nn import softmax as softmax_ops

CASTS = {"bool": "bool", "int": "int32", "long": "int64", "half": "float16", "float": "float32", "double": "float64"}


def _cast_to(dtype: str) -> Callable[[VarBase], VarBase]:
    return lambda x: x.astype(dtype)


for _name, _dtype in CASTS.items():
    method_as(_name, _cast_to(_dtype))
for _name in ("dim", "ndimension"):
    method_as(_name, lambda x: x.ndim)

METHODS["mT"] = property(shapes.matrix_transpose)
METHODS["__pos__"] = shapes.clone


@public(method=False)
def is_tensor(x: Any) -> bool:
    return isinstance(x, VarBase)


@public()
def is_floating_point(x: VarBase) -> bool:
    return x.dtype.kind == "f"


@public(method=False)
def finfo(dtype: DTypeLike) -> Any:
    return np.finfo(dtype)


@public(method=False)
def iinfo(dtype: DTypeLike) -> Any:
    return np.iinfo(dtype)


@method_only
def element_size(x: VarBase) -> int:
    return x.dtype.itemsize


@method_only
def type_as(x: VarBase, other: VarBase) -> VarBase:
    return x.astype(other.dtype)


@method_only
def is_contiguous(x: VarBase) -> bool:
    return bool(x.array.flags.carray)


@method_only
def contiguous(x: VarBase) -> VarBase:
    """The tensor itself, or else a copy in C order."""
    return x if is_contiguous(x) else shapes.expand_as(x, x)


@method_only
def gradient(x: VarBase) -> Array | None:
    """A copy of the gradient as an array. A sparse one is the pair of its values and its rows."""
    if isinstance(grad := x.grad, SelectedRows):
        return VarBase(grad.values).numpy(), VarBase(grad.rows).numpy()
    return None if grad is None else grad.numpy()


@method_only
@loose_integers(1)
def repeat(input: VarBase, repeats: Any) -> VarBase:
    return shapes.tile(input, repeats)


@public()
def softmax(input: VarBase, dim: int | None = None, dtype: DTypeLike = None) -> VarBase:
    """The default axis is PyTorch's, unlike that of `nn.functional.softmax`."""
    x = conversion.as_float(input if dtype is None else input.astype(dtype))
    dim = int(x.ndim not in (0, 1, 3)) if dim is None else dim
    axis = conversion.axis_of("softmax", dim, x.ndim or 1)
    return softmax_ops.softmax(x if x.ndim else x.flatten(), axis=axis).view_as(x)


@method_only
def new_full(x: VarBase, size: Any, fill_value: Any, *, dtype: DTypeLike = None) -> VarBase:
    """In the place of `x` and, by default, of its dtype."""
    return VarBase(moved(np.full(conversion.integers(size), fill_value, dtype_or(dtype, x.dtype)), x.place))


@method_only
@loose_integers(1)
def new_zeros(x: VarBase, size: Any, *, dtype: DTypeLike = None) -> VarBase:
    return new_full(x, size, 0, dtype=dtype)


@method_only
@loose_integers(1)
def new_ones(x: VarBase, size: Any, *, dtype: DTypeLike = None) -> VarBase:
    return new_full(x, size, 1, dtype=dtype)


METHODS["new_empty"] = new_zeros
