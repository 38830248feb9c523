"""Random tensors, all drawn from the generator that `seed` sets."""

import operator
from typing import Any

from dist_engine.imperative import randomness
from dist_engine.imperative.core.dtypes import DEFAULT_FLOAT, DTypeLike, dtype_or
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_float, as_tensor, integers, new_tensor
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import sources


def _next_seed() -> int:
    return int(randomness.generator().integers(2**63))


@public(method=False)
def rand(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return new_tensor(randomness.generator().random(integers(shape), dtype_or(dtype, DEFAULT_FLOAT)))


@public(method=False)
def randn(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return new_tensor(randomness.generator().standard_normal(integers(shape), dtype_or(dtype, DEFAULT_FLOAT)))


@public(method=False)
def randint(low: int = 0, high: int | None = None, shape: Any = (1,), dtype: DTypeLike = None) -> VarBase:
    """From `low` up to, but not including, `high`. With no `high`, from 0 up to `low`."""
    low, high = _integer_range("randint", low, high)
    return new_tensor(randomness.generator().integers(low, high, integers(shape), dtype_or(dtype, "int64")))


def _integer_range(name: str, low: int, high: int | None) -> tuple[int, int]:
    low, high = (0, operator.index(low)) if high is None else (operator.index(low), operator.index(high))
    if low >= high:
        raise ValueError(f"{name} at {user_line()}: there is no integer from {low} up to {high}")
    return low, high


@public(method=False)
def randperm(n: int, dtype: DTypeLike = "int64") -> VarBase:
    return new_tensor(randomness.generator().permutation(operator.index(n))).astype(dtype)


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
    return sources.uniform_like(as_tensor(input), dtype=dtype_or(dtype, input.dtype).name, seed=_next_seed())


@public(method=False)
def randn_like(x: VarBase, dtype: DTypeLike = None) -> VarBase:
    return sources.normal_like(as_tensor(x), dtype=dtype_or(dtype, x.dtype).name, seed=_next_seed())


@public(method=False)
def randint_like(x: VarBase, low: int = 0, high: int | None = None, dtype: DTypeLike = None) -> VarBase:
    low, high = _integer_range("randint_like", low, high)
    return sources.integers_like(as_tensor(x), low=low, high=high, seed=_next_seed()).astype(dtype_or(dtype, x.dtype))


@public(method=False)
def bernoulli(x: VarBase) -> VarBase:
    """1 with the probability that each element gives, otherwise 0."""
    x = as_float(x)
    return (rand_like(x) < x).astype(x.dtype)


@public(method=False)
def multinomial(x: VarBase, num_samples: int = 1, replacement: bool = False) -> VarBase:
    """Category numbers, drawn in proportion to the weights in each row."""
    count = operator.index(num_samples)
    return sources.multinomial(as_float(x), count=count, replacement=replacement, seed=_next_seed())
