"""Fourier transforms along one axis, by NumPy. `n` is the length of the signal, which is cut or padded to it."""

import math
from collections.abc import Callable

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import Operator, operator
from dist_engine_ops.tensor.indexing import get_item, scatter_items
from dist_engine_ops.tensor.layouts import is_large

# Under the other norm, the opposite transform has this one's factor, and so is its adjoint.
OTHER_NORM = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def transform_operator(transform: Callable[..., Array], unscaled: str) -> Operator:
    """`unscaled` is the norm under which it has no factor."""

    def kernel(x: Array, *, n: int | None, axis: int, norm: str) -> Array:
        if not x.shape[axis]:
            raise ValueError(f"axis {axis} is empty")
        return transform(x, n, axis, norm)

    def fast(x: Array, *, n: int | None, axis: int, norm: str) -> Array:
        """NumPy transforms several signals at a time only if it need not pad them, and has a factor to scale by."""
        if not is_large(x) or x.dtype.kind not in "fc" or (n is not None and n < 1):
            return NotImplemented
        if n is not None:
            length = n // 2 + 1 if transform is np.fft.irfft else n
            x = resized(x, (*x.shape[:axis], length, *x.shape[axis + 1 :]), axis)
        if norm != unscaled or x.dtype not in (np.float32, np.complex64):
            return transform(x, n, axis, norm)
        result = transform(x, n, axis, OTHER_NORM[norm])
        result *= (result if transform is np.fft.irfft else x).shape[axis]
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
    # With the norm's factor in the weights, the signals need no pass of their own for it.
    factor = {"backward": n, "ortho": math.sqrt(n), "forward": 1}[norm]
    weighted = grad * (factor / multiplicities(grad, n, axis)).astype(grad.dtype)
    return resized(irfft(weighted, n=n, axis=axis, norm="backward"), x_shape, axis)


@irfft.gradient
def irfft_gradient(grad: Array, x_shape: Shape, axis: int, norm: str) -> Array:
    half = rfft(grad, n=None, axis=axis, norm=OTHER_NORM[norm])
    weights = multiplicities(half, grad.shape[axis], axis).astype(half.dtype)
    return resized(np.multiply(half, weights, half) if is_large(half) else half * weights, x_shape, axis)


def multiplicities(half: Array, n: int, axis: int) -> Array:
    """How many of a real signal's `n` frequencies each element of the half spectrum stands for."""
    counts = np.ones(half.shape[axis])
    counts[1 : (n + 1) // 2] = 2
    return counts.reshape(-1, *[1] * (half.ndim - axis - 1))


def resized(x: Array, shape: Shape, axis: int) -> Array:
    """Cut, or padded with zeros, at the end of `axis`."""
    common = (*[(None, None, None)] * axis, (None, min(x.shape[axis], shape[axis]), None))
    if x.shape[axis] < shape[axis]:
        return scatter_items(x, pattern=common, shape=shape)
    return get_item(x, pattern=common)
