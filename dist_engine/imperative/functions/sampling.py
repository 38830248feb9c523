"""Random tensors, all drawn from the generator that `seed` sets."""

import operator
from typing import Any

from dist_engine.imperative import randomness
from dist_engine.imperative.core.dtypes import DEFAULT_FLOAT, DTypeLike, dtype_or
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import as_float, as_tensor, integers
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.tensor import sources


def next_seed() -> int:
    return int(randomness.generator().integers(2**63))


def rand(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return VarBase(randomness.generator().random(integers(shape), dtype_or(dtype, DEFAULT_FLOAT)))


def randn(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return VarBase(randomness.generator().standard_normal(integers(shape), dtype_or(dtype, DEFAULT_FLOAT)))


def randint(low: int = 0, high: int | None = None, shape: Any = (1,), dtype: DTypeLike = None) -> VarBase:
    """From `low` up to, but not including, `high`. With no `high`, from 0 up to `low`."""
    low, high = integer_range("randint", low, high)
    return VarBase(randomness.generator().integers(low, high, integers(shape), dtype_or(dtype, "int64")))


def integer_range(name: str, low: int, high: int | None) -> tuple[int, int]:
    low, high = (0, operator.index(low)) if high is None else (operator.index(low), operator.index(high))
    if low >= high:
        raise ValueError(f"{name} at {user_line()}: there is no integer from {low} up to {high}")
    return low, high


def randperm(n: int, dtype: DTypeLike = "int64") -> VarBase:
    return VarBase(randomness.generator().permutation(operator.index(n))).astype(dtype)


def uniform(shape: Any, dtype: DTypeLike = None, min: float = 0.0, max: float = 1.0) -> VarBase:
    return rand(shape, dtype) * (max - min) + min


def normal(mean: Any = 0.0, std: Any = 1.0, shape: Any = None) -> VarBase:
    """If `mean` or `std` is a tensor, they give the shape."""
    if isinstance(mean, VarBase) or isinstance(std, VarBase):
        noise = randn_like(as_float(mean + std))
    elif shape is None:
        raise ValueError(f"normal at {user_line()} needs a shape, or a tensor as its mean or std")
    else:
        noise = randn(shape)
    return noise.multiply(std).add(mean)


def rand_like(input: VarBase, *, dtype: DTypeLike = None) -> VarBase:
    return sources.uniform_like(as_tensor(input), dtype=dtype_or(dtype, input.dtype).name, seed=next_seed())


def randn_like(x: VarBase, dtype: DTypeLike = None) -> VarBase:
    return sources.normal_like(as_tensor(x), dtype=dtype_or(dtype, x.dtype).name, seed=next_seed())


def randint_like(x: VarBase, low: int = 0, high: int | None = None, dtype: DTypeLike = None) -> VarBase:
    low, high = integer_range("randint_like", low, high)
    return sources.integers_like(as_tensor(x), low=low, high=high, seed=next_seed()).astype(dtype_or(dtype, x.dtype))


def bernoulli(x: VarBase) -> VarBase:
    """1 with the probability that each element gives, otherwise 0."""
    x = as_float(x)
    return (rand_like(x) < x).astype(x.dtype)


def multinomial(x: VarBase, num_samples: int = 1, replacement: bool = False) -> VarBase:
    """Category numbers, drawn in proportion to the weights in each row."""
    count = operator.index(num_samples)
    return sources.multinomial(as_float(x), count=count, replacement=replacement, seed=next_seed())
