"""Products of stacks of matrices."""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import FAST_DTYPES
from dist_engine_ops.tensor.layouts import contiguous, is_large

SMALL = 8  # Up to this side, a call of BLAS costs more than its product. A row then fits in any processor's vector.


def stacked_product(x: Array, y: Array) -> Array:
    """`x @ y` in full precision. Rules may call it on tensors."""
    if not (type(x) is type(y) is np.ndarray and x.shape[:-2] == y.shape[:-2] and x.shape[-1] == y.shape[-2]):
        return x @ y
    sides = (*x.shape[-2:], y.shape[-1])
    if max(sides) > SMALL or x.dtype != y.dtype or x.dtype not in FAST_DTYPES or not (is_large(x) and y.size):
        return x * y if x.shape[-1] == 1 else threads.product(x, y)
    result = np.empty((*x.shape[:-1], y.shape[-1]), x.dtype)
    stacks = [contiguous(each).reshape(-1, *each.shape[-2:]) for each in (x, y, result)]
    threads.by_rows(loops.small_matrices.multiply, stacks, work=len(stacks[0]) * math.prod(sides))
    return result
