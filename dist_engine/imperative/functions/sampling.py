"""Random tensors. They follow from `seed` and, while a batch is computed, from each sample's place in it."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.core.dtypes import DType, DTypeLike, default_float, dtype_or
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_float, as_tensor, integers, new_tensor
from dist_engine.imperative.functions.creation import assign
from dist_engine.imperative.functions.registry import loose_integers, method_only, public
from dist_engine.imperative.functions.shapes import stack
from dist_engine.imperative.noise import Draw, next_noise, next_seed
from dist_engine_ops.core.arrays import Shape
from dist_engine_ops.tensor import sources


def _drawn(shape: Shape, draw: Draw) -> VarBase:
    noise = next_noise(shape)
    return new_tensor(draw(randomness.generator(), shape) if noise is None else noise.values(shape, draw))


def _drawn_like(x: VarBase, draw: Draw, source: Callable[..., VarBase]) -> VarBase:
    """`source` is the same draw as an operator, which a program can record."""
    if (noise := next_noise(x.array.shape, may_hold_samples=not x.holds_state())) is None:
        return source(x, seed=next_seed(randomness.generator()))
    return VarBase(moved(noise.values(x.array.shape, draw), x.place))


def _uniform(dtype: DType) -> Draw:
    return lambda generator, shape: generator.random(shape, dtype)


def _normal(dtype: DType) -> Draw:
    return lambda generator, shape: generator.standard_normal(shape, dtype)


def _integers(low: int, high: int, dtype: DType) -> Draw:
    return lambda generator, shape: generator.integers(low, high, shape, dtype)


@public(method=False)
@loose_integers(0)
def rand(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return _drawn(integers(shape), _uniform(dtype_or(dtype, default_float())))


@public(method=False, aliases=["standard_normal"])
@loose_integers(0)
def randn(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return _drawn(integers(shape), _normal(dtype_or(dtype, default_float())))


@public(method=False)
def randint(low: int = 0, high: int | None = None, shape: Any = (1,), dtype: DTypeLike = None) -> VarBase:
    """From `low` up to, but not including, `high`. With no `high`, from 0 up to `low`."""
    low, high = _integer_range("randint", low, high)
    return _drawn(integers(shape), _integers(low, high, dtype_or(dtype, "int64")))


def _integer_range(name: str, low: int, high: int | None) -> tuple[int, int]:
    low, high = (0, operator.index(low)) if high is None else (operator.index(low), operator.index(high))
    if low >= high:
        raise ValueError(f"{name} at {user_line()}: there is no integer from {low} up to {high}")
    return low, high


@public(method=False)
def randperm(n: int, dtype: DTypeLike = "int64") -> VarBase:
    length = operator.index(n)
    return _drawn((), lambda generator, _: generator.permutation(length)).astype(dtype)


@public(method=False)
def uniform(shape: Any, dtype: DTypeLike = None, min: float = 0.0, max: float = 1.0) -> VarBase:
    return rand(shape, dtype) * (max - min) + min


@public(method=False)
def normal(mean: Any = 0.0, std: Any = 1.0, shape: Any = None) -> VarBase:
    """If `mean` or `std` is a tensor, they give the shape."""
    if isinstance(mean, VarBase) or isinstance(std, VarBase):
        noise = randn_like(as_float(mean + std))
    elif shape is None:
        raise ValueError(f"normal at {user_line()} needs a shape, or a tensor as its mean or std")
    else:
        noise = randn(shape)
    return noise.multiply(std).add(mean)


@public(method=False)
def rand_like(input: VarBase, *, dtype: DTypeLike = None) -> VarBase:
    wanted = dtype_or(dtype, input.dtype)
    return _drawn_like(as_tensor(input), _uniform(wanted), partial(sources.uniform_like, dtype=wanted.name))


@public(method=False)
def randn_like(x: VarBase, dtype: DTypeLike = None) -> VarBase:
    wanted = dtype_or(dtype, x.dtype)
    return _drawn_like(as_tensor(x), _normal(wanted), partial(sources.normal_like, dtype=wanted.name))


@public(method=False)
def randint_like(x: VarBase, low: int = 0, high: int | None = None, dtype: DTypeLike = None) -> VarBase:
    low, high = _integer_range("randint_like", low, high)
    source = partial(sources.integers_like, low=low, high=high)
    return _drawn_like(as_tensor(x), _integers(low, high, np.dtype("int64")), source).astype(dtype_or(dtype, x.dtype))


@public(method=False)
def bernoulli(x: VarBase) -> VarBase:
    """1 with the probability that each element gives, otherwise 0."""
    x = as_float(x)
    return (rand_like(x) < x).astype(x.dtype)


@method_only
def uniform_(x: VarBase, min: float = 0, max: float = 1.0, seed: int = 0) -> VarBase:
    """A `seed` other than 0 gives the same values at every call."""
    if seed:
        return assign(sources.uniform_like(x, dtype=x.dtype.name, seed=seed) * (max - min) + min, x)
    return assign(rand_like(x) * (max - min) + min, x)


@public()
def normal_(x: VarBase, mean: float = 0.0, std: float = 1.0) -> VarBase:
    return assign(randn_like(x) * std + mean, x)


@public()
def bernoulli_(x: VarBase, p: Any = 0.5) -> VarBase:
    return assign(rand_like(x, dtype=None if x.dtype.kind == "f" else "float32") < p, x)


@method_only
def exponential_(x: VarBase, lam: float = 1.0) -> VarBase:
    return assign((-rand_like(x)).log1p() / -lam, x)


@public()
def multinomial(x: VarBase, num_samples: int = 1, replacement: bool = False) -> VarBase:
    """Category numbers, drawn in proportion to the weights in each row."""
    x = as_float(x)
    count = operator.index(num_samples)
    source = partial(sources.multinomial, count=count, replacement=replacement)
    # One row of weights can serve a whole batch, by a draw for each sample.
    noise = next_noise((*x.shape[:-1], count), may_hold_samples=x.ndim == 2 or replacement)
    if noise is None:
        return source(x, seed=next_seed(randomness.generator()))
    seed = next_seed(np.random.default_rng(noise.key))
    if noise.axis != 0 or not x.size:
        return source(x, seed=seed)
    if x.ndim == 1:
        return source(x, count=noise.first + count, seed=seed)[noise.first :]
    return stack([source(weights, seed=seed + row) for row, weights in enumerate(x, noise.first)])
