"""Fourier transforms along one axis. `n` is the length of the signal, which is cut or padded to it."""

import math
from collections.abc import Callable

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import Operator, operator
from dist_engine_ops.tensor.fourier_plans import batched, multiplicities
from dist_engine_ops.tensor.indexing import get_item, scatter_items
from dist_engine_ops.tensor.layouts import is_large

# Under the other norm, the opposite transform has this one's factor, and so is its adjoint.
OTHER_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def scale(n: int, norm: str, unscaled: str) -> float:
    return {unscaled: 1, "ortho": 1 / math.sqrt(n), OTHER_NORM[unscaled]: 1 / n}[norm]


def transform_operator(transform: Callable[..., Array], unscaled: str) -> Operator:
    """`unscaled` is the norm under which it has no factor."""

    def kernel(x: Array, *, n: int | None, axis: int, norm: str) -> Array:
        if not x.shape[axis]:
            raise ValueError(f"axis {axis} is empty")
        return transform(x, n, axis, norm)

    def fast(x: Array, *, n: int | None, axis: int, norm: str) -> Array:
        if not is_large(x) or x.dtype.kind not in "fc" or (n is not None and n < 1):
            return NotImplemented
        points = n or (2 * x.shape[axis] - 2 if transform is np.fft.irfft else x.shape[axis])
        if points and (result := batched(kernel.__name__, x, points, axis, scale(points, norm, unscaled))) is not None:
            return result
        # NumPy transforms several signals at a time only if it need not pad them, and has a factor to scale by.
        if n is not None:
            length = n // 2 + 1 if transform is np.fft.irfft else n
            x = resized(x, (*x.shape[:axis], length, *x.shape[axis + 1 :]), axis)
        if norm != unscaled or x.dtype not in (np.float32, np.complex64):
            return transform(x, n, axis, norm)
        result = transform(x, n, axis, OTHER_NORM[norm])
        result *= points
        return result

    kernel.__name__ = transform.__name__
    op = operator()(on_host(kernel))
    op.fast_for_any_dtype(fast)
    return op


fft = transform_operator(np.fft.fft, "backward")
ifft = transform_operator(np.fft.ifft, "forward")
rfft = transform_operator(np.fft.rfft, "backward")
irfft = transform_operator(np.fft.irfft, "forward")


@fft.gradient
def fft_gradient(grad: Array, x_shape: Shape, axis: int, norm: str) -> Array:
    return resized(ifft(grad, n=None, axis=axis, norm=OTHER_NORM[norm]), x_shape, axis)


@ifft.gradient
def ifft_gradient(grad: Array, x_shape: Shape, axis: int, norm: str) -> Array:
    return resized(fft(grad, n=None, axis=axis, norm=OTHER_NORM[norm]), x_shape, axis)


@rfft.gradient
def rfft_gradient(grad: Array, x_shape: Shape, n: int | None, axis: int, norm: str) -> Array:
    n = n or x_shape[axis]
    factor = scale(n, norm, "backward")
    if (signals := batched("irfft", grad, n, axis, factor, paired=0.5)) is None:
        # With the norm's factor in the weights, the signals need no pass of their own for it.
        signals = irfft(weighted(grad, n * factor / multiplicities(n), axis), n=n, axis=axis, norm="backward")
    return resized(signals, x_shape, axis)


@irfft.gradient
def irfft_gradient(grad: Array, x_shape: Shape, axis: int, norm: str) -> Array:
    n = grad.shape[axis]
    if (half := batched("rfft", grad, n, axis, scale(n, norm, "forward"), paired=2)) is None:
        half = weighted(rfft(grad, n=None, axis=axis, norm=OTHER_NORM[norm]), multiplicities(n), axis)
    return resized(half, x_shape, axis)


def weighted(x: Array, weights: Array, axis: int) -> Array:
    return x * weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))


def resized(x: Array, shape: Shape, axis: int) -> Array:
    """Cut, or padded with zeros, at the end of `axis`."""
    common = (*[(None, None, None)] * axis, (None, min(x.shape[axis], shape[axis]), None))
    if x.shape[axis] < shape[axis]:
        return scatter_items(x, pattern=common, shape=shape)
    return get_item(x, pattern=common)
