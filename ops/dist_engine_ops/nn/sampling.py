"""Sampling [batch, channels, *space] at points, between its pixels or at the nearest.

`positions` are an array [batch, *new space] for each spatial axis, in pixels. The images have a frame `margin` pixels
wide, which the positions do not count. Beyond the frame, its edge stands in. A NaN position gives NaN.

`orders` says how often the result is differentiated along each axis, so the two operators hold all their derivatives.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import (
    Array,
    Pair,
    Shape,
    channels_first,
    dense,
    require_one_float_dtype,
    require_shape,
)
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.layouts import channels_last
from dist_engine_ops.tensor.reductions import reduce_sum


def weight_lines(order: int, nearest: bool) -> tuple[Pair, Pair]:
    """The lower and the upper neighbour's weights, each as a constant and a slope in the position's fraction."""
    if nearest or order > 1:
        return (int(order == 0), 0), (0, 0)
    return ((-1, 0), (1, 0)) if order else ((1, -1), (0, 1))


def corners(positions: Sequence[Array], size: Shape, orders: Shape, margin: int, nearest: bool) -> Iterator[Any]:
    """For each corner around the points, its index in channels-last images and its weights."""

    def neighbours(places: Array, length: int, order: int) -> list[tuple[Array, Array]]:
        lower = np.rint(places) if nearest else np.floor(places)
        known = np.where(np.isnan(lower), -1 - margin, lower)
        return [
            (np.clip(known + (margin + step), 0, length - 1).astype(np.int64), constant + slope * (places - lower))
            for step, (constant, slope) in enumerate(weight_lines(order, nearest)[: 2 - nearest])
        ]

    samples = np.arange(len(positions[0]), like=positions[0]).reshape(-1, *[1] * (positions[0].ndim - 1))
    for corner in product(*map(neighbours, positions, size, orders)):
        indices, weights = zip(*corner, strict=True)
        yield (samples, *indices), math.prod(weights[1:], start=weights[0])[..., None]


def check_points(batch: int, size: Shape, positions: Sequence[Array], orders: Shape) -> None:
    if not 1 <= len(size) == len(positions) == len(orders) or min(size) < 1:
        raise ValueError("there must be pixels, and positions and an order for each spatial axis")
    require_one_float_dtype(*positions)
    for places in positions:
        require_shape("each axis's positions", places, (batch, *positions[0].shape[1:]))


def raised(orders: Shape) -> list[Shape]:
    """Those of the derivative along each axis."""
    return [tuple(order + (at == axis) for at, order in enumerate(orders)) for axis in range(len(orders))]


def loop_axes(size: Shape, orders: Shape, nearest: bool) -> Array:
    return np.column_stack([size, [np.ravel(weight_lines(order, nearest)) for order in orders]]).astype(np.float64)


def loop_arrays(images: Array, values: Array, positions: Sequence[Array]) -> list[Array]:
    """From channels-last images and values."""
    points = np.stack([places.reshape(len(images), -1) for places in positions], axis=1, dtype=np.float64)
    return [*(each.reshape(len(each), -1, each.shape[-1]) for each in (images, values)), dense(points)]


def transfer(images: Array, values: Array, positions: Sequence[Array], action: int, settings: Any) -> None:
    rule = int(settings["margin"]), bool(settings["nearest"])
    shared = loop_axes(images.shape[1:-1], settings["orders"], rule[1]), rule, action
    threads.by_rows(loops.sampling.transfer, loop_arrays(images, values, positions), *shared, work=4 * values.size)


@operator()
def sample_points(x: Array, *positions: Array, orders: Shape, margin: int, nearest: bool) -> Array:
    pixels = np.moveaxis(x, 1, -1)
    found = corners(positions, x.shape[2:], orders, margin, nearest)
    total: Any = sum(pixels[index] * weights.astype(x.dtype) for index, weights in found)
    return channels_first(total)


@sample_points.check
def check_sample_points(x: Array, *positions: Array, orders: Shape, **_: Any) -> None:
    require_one_float_dtype(x)
    check_points(len(x), x.shape[2:], positions, orders)


@sample_points.fast
def sample_points_fast(x: Array, *positions: Array, **settings: Any) -> Array:
    if not positions[0].size:
        return NotImplemented
    values = np.zeros((*positions[0].shape, x.shape[1]), x.dtype)
    transfer(channels_last(x), values, positions, loops.sampling.SAMPLE, settings)
    return channels_first(values)


@sample_points.gradient_of("x")
def sample_points_x_gradient(
    grad: Array, positions: Sequence[Array], x_shape: Shape, orders: Shape, margin: int, nearest: bool
) -> Array:
    return spread_points(grad, *positions, size=x_shape[2:], orders=orders, margin=margin, nearest=nearest)


@sample_points.gradient_of("positions")
def sample_points_positions_gradient(
    grad: Array, x: Array, positions: Sequence[Array], orders: Shape, margin: int, nearest: bool
) -> list[Array]:
    slopes = (sample_points(x, *positions, orders=each, margin=margin, nearest=nearest) for each in raised(orders))
    return [reduce_sum(grad * along, axes=(1,)) for along in slopes]


@sample_points.gradient_of("positions", fast=True)
def sample_points_positions_gradient_fast(
    grad: Array, x: Array, positions: Sequence[Array], orders: Shape, margin: int, nearest: bool
) -> list[Array]:
    arrays = loop_arrays(channels_last(x), channels_last(grad), positions)
    slopes = np.zeros(arrays[-1].shape, x.dtype)
    axes = np.array([loop_axes(x.shape[2:], each, nearest) for each in raised(orders)])
    threads.by_rows(
        loops.sampling.add_slopes, [*arrays, slopes], axes, (int(margin), bool(nearest)), work=4 * grad.size
    )
    return [along.reshape(positions[0].shape) for along in slopes.swapaxes(0, 1)]


@operator()
def spread_points(y: Array, *positions: Array, size: Shape, orders: Shape, margin: int, nearest: bool) -> Array:
    """Images of `size` in which each value of `y` is shared out over the pixels that it would be sampled from."""
    pixels = np.zeros((len(y), *size, y.shape[1]), y.dtype, like=y)
    for index, weights in corners(positions, size, orders, margin, nearest):
        np.add.at(pixels, index, np.moveaxis(y, 1, -1) * weights.astype(y.dtype))
    return channels_first(pixels)


@spread_points.check
def check_spread_points(y: Array, *positions: Array, size: Shape, orders: Shape, **_: Any) -> None:
    require_one_float_dtype(y)
    check_points(len(y), size, positions, orders)
    require_shape("y", y, (*y.shape[:2], *positions[0].shape[1:]))


@spread_points.fast
def spread_points_fast(y: Array, *positions: Array, size: Shape, **settings: Any) -> Array:
    images = np.zeros((len(y), *size, y.shape[1]), y.dtype)
    transfer(images, channels_last(y), positions, loops.sampling.SPREAD, settings)
    return channels_first(images)


@spread_points.gradient_of("y")
def spread_points_y_gradient(
    grad: Array, positions: Sequence[Array], orders: Shape, margin: int, nearest: bool
) -> Array:
    return sample_points(grad, *positions, orders=orders, margin=margin, nearest=nearest)


@spread_points.gradient_of("positions")
def spread_points_positions_gradient(
    grad: Array, y: Array, positions: Sequence[Array], orders: Shape, margin: int, nearest: bool
) -> list[Array]:
    return sample_points_positions_gradient(y, grad, positions, orders, margin, nearest)
