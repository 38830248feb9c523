"""Solutions and determinants of small matrices by a compiled loop. Like NumPy, it computes in float64."""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.tensor.layouts import contiguous, is_large

LARGEST = 256  # Beyond this side, LAPACK's blocks are faster.


def suits_elimination(x: Array) -> bool:
    """LAPACK takes the rest, and says what is wrong with them."""
    return is_large(x) and x.ndim > 1 and x.shape[-2] == x.shape[-1] <= LARGEST and bool(np.isfinite(x).all())


def eliminated(x: Array, y: Array, is_triangular: bool = False) -> tuple[Array, Array]:
    """The solutions and the pivots, for stacks of one shape."""
    matrices = contiguous(x).astype(np.float64, copy=False).reshape(-1, *x.shape[-2:])
    solutions = contiguous(y).astype(np.float64).reshape(len(matrices), *y.shape[-2:])
    pivots = np.empty(matrices.shape[:2])
    work = matrices.size * x.shape[-1] // threads.PRODUCTS_PER_ELEMENT
    threads.by_rows(loops.small_matrices.eliminate, (matrices, solutions, pivots), is_triangular, work=work)
    return solutions.reshape(y.shape), pivots.reshape(x.shape[:-1])


def solved(x: Array, y: Array, is_triangular: bool = False) -> Array:
    """As a fast kernel's result. `y` has a matrix for each of `x`, or one for all."""
    if not suits_elimination(x) or y.dtype != x.dtype or y.shape[:-1] not in (x.shape[:-1], x.shape[-1:]):
        return NotImplemented
    solutions, pivots = eliminated(x, np.broadcast_to(y, (*x.shape[:-1], y.shape[-1])), is_triangular)
    return solutions.astype(x.dtype, copy=False) if pivots.all() else NotImplemented
