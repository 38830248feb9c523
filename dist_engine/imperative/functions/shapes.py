"""Functions that rearrange elements."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from dist_engine.imperative.core.dtypes import common_dtype
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import repetition, shapes, sources


@public()
def reshape(x: VarBase, shape: Any) -> VarBase:
    """A size of -1 is inferred. A size of 0 copies the input's size there."""
    sizes = conversion.integers(shape)
    if sizes and min(sizes) < -1:
        raise ValueError(f"reshape at {user_line()}: the only negative size is -1, and the shape is {list(sizes)}")
    return shapes.reshape(x, shape=sizes, zeros_copy=True) if 0 in sizes else shapes.reshape(x, shape=sizes)


@public()
def transpose(x: VarBase, perm: Sequence[int]) -> VarBase:
    return shapes.transpose(x, order=tuple(conversion.axis_of("transpose", axis, x.ndim) for axis in perm))


@public()
def flatten(x: VarBase, start_axis: int = 0, stop_axis: int = -1) -> VarBase:
    start, stop = (conversion.axis_of("flatten", axis, max(x.ndim, 1)) for axis in (start_axis, stop_axis))
    if start > stop:
        raise ValueError(f"flatten at {user_line()}: start_axis {start_axis} comes after stop_axis {stop_axis}")
    return shapes.flatten(x, start=start, stop=stop + 1)


@public(method=False)
def concat(x: Sequence[VarBase], axis: int = 0) -> VarBase:
    parts = [conversion.as_tensor(part) for part in x]
    if not parts:
        raise ValueError(f"concat at {user_line()} needs at least one tensor")
    dtype = reduce(common_dtype, (part.dtype for part in parts))
    axis = conversion.axis_of("concat", axis, parts[0].ndim)
    return shapes.concat(*(part.astype(dtype) for part in parts), axis=axis)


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
    return concat([unsqueeze(conversion.as_tensor(part), axis) for part in x], axis)


@public()
def unbind(input: VarBase, axis: int = 0) -> list[VarBase]:
    count = input.shape[conversion.axis_of("unbind", axis, input.ndim)]
    return [squeeze(part, axis) for part in split(input, count, axis)] if count else []


@public()
def squeeze(x: VarBase, axis: conversion.Axes = None) -> VarBase:
    """Listed axes whose length is not one stay."""
    return shapes.squeeze(x, axes=tuple(sorted(set(conversion.axes_of("squeeze", axis, x.ndim)))))


@public()
def unsqueeze(x: VarBase, axis: int | Sequence[int]) -> VarBase:
    """Several axes are inserted one after another."""
    is_new = [False] * x.ndim
    for each in conversion.integers(axis):
        is_new.insert(conversion.axis_of("unsqueeze", each, len(is_new) + 1), True)
    return shapes.unsqueeze(x, axes=tuple(place for place, new in enumerate(is_new) if new))


@public()
def t(input: VarBase) -> VarBase:
    if input.ndim > 2:
        raise ValueError(f"t at {user_line()} takes at most 2 dimensions, not {input.shape}; use transpose")
    return input.T


@public(aliases=["broadcast_to"])
def expand(x: VarBase, shape: Any) -> VarBase:
    """A size of -1 keeps the input's."""
    return shapes.expand(x, shape=conversion.integers(shape))


@public()
def expand_as(x: VarBase, y: VarBase) -> VarBase:
    return shapes.expand_as(x, y)


@public()
def tile(x: VarBase, repeat_times: Any) -> VarBase:
    repeats = conversion.integers(repeat_times)
    if len(repeats) > x.ndim:
        x = unsqueeze(x, range(len(repeats) - x.ndim))
    return repetition.tile(x, repeats=(1,) * (x.ndim - len(repeats)) + repeats)


@public()
def repeat_interleave(x: VarBase, repeats: int | VarBase, axis: int | None = None) -> VarBase:
    if axis is None:
        x = flatten(x)
        axis = 0
    counts = repeats if isinstance(repeats, int) else conversion.as_tensor(repeats)
    return repetition.repeat_interleave(x, counts, axis=conversion.axis_of("repeat_interleave", axis, x.ndim))


@public()
def flip(x: VarBase, axis: int | Sequence[int]) -> VarBase:
    return shapes.flip(x, axes=conversion.axes_of("flip", axis, x.ndim) if conversion.integers(axis) else ())


@public()
def roll(x: VarBase, shifts: int | Sequence[int], axis: conversion.Axes = None) -> VarBase:
    """With no axis, the elements move as in the flattened tensor."""
    axes = None if axis is None else conversion.axes_of("roll", axis, x.ndim)
    return shapes.roll(x, shifts=conversion.integers(shifts), axes=axes)


@public()
def tril(x: VarBase, diagonal: int = 0) -> VarBase:
    return shapes.triangle(x, diagonal=operator.index(diagonal), lower=True)


@public()
def triu(x: VarBase, diagonal: int = 0) -> VarBase:
    return shapes.triangle(x, diagonal=operator.index(diagonal), lower=False)


@public()
def numel(x: VarBase) -> VarBase:
    return sources.count_elements(x)


@public()
def clone(x: VarBase) -> VarBase:
    return shapes.clone(x)
