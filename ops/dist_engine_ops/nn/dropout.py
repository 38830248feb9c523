"""Dropout whose mask is a hash of each element's number, so that any worker can compute any part of it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, channels_first, dense, require_one_float_dtype
from dist_engine_ops.core.gpu import as_array
from dist_engine_ops.core.registry import Operator, operator
from dist_engine_ops.tensor.layouts import channels_last
from dist_engine_ops.tensor.shapes import transpose


def scramble(bits: Array) -> Array:
    """A bijection of uint32 in which every input bit affects every output bit (MurmurHash3's finaliser)."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def threshold(rate: float) -> np.uint32:
    return np.uint32(min(rate * 2**32, 2**32 - 1))


def upscale(rate: float) -> float:
    """The scale that keeps the mean."""
    return 0.0 if rate == 1 else 1 / (1 - rate)


def draw_of(key: Array, rate: float, scale: float) -> tuple[int, int, int, float]:
    """As the loops take it."""
    return key.item(0), key.item(1), int(threshold(rate)), float(scale)


def numbering_order(x: Array) -> Array:
    """Images are numbered channels-last, the way they usually lie in memory; everything else in C order."""
    return channels_last(x) if x.ndim == 4 else dense(as_array(x))


def user_order(x: Array) -> Array:
    return channels_first(x) if x.ndim == 4 else x


@operator()
def dropout(x: Array, key: Array, *, rate: float, scale: float) -> Array:
    """Zero a `rate` of the elements and scale the rest. `key` is uint32: two secrets and the first element's number."""
    values = numbering_order(x)
    numbers = np.arange(x.size, dtype=np.uint32, like=values) + key[2]
    kept = scramble(scramble(numbers ^ key[0]) ^ key[1]) >= threshold(rate)
    return user_order(np.where(kept.reshape(values.shape), values * scale, 0))


@dropout.check
def check_dropout(x: Array, key: Array, *, rate: float, scale: float) -> None:
    require_one_float_dtype(x)
    require_key(key)


def require_key(key: Array) -> None:
    if key.shape != (3,) or key.dtype != np.uint32:
        raise ValueError("the key must hold three uint32 values")


@dropout.fast
def dropout_fast(x: Array, key: Array, *, rate: float, scale: float) -> Array:
    values = numbering_order(x)
    output = np.empty(values.shape, x.dtype)
    flat = values.reshape(-1)
    settings = key.item(2), draw_of(key, rate, scale)
    threads.by_rows(loops.dropout.dropout, (flat, output.reshape(-1)), flat, *settings, work=2 * x.size)
    return user_order(output)


@dropout.gradient
def dropout_gradient(grad: Array, key: Array, rate: float, scale: float) -> Array:
    return dropout(grad, key, rate=rate, scale=scale)


def samples_first(rank: int, sample_axis: int) -> Shape:
    """The order of axes in which a mask is numbered sample after sample. It is its own inverse."""
    return tuple({0: sample_axis, sample_axis: 0}.get(axis, axis) for axis in range(rank))


def dropout_by_sample(x: Array, key: Array, sample_axis: int, rate: float, scale: float) -> Any:
    if not sample_axis:
        return dropout(x, key, rate=rate, scale=scale)
    order = samples_first(x.ndim, sample_axis)
    return transpose(dropout(transpose(x, order=order), key, rate=rate, scale=scale), order=order)


def numbering_steps(shape: Shape, sample_axis: int) -> Shape:
    """By how much `dropout_by_sample` raises an element's number along each of four axes."""
    first, channels, *space = samples_first(4, sample_axis)
    order = [first, *space, channels]
    return tuple(math.prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(4))


def draws_a_mask(op: Operator, attributes: Mapping[str, Any]) -> bool:
    return op.name in ("dropout", "attention") and "rate" in attributes
