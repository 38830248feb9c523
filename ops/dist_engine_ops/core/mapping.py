"""Running an elementwise loop over arrays of any layout."""

from collections.abc import Callable

import numpy as np

from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array

EXPONENTIAL = 4  # An element's work in a loop that takes one, against a loop that only moves it.


def mapped(
    loop: Callable[..., None], *arrays: Array, constants: tuple[float, ...] = (), cost: int = EXPONENTIAL
) -> Array:
    """`loop(*arrays, result, *constants)` on flat views. The result lies in memory as the last array does."""
    result = np.empty_like(arrays[-1])
    arrays += (result,)
    if not result.flags.c_contiguous:
        order = sorted(range(result.ndim), key=result.strides.__getitem__, reverse=True)
        arrays = tuple([x.transpose(order) for x in arrays])
    flat = [x.ravel() if x.flags.carray else x.flatten() for x in arrays]
    threads.by_rows(loop, flat, *map(result.dtype.type, constants), work=cost * result.size)
    return result
