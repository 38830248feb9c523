"""Functions that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from dist_engine.imperative.dtypes import common_dtype
from dist_engine.imperative.errors import user_line
from dist_engine.imperative.functions import conversion
from dist_engine_ops import shapes

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


def reshape(x: VarBase, shape: Any) -> VarBase:
    """A size of -1 is inferred. A size of 0 copies the input's size there, unless the input is empty."""
    sizes = conversion.integers(shape)
    if 0 in sizes and x.size:
        sizes = tuple(x.shape[axis] if size == 0 and axis < x.ndim else size for axis, size in enumerate(sizes))
    return shapes.reshape(x, shape=sizes)


def transpose(x: VarBase, perm: Sequence[int]) -> VarBase:
    return shapes.transpose(x, order=tuple(conversion.axis_of("transpose", axis, x.ndim) for axis in perm))


def flatten(x: VarBase, start_axis: int = 0, stop_axis: int = -1) -> VarBase:
    start, stop = (conversion.axis_of("flatten", axis, max(x.ndim, 1)) for axis in (start_axis, stop_axis))
    if start > stop:
        raise ValueError(f"flatten at {user_line()}: start_axis {start_axis} comes after stop_axis {stop_axis}")
    return shapes.flatten(x, start=start, stop=stop + 1)


def concat(x: Sequence[VarBase], axis: int = 0) -> VarBase:
    parts = [conversion.as_tensor(part) for part in x]
    if not parts:
        raise ValueError(f"concat at {user_line()} needs at least one tensor")
    dtype = reduce(common_dtype, (part.dtype for part in parts))
    axis = conversion.axis_of("concat", axis, parts[0].ndim)
    return shapes.concat(*(part.astype(dtype) for part in parts), axis=axis)


def split(x: VarBase, num_or_sections: int | Sequence[int], axis: int = 0) -> list[VarBase]:
    """Into a number of equal parts, or into parts of the given sizes, one of which may be -1."""
    axis = conversion.axis_of("split", axis, x.ndim)
    length = x.shape[axis]
    if isinstance(num_or_sections, Sequence):
        given = conversion.integers(num_or_sections)
        sizes = tuple(length - sum(given) - 1 if size == -1 else size for size in given)
    elif num_or_sections < 1 or length % num_or_sections:
        raise ValueError(f"split at {user_line()}: axis {axis} of {x.shape} has no {num_or_sections} equal parts")
    else:
        sizes = (length // num_or_sections,) * num_or_sections
    return list(shapes.split.all_outputs(x, sizes=sizes, axis=axis))
