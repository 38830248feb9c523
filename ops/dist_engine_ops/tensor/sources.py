"""Operators whose results take only their shape from the input, or are drawn at random.

They are operators so that a recorded program makes them anew for each batch size.
"""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import as_array, on_host
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.ordering import searchsorted


@operator(differentiable=False)
def full_like(x: Array, value: Array, *, dtype: str) -> Array:
    return np.full(x.shape, value, dtype, like=as_array(x))


@operator(differentiable=False)
def count_elements(x: Array) -> Array:
    return np.array(x.size, np.int64)


@operator(differentiable=False)
def shape_of(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@operator(differentiable=False)
def uniform_like(x: Array, *, dtype: str, seed: int) -> Array:
    return np.random.default_rng(seed).random(x.shape, np.dtype(dtype))


@operator(differentiable=False)
def normal_like(x: Array, *, dtype: str, seed: int) -> Array:
    return np.random.default_rng(seed).standard_normal(x.shape, np.dtype(dtype))


@operator(differentiable=False)
def integers_like(x: Array, *, low: int, high: int, seed: int) -> Array:
    return np.random.default_rng(seed).integers(low, high, x.shape)


@operator(differentiable=False)
@on_host
def multinomial(weights: Array, *, count: int, replacement: bool, seed: int) -> Array:
    generator = np.random.default_rng(seed)
    if not replacement:
        # Each category waits an exponential time at its weight's rate, and they are drawn as they arrive.
        return np.argsort(generator.standard_exponential(weights.shape) / weights)[..., :count]
    bounds = weights.cumsum(-1, np.float64)
    draws = generator.random((*weights.shape[:-1], count))
    return searchsorted(bounds / bounds[..., -1:], draws, right=True)


@multinomial.check
def check_multinomial(weights: Array, *, count: int, replacement: bool, seed: int) -> None:
    if weights.ndim not in (1, 2) or count < 1:
        raise ValueError("the weights must have 1 or 2 dimensions, and num_samples must be at least 1")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("the weights must be finite and not negative; apply softmax to logits first")
    if ((weights > 0).sum(-1) < (needed := 1 if replacement else count)).any():
        raise ValueError(f"every row needs {needed} or more positive weights")
