"""Resizing one spatial axis of [batch, channels, *space]. Every mode of interpolation is separable.

No tap has a weight of 0, so a NaN or an infinity reaches only the pixels that depend on it.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair
from dist_engine_ops.core.registry import operator
from dist_engine_ops.nn.taps import Taps

RADII = {"nearest": 0, "linear": 1, "cubic": 2}


def cubic(distance: Array, sharpness: float) -> Array:
    """Keys's cubic convolution kernel."""
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    far = sharpness * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, far * (distance < 2))


@lru_cache(maxsize=256)
def taps_of(lengths: Pair, mode: str, step: float, start: float, antialias: bool) -> Taps:
    old, new = lengths
    targets = np.arange(new)
    if mode == "nearest":
        # In float32, as in PaddlePaddle, since rounding decides the pixel where a position is whole.
        sources = (targets.astype(np.float32) * np.float32(step) + np.float32(start)).astype(np.int64)
        return Taps(targets, sources.clip(0, old - 1), np.ones(new), lengths)
    positions = targets[:, None] * step + start
    stretch = max(step, 1) if antialias else 1
    reach = math.ceil(RADII[mode] * stretch)
    sources = np.floor(positions).astype(np.int64) + np.arange(1 - reach, 1 + reach)
    distances = np.abs(sources - positions) / stretch
    weights = np.maximum(1 - distances, 0) if mode == "linear" else cubic(distances, -0.5 if antialias else -0.75)
    if antialias:  # It leaves out what lies past the edge. Otherwise the edge's pixel stands in for that.
        weights *= (sources >= 0) & (sources < old)
        weights /= weights.sum(1, keepdims=True)
    return Taps(weights.nonzero()[0], sources[weights != 0].clip(0, old - 1), weights[weights != 0], lengths)


def directed_taps(lengths: Pair, transposed: bool, **sampling: Any) -> Taps:
    taps = taps_of(lengths, **sampling)
    return taps.transposed if transposed else taps


@operator()
def resize_axis(
    x: Array, *, axis: int, lengths: Pair, mode: str, step: float, start: float, antialias: bool, transposed: bool
) -> Array:
    """`lengths` are the old and the new one. New pixel `i` lies at `start + i * step` among the old pixels."""
    taps = directed_taps(lengths, transposed, mode=mode, step=step, start=start, antialias=antialias)
    picked = np.take(x, taps.sources, axis)
    if mode == "nearest" and not transposed:
        return picked
    result = np.zeros((*x.shape[:axis], taps.lengths[1], *x.shape[axis + 1 :]), x.dtype, like=x)
    weights = taps.weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    index: Any = (*[slice(None)] * axis, taps.targets)
    np.add.at(result, index, picked * weights)
    return result


@resize_axis.check
def check_resize_axis(x: Array, *, axis: int, lengths: Pair, mode: str, transposed: bool, **_: Any) -> None:
    if mode not in RADII or (x.dtype.kind != "f" and mode != "nearest"):
        raise TypeError(f"the mode {mode!r} cannot resize {x.dtype}")
    if not 2 <= axis < x.ndim or min(lengths) < 1 or x.shape[axis] != lengths[transposed]:
        raise ValueError(f"axis {axis} is no spatial axis to resize from {lengths[0]} to {lengths[1]} pixels")


@resize_axis.fast
def resize_axis_fast(x: Array, *, axis: int, **settings: Any) -> Array:
    return directed_taps(**settings).apply(x, axis)


@resize_axis.gradient
def resize_axis_gradient(
    grad: Array, axis: int, lengths: Pair, mode: str, step: float, start: float, antialias: bool, transposed: bool
) -> Array:
    sampling = {"mode": mode, "step": step, "start": start, "antialias": antialias}
    return resize_axis(grad, axis=axis, lengths=lengths, transposed=not transposed, **sampling)
