"""Solutions, inverses and determinants of the matrices in the last two axes, on NumPy's LAPACK.

The rules multiply with `@` or `stacked_product`, which on arrays never round to bfloat16, as `matmul` may.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array, require_one_float_dtype
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import equal, where
from dist_engine_ops.tensor.elimination import eliminated, solved, suits_elimination
from dist_engine_ops.tensor.layouts import copied
from dist_engine_ops.tensor.products import as_rows
from dist_engine_ops.tensor.products import swap_last_axes as transposed
from dist_engine_ops.tensor.reducing import reduced
from dist_engine_ops.tensor.reductions import reduce_sum
from dist_engine_ops.tensor.shapes import concat, triangle
from dist_engine_ops.tensor.stacks import stacked_product
from dist_engine_ops.tensor.unary import absolute

# For a norm of at most 1, the rest of the exponential's series is below float64's precision.
TAYLOR_COEFFICIENTS = np.reshape([1 / math.factorial(term) for term in range(20)], (5, 4))


def on_finite_matrices(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For a kernel whose first input goes to LAPACK, which may fail or loop for ever on NaN and infinity.

    It gets the identity in place of a matrix that holds one, and all the results for that matrix are NaN.
    """

    @functools.wraps(kernel)
    def guarded(x: Array, *others: Array, **attributes: Any) -> Any:
        require_one_float_dtype(x, *others)
        if x.ndim < 2:
            raise ValueError("the input must have 2 dimensions or more")
        if np.isfinite(x).all():
            return kernel(x, *others, **attributes)
        finite = np.isfinite(x).all((-2, -1), keepdims=True)

        def with_nan(result: Array) -> Array:
            own_axes = min(result.ndim - x.ndim + 2, 2)  # 0 for a number, 1 for a vector and 2 for a matrix.
            return np.where(finite.reshape(x.shape[:-2] + (1,) * own_axes), result, np.nan)

        results = kernel(np.where(finite, x, np.eye(*x.shape[-2:], dtype=x.dtype)), *others, **attributes)
        return tuple(map(with_nan, results)) if isinstance(results, tuple) else with_nan(results)

    return on_host(guarded)


def require_square(x: Array) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"the input must be square in its last 2 dimensions, not {list(x.shape)}")


@operator()
@on_finite_matrices
def solve(x: Array, y: Array) -> Array:
    """Both inputs have two axes or more; the leading ones broadcast."""
    require_square(x)
    if y.ndim < 2 or y.shape[-2] != x.shape[-1]:
        raise ValueError(f"the right-hand side must be a matrix of {x.shape[-1]} rows")
    if x.ndim > 2 or not y.size:
        return np.linalg.solve(x, y)
    # One matrix is factored once for the whole batch of right-hand sides.
    columns = np.moveaxis(y, -2, 0)
    return np.moveaxis(np.linalg.solve(x, columns.reshape(len(x), -1)).reshape(columns.shape), 0, -2)


@solve.fast
def solve_fast(x: Array, y: Array) -> Array:
    return solved(x, y)


@solve.gradient_of("x", "y")
def solve_gradient(grad: Array, x: Array, output: Array) -> tuple[Array, Array]:
    y_grad = solve(transposed(x), grad)
    return -outer_products(y_grad, output, x.ndim), y_grad


@operator()
@on_host
def triangular_solve(x: Array, y: Array, *, lower: bool) -> Array:
    """NumPy has no such solver. But an upper triangle is its own LU factorisation, so `solve` only substitutes."""
    require_square(x)
    if not lower or y.ndim < 2:
        return solve.kernel(np.triu(x), y)
    return np.flip(solve.kernel(np.flip(np.tril(x), (-2, -1)), np.flip(y, -2)), -2).copy()


@triangular_solve.fast
def triangular_solve_fast(x: Array, y: Array, *, lower: bool) -> Array:
    if not lower or min(x.ndim, y.ndim) < 2:
        return solved(x, y, is_triangular=True)
    flipped = solved(x[..., ::-1, ::-1], y[..., ::-1, :], is_triangular=True)
    return flipped if flipped is NotImplemented else copied(flipped[..., ::-1, :])


@triangular_solve.gradient_of("x", "y")
def triangular_solve_gradient(grad: Array, x: Array, output: Array, lower: bool) -> tuple[Array, Array]:
    y_grad = triangular_solve(transposed(x), grad, lower=not lower)
    return triangle(-outer_products(y_grad, output, x.ndim), diagonal=0, lower=lower), y_grad


def outer_products(left: Array, right: Array, rank: int) -> Array:
    """`left @ right.T`. For the gradient of a single matrix it is summed over the batch, with no matrix for each."""
    if rank == 2:
        return transposed(as_rows(transposed(left))) @ as_rows(transposed(right))
    return stacked_product(left, transposed(right))


@operator()
@on_finite_matrices
def inverse(x: Array) -> Array:
    require_square(x)
    return np.linalg.inv(x)


@inverse.fast
def inverse_fast(x: Array) -> Array:
    return solved(x, np.eye(x.shape[-1], dtype=x.dtype)) if x.ndim else NotImplemented


@inverse.gradient
def inverse_gradient(grad: Array, output: Array) -> Array:
    return -stacked_product(stacked_product(transposed(output), grad), transposed(output))


@operator()
@on_finite_matrices
def pseudo_inverse(x: Array, *, rcond: float) -> Array:
    """Singular values up to `rcond` times the largest count as zero."""
    return np.linalg.pinv(x.astype(np.float64), rcond).astype(x.dtype)


@pseudo_inverse.gradient
def pseudo_inverse_gradient(grad: Array, x: Array, output: Array) -> Array:
    # Golub and Pereyra's formula for a constant rank. Unlike the SVD's, it holds at repeated singular values.
    if x.shape[-2] < x.shape[-1]:  # Then no product is larger than the matrix.
        return transposed(pseudo_inverse_gradient(transposed(grad), transposed(x), transposed(output)))
    turned = transposed(output)
    outside_columns = transposed(grad) - x @ (output @ transposed(grad))
    outside_rows = output @ transposed(grad) @ (np.eye(x.shape[-1], dtype=x.dtype) - output @ x)
    return outside_columns @ (output @ turned) + turned @ (outside_rows - grad @ turned)


@operator(extras=["sign"])
@on_finite_matrices
def log_determinant(x: Array) -> tuple[Array, Array]:
    """Of the determinant's absolute value."""
    require_square(x)
    sign, logarithm = np.linalg.slogdet(x)
    return logarithm, sign


@log_determinant.fast
def log_determinant_fast(x: Array) -> Any:
    if not suits_elimination(x):
        return NotImplemented
    _, pivots = eliminated(x, x[..., :0])
    last = (pivots.ndim - 1,)
    results = reduced(np.add, np.log(np.abs(pivots)), last, False), reduced(np.multiply, np.sign(pivots), last, False)
    return tuple(each.astype(x.dtype) for each in results)


@log_determinant.gradient
def log_determinant_gradient(grad: Array, x: Array, sign: Array) -> Array:
    # A singular matrix has no slope. It gets NaN, and spoils no other matrix's gradient.
    return grad[..., None, None] * transposed(inverse(where(equal(sign, 0)[..., None, None], math.nan, x)))


@operator()
@on_finite_matrices
def matrix_exp(x: Array) -> Array:
    """Each matrix is halved until its Taylor series converges fast, and the sum is squared as often."""
    require_square(x)
    wide = x.astype(np.float64)
    norms = np.abs(wide).sum(-1, keepdims=True).max(-2, keepdims=True, initial=0)
    halvings = np.maximum(np.frexp(norms)[1], 0)
    scaled = np.ldexp(wide, -halvings)
    result = taylor_series(scaled)
    for done in range(halvings.max(initial=0)):
        result = np.where(done < halvings, result @ result, result)
    return result.astype(x.dtype)


def taylor_series(x: Array) -> Array:
    """As a polynomial in the fourth power, whose coefficients are sums of the lower ones. That takes 7 products."""
    square = x @ x
    powers = np.stack([np.broadcast_to(np.eye(x.shape[-1]), x.shape), x, square, square @ x])
    *lower, result = np.tensordot(TAYLOR_COEFFICIENTS, powers, 1)
    fourth = square @ square
    for coefficient in reversed(lower):
        result = coefficient + fourth @ result
    return result


@matrix_exp.gradient
def matrix_exp_gradient(grad: Array, x: Array) -> Array:
    # It is the upper right block of exp([[x.T, grad], [0, x.T]]). A large `grad` would cost halvings, and precision.
    size, last = x.shape[-1], x.ndim - 1
    scale = 1 + reduce_sum(absolute(grad), axes=(last - 1, last), keepdim=True)
    upper = concat(transposed(x), grad / scale, axis=last)
    lower = concat(where(False, x, 0), transposed(x), axis=last)
    return scale * matrix_exp(concat(upper, lower, axis=last - 1))[..., :size, size:]
