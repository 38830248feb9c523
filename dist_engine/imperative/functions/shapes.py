"""Functions that rearrange elements."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from dist_engine.imperative.core.dtypes import common_dtype
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import loose_integers, public
from dist_engine_ops.tensor import repetition, shapes, sources


@public(method=False)
def shape(input: VarBase) -> VarBase:
    """The lengths as a tensor. It, its slices and its entries serve wherever sizes are wanted."""
    return sources.shape_of(conversion.as_tensor(input))


@public(in_place="rebind")
@loose_integers(1)
def reshape(x: VarBase, shape: Any) -> VarBase:
    """A size of -1 is inferred. A size of 0 copies the input's size there."""
    sizes = conversion.integers(shape)
    if sizes and min(sizes) < -1:
        raise ValueError(f"reshape at {user_line()}: the only negative size is -1, and the shape is {list(sizes)}")
    return shapes.reshape(x, shape=sizes, zeros_copy=True) if 0 in sizes else shapes.reshape(x, shape=sizes)


@public()
@loose_integers(1)
def view(x: VarBase, shape_or_dtype: Any) -> VarBase:
    if isinstance(shape_or_dtype, str | type | np.dtype):
        raise TypeError(f"view at {user_line()} cannot read memory as another dtype; astype converts the values")
    return reshape(x, shape_or_dtype)


@public()
def view_as(x: VarBase, other: VarBase) -> VarBase:
    return shapes.reshape(x, shape=tuple(other.shape))


@public()
def unflatten(x: VarBase, axis: int, shape: Any) -> VarBase:
    axis = conversion.axis_of("unflatten", axis, x.ndim)
    sizes = conversion.integers(shape)
    if -1 in sizes:  # From this axis alone, as another may be empty.
        sizes = tuple(x.shape[axis] // max(-math.prod(sizes), 1) if size == -1 else size for size in sizes)
    return shapes.reshape(x, shape=(*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def _order_of(x: VarBase, *axes: int) -> Sequence[int]:
    """The order in which two axes have changed places."""
    if len(axes) > 2:
        raise TypeError(f"transpose at {user_line()} takes two axes to swap, or the order of all axes as a list")
    first, second = (conversion.axis_of("transpose", axis, x.ndim) for axis in axes)
    return [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)]


@public(aliases=["swapaxes"], in_place="rebind")
@loose_integers(1, _order_of)
def transpose(x: VarBase, perm: Sequence[int]) -> VarBase:
    return shapes.transpose(x, order=tuple(conversion.axis_of("transpose", axis, x.ndim) for axis in perm))


@public()
@loose_integers(1)
def permute(input: VarBase, dims: Sequence[int]) -> VarBase:
    return transpose(input, conversion.integers(dims))


@public()
def moveaxis(x: VarBase, source: int | Sequence[int], destination: int | Sequence[int]) -> VarBase:
    moved, places = (
        [conversion.axis_of("moveaxis", axis, x.ndim) for axis in conversion.integers(axes)]
        for axes in (source, destination)
    )
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise ValueError(f"moveaxis at {user_line()}: {source} and {destination} must be equally many distinct axes")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@public()
def matrix_transpose(x: VarBase) -> VarBase:
    return transpose(x, _order_of(x, -2, -1))


@public(in_place="rebind")
def flatten(x: VarBase, start_axis: int = 0, stop_axis: int = -1) -> VarBase:
    start, stop = (conversion.axis_of("flatten", axis, max(x.ndim, 1)) for axis in (start_axis, stop_axis))
    if start > stop:
        raise ValueError(f"flatten at {user_line()}: start_axis {start_axis} comes after stop_axis {stop_axis}")
    return shapes.flatten(x, start=start, stop=stop + 1)


@public(method=False, aliases=["cat"])
def concat(x: Sequence[VarBase], axis: int = 0) -> VarBase:
    parts = _of_one_dtype("concat", x)
    return shapes.concat(*parts, axis=conversion.axis_of("concat", axis, parts[0].ndim))


def _of_one_dtype(name: str, x: Sequence[VarBase]) -> list[VarBase]:
    parts = [conversion.as_tensor(part) for part in x]
    if not parts:
        raise ValueError(f"{name} at {user_line()} needs at least one tensor")
    dtype = reduce(common_dtype, [part.dtype for part in parts])
    return [part if part.dtype == dtype else part.astype(dtype) for part in parts]


@public()
def split(x: VarBase, num_or_sections: int | Sequence[int], axis: int = 0) -> list[VarBase]:
    """Into a number of equal parts, or into parts of the given sizes, one of which may be -1."""
    axis = conversion.axis_of("split", axis, x.ndim)
    if isinstance(num_or_sections, Sequence):
        return list(shapes.split.all_outputs(x, sizes=conversion.integers(num_or_sections), axis=axis))
    return list(shapes.split_evenly.all_outputs(x, count=operator.index(num_or_sections), axis=axis))


@public()
def chunk(x: VarBase, chunks: int, axis: int = 0) -> list[VarBase]:
    return split(x, chunks, axis)


@public(method=False)
def stack(x: Sequence[VarBase], axis: int = 0) -> VarBase:
    parts = _of_one_dtype("stack", x)
    return shapes.stack(*parts, axis=conversion.axis_of("stack", axis, parts[0].ndim + 1))


@public(method=False)
def hstack(x: Sequence[VarBase]) -> VarBase:
    parts = [_with_rank(part, 1) for part in x]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


@public(method=False)
def vstack(x: Sequence[VarBase]) -> VarBase:
    return concat([_with_rank(part, 2) for part in x])


def _with_rank(x: VarBase, least: int) -> VarBase:
    return x if x.ndim >= least else unsqueeze(x, range(least - x.ndim))


@public()
def unstack(x: VarBase, axis: int = 0, num: int | None = None) -> list[VarBase]:
    if num not in (None, x.shape[conversion.axis_of("unstack", axis, x.ndim)]):
        raise ValueError(f"unstack at {user_line()}: axis {axis} of shape {x.shape} does not have length {num}")
    return [part.clone() for part in unbind(x, axis)]


@public()
def unbind(input: VarBase, axis: int = 0) -> list[VarBase]:
    axis = conversion.axis_of("unbind", axis, input.ndim)
    count = operator.index(input.shape[axis])
    return list(shapes.unbind.all_outputs(input, count=count, axis=axis)) if count else []


@public(in_place="rebind")
def squeeze(x: VarBase, axis: conversion.Axes = None) -> VarBase:
    """Listed axes whose length is not one stay."""
    return shapes.squeeze(x, axes=tuple(sorted(set(conversion.axes_of("squeeze", axis, x.ndim)))))


@public(in_place="rebind")
def unsqueeze(x: VarBase, axis: int | Sequence[int]) -> VarBase:
    """Several axes are inserted one after another."""
    is_new = [False] * x.ndim
    for each in conversion.integers(axis):
        is_new.insert(conversion.axis_of("unsqueeze", each, len(is_new) + 1), True)
    return shapes.unsqueeze(x, axes=tuple(place for place, new in enumerate(is_new) if new))


@public(in_place="rebind")
def t(input: VarBase) -> VarBase:
    if input.ndim > 2:
        raise ValueError(f"t at {user_line()} takes at most 2 dimensions, not {input.shape}; use transpose")
    return input.T


@public(aliases=["broadcast_to"])
@loose_integers(1)
def expand(x: VarBase, shape: Any) -> VarBase:
    """A size of -1 keeps the input's."""
    return shapes.expand(x, shape=conversion.integers(shape))


@public()
def expand_as(x: VarBase, y: VarBase) -> VarBase:
    return shapes.expand_as(x, y)


@public(method=False)
def broadcast_tensors(input: Sequence[VarBase]) -> list[VarBase]:
    try:
        common = np.broadcast_shapes(*(tuple(x.shape) for x in input))
    except ValueError:
        raise ValueError(f"broadcast_tensors at {user_line()}: {[x.shape for x in input]} do not broadcast") from None
    return [expand(x, common) for x in input]


@public(method=False)
def meshgrid(*args: Any, indexing: str | None = "ij") -> list[VarBase]:
    """Of vectors, or of one list of them. Each gets an axis in their order, but "xy" swaps the first two."""
    vectors = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    if indexing not in ("ij", "xy", None) or any(vector.ndim > 1 for vector in vectors):
        raise ValueError(f"meshgrid at {user_line()} takes vectors, and 'ij' or 'xy' as its indexing")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = zip(map(flatten, vectors), axes, strict=True)
    return broadcast_tensors([unsqueeze(line, [-1] * (len(axes) - 1 - axis)) for line, axis in lines])


@public()
def tile(x: VarBase, repeat_times: Any) -> VarBase:
    repeats = conversion.integers(repeat_times)
    x = _with_rank(x, len(repeats))
    return repetition.tile(x, repeats=(1,) * (x.ndim - len(repeats)) + repeats)


@public()
def repeat_interleave(x: VarBase, repeats: int | VarBase, axis: int | None = None) -> VarBase:
    if axis is None:
        x = flatten(x)
        axis = 0
    counts = repeats if isinstance(repeats, int) else conversion.as_tensor(repeats)
    return repetition.repeat_interleave(x, counts, axis=conversion.axis_of("repeat_interleave", axis, x.ndim))


@public(aliases=["reverse"])
def flip(x: VarBase, axis: int | Sequence[int]) -> VarBase:
    return shapes.flip(x, axes=conversion.axes_of("flip", axis, x.ndim) if conversion.integers(axis) else ())


@public()
def rot90(x: VarBase, k: int = 1, axes: Sequence[int] = (0, 1)) -> VarBase:
    """`k` quarter turns from the first of `axes` towards the second."""
    plane = conversion.axes_of("rot90", axes, x.ndim)
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"rot90 at {user_line()} needs two distinct axes, not {axes}")
    flipped = flip(x, [(), plane[1:], plane, plane[:1]][k % 4])
    return transpose(flipped, _order_of(x, *plane)) if k % 2 else flipped


@public()
def roll(x: VarBase, shifts: int | Sequence[int], axis: conversion.Axes = None) -> VarBase:
    """With no axis, the elements move as in the flattened tensor."""
    axes = None if axis is None else conversion.axes_of("roll", axis, x.ndim)
    return shapes.roll(x, shifts=conversion.integers(shifts), axes=axes)


@public(in_place=True)
def tril(x: VarBase, diagonal: int = 0) -> VarBase:
    return shapes.triangle(x, diagonal=operator.index(diagonal), lower=True)


@public(in_place=True)
def triu(x: VarBase, diagonal: int = 0) -> VarBase:
    return shapes.triangle(x, diagonal=operator.index(diagonal), lower=False)


@public()
def numel(x: VarBase) -> VarBase:
    return sources.count_elements(x)


@public()
def clone(x: VarBase) -> VarBase:
    return shapes.clone(x)
