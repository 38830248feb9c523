"""Shape operators whose attributes leave sizes such as the batch's open, so that a recorded program fits any."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.shapes import restore_shape


@operator(view=True)
def split_axis(x: Array, *, axis: int, parts: int) -> Array:
    """Turn one axis into two, the first of length `parts`."""
    if parts < 1 or x.shape[axis] % parts:
        raise ValueError(f"axis {axis} does not divide into {parts} parts")
    return x.reshape(*x.shape[:axis], parts, x.shape[axis] // parts, *x.shape[axis + 1 :])


split_axis.gradient(restore_shape)


@operator(differentiable=False)
def filled_after(x: Array, *, shape: tuple[int | None, ...], value: float) -> Array:
    """A constant of the dtype of `x`. A size of None is that of `x` on the same axis."""
    return np.full([x.shape[axis] if size is None else size for axis, size in enumerate(shape)], value, x.dtype)
