"""New tensors."""

from typing import Any

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.dtypes import DEFAULT_FLOAT, DTypeLike, as_dtype
from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase


def full(shape: Any, fill_value: Any, dtype: DTypeLike = None) -> VarBase:
    return VarBase(np.full(integers(shape), fill_value, as_dtype(dtype or DEFAULT_FLOAT)))


def zeros(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return full(shape, 1, dtype)


def rand(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return VarBase(randomness.generator().random(integers(shape), as_dtype(dtype or DEFAULT_FLOAT)))


def randn(shape: Any, dtype: DTypeLike = None) -> VarBase:
    return VarBase(randomness.generator().standard_normal(integers(shape), as_dtype(dtype or DEFAULT_FLOAT)))
