"""What a window covers: for each position of the target and each tap, that of the source, or -1 on padding."""

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.nn.windows import Window


def sources_along(window: Window, axis: int, source: Shape, target: Shape, transposed: bool = False) -> Array:
    """For one spatial axis of channels-last shapes."""
    targets, stride = np.arange(target[axis + 1])[:, None], window.stride[axis]
    shifts = np.arange(window.size[axis]) * window.dilation[axis] - window.padding[axis][0]
    sources, remainders = np.divmod(targets - shifts, stride) if transposed else (targets * stride + shifts, 0)
    return np.where((sources >= 0) & (sources < source[axis + 1]) & (remainders == 0), sources, -1)


def combined(outer: Array, inner: Array, length: int) -> Array:
    """Two axes' tables as one. The inner axis has this length."""
    outer, inner = outer[:, None, :, None], inner[:, None]
    return np.where((outer < 0) | (inner < 0), -1, outer * length + inner).reshape(len(outer) * len(inner), -1)


def leading_sources(window: Window, axes: int, source: Shape, target: Shape, transposed: bool = False) -> Array:
    """For the batch and so many spatial axes, as one."""
    sources = np.arange(source[0])[:, None]
    for axis in range(axes):
        sources = combined(sources, sources_along(window, axis, source, target, transposed), source[axis + 1])
    return sources
