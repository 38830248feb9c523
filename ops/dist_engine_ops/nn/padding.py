"""Padding. `widths` has a (before, after) for each axis, and `mode` is one of NumPy's."""

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair, Shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.indexing import get_item, scatter_items


@operator()
def pad(x: Array, *, widths: tuple[Pair, ...], mode: str, value: float) -> Array:
    if mode == "reflect" and any(max(sides) >= max(length, 1) for sides, length in zip(widths, x.shape, strict=True)):
        raise ValueError("a reflection must be shorter than its axis")
    return np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)  # type: ignore[call-overload]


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
