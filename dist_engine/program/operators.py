"""Operators that only programs use."""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.registry import operator


@operator(differentiable=False)
def ramp(*, shape: Shape, start: float, step: float, dtype: str) -> Array:
    """`start + step * i` at the i-th position in C order."""
    return (start + step * np.arange(math.prod(shape))).astype(dtype).reshape(shape)
