"""Padding. `widths` has a (before, after) for each axis, and `mode` is one of NumPy's."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair, Shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.indexing import get_item, scatter_items
from dist_engine_ops.tensor.layouts import copy_into, made_like


class PaddedBox(NamedTuple):
    """A box of the padded array, and the box of the input that fills it, stretched if that is thinner."""

    padded: tuple[slice, ...]
    source: tuple[slice, ...]


def pieces_along(length: int, sides: Pair, mode: str) -> list[tuple[slice, slice]]:
    (before, after), end = sides, sides[0] + length
    first, last = {
        "reflect": (slice(before, 0, -1), slice(-2, -2 - after, -1)),
        "wrap": (slice(length - before, None), slice(after)),
    }.get(mode, (slice(1), slice(-1, None)))
    borders = [(slice(before), first)] * (before > 0) + [(slice(end, None), last)] * (after > 0)
    return [(slice(before, end), slice(None)), *borders]


@lru_cache(maxsize=256)
def pieces(shape: Shape, widths: tuple[Pair, ...], mode: str) -> list[PaddedBox]:
    """The first is the whole input. There are none where a border repeats it, or where NumPy must judge the call."""
    if (
        mode not in ("constant", "edge", "reflect", "wrap")
        or len(widths) != len(shape)
        or min(map(min, widths), default=-1) < 0
    ):
        return []
    if mode in ("reflect", "wrap") and any(max(sides) >= length for sides, length in zip(widths, shape, strict=True)):
        return []
    by_axis = [pieces_along(length, sides, mode) for length, sides in zip(shape, widths, strict=True)]
    return [PaddedBox(*zip(*box, strict=True)) for box in product(*by_axis)]


@operator()
def pad(x: Array, *, widths: tuple[Pair, ...], mode: str, value: float) -> Array:
    if mode == "reflect" and any(max(sides) >= max(length, 1) for sides, length in zip(widths, x.shape, strict=True)):
        raise ValueError("a reflection must be shorter than its axis")
    return np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)  # type: ignore[call-overload]


@pad.fast
def pad_fast(x: Array, *, widths: tuple[Pair, ...], mode: str, value: float) -> Array:
    if not (boxes := pieces(x.shape, widths, mode)):
        return NotImplemented
    result = made_like([x], tuple(length + sum(sides) for length, sides in zip(x.shape, widths, strict=True)))
    copy_into(result[boxes[0].padded], x)
    for padded, source in boxes[1:]:
        result[padded] = value if mode == "constant" else x[source]
    return result


@pad.gradient
def pad_gradient(grad: Array, x_shape: Shape, widths: tuple[Pair, ...], mode: str) -> Array:
    if mode == "constant":
        inside = ((before, before + length, None) for (before, _), length in zip(widths, x_shape, strict=True))
        return get_item(grad, pattern=tuple(inside))
    for axis, sides in enumerate(widths):
        if any(sides):
            sources = pad(np.arange(x_shape[axis]), widths=(sides,), mode=mode, value=0)
            pattern = (*[(None, None, None)] * axis, "array")
            shape = (*x_shape[: axis + 1], *grad.shape[axis + 1 :])
            grad = scatter_items(grad, sources, pattern=pattern, shape=shape)
    return grad


@pad.gradient_of("x", fast=True)
def pad_gradient_fast(grad: Array, x_shape: Shape, widths: tuple[Pair, ...], mode: str) -> Array:
    if mode == "constant" or not (boxes := pieces(x_shape, widths, mode)):
        return pad_gradient(grad, x_shape, widths, mode)
    result = copy_into(made_like([grad], x_shape), grad[boxes[0].padded])
    for padded, source in boxes[1:]:
        border, total = grad[padded], result[source]
        stretched = tuple(axis for axis in range(grad.ndim) if border.shape[axis] > total.shape[axis])
        total += border.sum(stretched, keepdims=True) if stretched else border
    return result
